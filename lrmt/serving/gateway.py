"""The Serve application: the HTTP routes in front of the models. A Serve config imports `build`."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
import ray
from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError, ReplicaUnavailableError
from starlette.exceptions import HTTPException

from lrmt.config import validate
from lrmt.serving import models
from lrmt.serving.access import Access, check_address, key_digests
from lrmt.serving.api import create_app
from lrmt.serving.batcher import Answer
from lrmt.serving.catalog import Offer, read_catalog
from lrmt.serving.privacy import listen_on_node_address_only
from lrmt.serving.replica import Model
from lrmt.serving.service import RETRY_SOON, Service
from lrmt.serving.settings import Settings

TRIES = 3


def build(arguments: dict[str, Any]) -> serve.Application:
    """The application for the `args` of a Serve config, which are the fields of `Settings`."""
    settings = validate(Settings, arguments, "args")
    return application(read_catalog(settings.runs), settings)


def application(offers: Sequence[Offer], settings: Settings) -> serve.Application:
    # Room for all that the models hold and queue, so that the refusal is theirs, in LibreTranslate's shape.
    room = len(offers) * (2 * settings.batch_size * (settings.max_replicas or 8) + settings.max_queue) + 256
    gateway = serve.deployment(serve.ingress()(Gateway)).options(
        num_replicas=settings.gateways,
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=room,
        max_queued_requests=room,
        graceful_shutdown_timeout_s=settings.timeout_seconds,
        max_constructor_retry_count=1,
        **models.LIFECYCLE,
    )
    return gateway.bind(offers, settings, key_digests())


class Gateway:
    async def __init__(self, offers: Sequence[Offer], settings: Settings, digests: Sequence[bytes]) -> None:  # type: ignore[misc]
        listen_on_node_address_only()
        access, name = Access(settings, digests), serve.get_replica_context().app_name
        check_address(await asyncio.to_thread(_http_host), access.is_protected)
        groups = models.group_offers(offers, name, settings.scaling)
        await asyncio.to_thread(models.start_models, groups, settings.scaling)
        self._app = create_app(Service(offers, Replicas(groups, settings)), access, settings)
        self._retirement = asyncio.create_task(_retire_others(name, list(groups)))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app


class Replicas:
    """Sends each direction to its model, any replica of which holds its weights and its prefix."""

    def __init__(self, groups: Mapping[str, Sequence[Offer]], settings: Settings) -> None:
        self._names, self._timeout_seconds = list(groups), settings.timeout_seconds
        handles = {name: serve.get_deployment_handle(Model.__name__, name).translate for name in groups}
        self._handles = {offer.direction: handles[name] for name in groups for offer in groups[name]}
        self._check: tuple[float, asyncio.Task[dict[str, int]]] | None = None

    async def translate(self, direction: str, lines: list[str]) -> Answer:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                for _ in range(TRIES):
                    response = self._handles[direction].remote(direction, lines)
                    try:
                        return await response
                    except (RayActorError, ReplicaUnavailableError, grpc.RpcError):
                        await asyncio.sleep(models.POLL_SECONDS)  # it died, and another can do the same work
                    except asyncio.CancelledError:
                        response.cancel()
                        raise
        except (BackPressureError, TimeoutError):
            raise HTTPException(503, "The server is overloaded; try again", RETRY_SOON) from None
        except DeploymentUnavailableError:
            pass
        raise HTTPException(503, "The model is not running; try again", RETRY_SOON)

    async def is_ready(self) -> bool:
        """Anyone may ask, so Serve's controller is asked at most once a second."""
        if self._check is None or (self._check[1].done() and time.monotonic() > self._check[0] + 1):
            asking = asyncio.to_thread(models.running_replicas, self._names)
            self._check = time.monotonic(), asyncio.create_task(asking)
        return all((await asyncio.shield(self._check[1])).values())


def _http_host() -> str | None:
    """Where Serve's proxies listen, which a config sets for the whole cluster: by default, everywhere."""
    from ray.serve.context import _get_global_client

    client: Any = _get_global_client()
    options: Any = ray.get(client._controller.get_http_config.remote())
    return options.host


async def _retire_others(app_name: str, kept: list[str]) -> None:
    while not await asyncio.to_thread(models.retire_others, app_name, kept):
        await asyncio.sleep(2 * models.POLL_SECONDS)
