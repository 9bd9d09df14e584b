"""`lrmt serve`: Ray Serve for as long as this process lives."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from lrmt.config import read_recipe, validate
from lrmt.errors import InputError, RunError
from lrmt.ray_runtime import has_cluster, start_ray
from lrmt.runs.folder import BEST
from lrmt.serving.access import check_address, key_digests
from lrmt.serving.catalog import Offer, read_catalog
from lrmt.serving.privacy import LOGGING
from lrmt.serving.settings import Settings
from lrmt.storage import Folder

log = logging.getLogger(__name__)

APP_NAME = "lrmt"
WATCH_SECONDS = 2
LOW_LATENCY = {
    # By default Serve gives each of these a thread, and a request pays for every hand-over.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_USE_GRPC_BY_DEFAULT": "1",  # cheaper than actor calls
    "no_grpc_proxy": "127.0.0.1",  # gRPC would send even loopback's traffic through an HTTP proxy
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "2000",
    "RAY_worker_niceness": "0",  # or any busy program on the machine would starve the server
}

Location = str | os.PathLike[str]


def serve(
    runs: Location | Sequence[Location],
    overrides: Iterable[str] = (),
    *,
    host: str = "127.0.0.1",
    port: int = 5000,
    public: bool = False,
    watch: bool = False,
    on_ready: Callable[[str], Any] = print,
) -> None:
    """Serve the runs' best translators until SIGTERM or Ctrl-C. `on_ready` gets the server's address.

    With `watch`, a run whose winner changes, or a link that is pointed at another run, is swapped in.
    """
    locations = [runs] if isinstance(runs, str | os.PathLike) else runs
    given = read_recipe({"public": public}, overrides) | {"runs": [os.fspath(run) for run in locations]}
    settings = validate(Settings, given, "--set")
    check_address(host, bool(key_digests()) or settings.public)
    host, port = _free_address(host, port)
    stamps, offers = _stamps(settings.runs), read_catalog(settings.runs)
    with ExitStack() as ending:
        try:
            _start_serve(host, port, ending)
            _deploy(offers, settings)
            on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
            while True:
                time.sleep(WATCH_SECONDS)
                if watch and stamps != (stamps := _stamps(settings.runs)):
                    _swap(settings)
        except _Stopped:
            log.info("Stopping")


class _Stopped(BaseException):
    pass


def _start_serve(host: str, port: int, ending: ExitStack) -> None:
    for name, value in LOW_LATENCY.items():
        os.environ.setdefault(name, value)
    import ray
    import ray.serve
    from ray.serve.context import _get_global_client

    if not ray.is_initialized():
        ending.callback(ray.shutdown)
    start_ray()
    _stop_on_signals(ending)  # only now, since Ray sets a handler of its own
    if _get_global_client(raise_if_no_controller_running=False):
        raise InputError("Ray Serve is running on this cluster already; add lrmt to it with `serve deploy`")
    if not os.environ.get("LRMT_VERBOSE"):
        logging.getLogger("ray.serve").disabled = True
    ending.callback(ray.serve.shutdown)
    ending.callback(_drain)
    ray.serve.start("HeadOnly", {"host": host, "port": port}, logging_config=LOGGING)


def _drain() -> None:
    """The gateway goes first, so that the requests in it still find their models."""
    import ray.serve

    ray.serve.delete(APP_NAME)


def _stop_on_signals(ending: ExitStack) -> None:
    def stop(*_: Any) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        raise _Stopped

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    for number in numbers:
        ending.callback(signal.signal, number, signal.signal(number, stop))


def _deploy(offers: Sequence[Offer], settings: Settings) -> None:
    import ray.serve

    from lrmt.serving.gateway import application
    from lrmt.serving.models import failure_of, group_offers, require_room, start_models

    log.info("Loading the models")
    groups = group_offers(offers, APP_NAME, settings.scaling)
    if not has_cluster():
        require_room(groups, settings.scaling)
    # The gateway would start them too, but could not tell in one line why one failed.
    start_models(groups, settings.scaling)
    try:
        ray.serve.run(application(offers, settings), name=APP_NAME)
    except RuntimeError as error:
        raise failure_of(APP_NAME) from error
    for offer in offers:
        log.info(offer.summary())


def _swap(settings: Settings) -> None:
    try:
        _deploy(read_catalog(settings.runs), settings)
    except (InputError, RunError, OSError) as error:
        log.warning(f"The earlier translators go on serving: {error}")


def _stamps(runs: Sequence[str]) -> list[tuple[str, bytes]] | None:
    try:
        return [(str(folder), folder.read_bytes(BEST)) for folder in map(Folder.at, runs)]
    except (InputError, OSError):
        return None


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Serve would share a port with another Serve, and each would get some of the requests."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[:2]
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}; choose another --host or --port ({error})"
        ) from error
