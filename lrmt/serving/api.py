"""The HTTP routes: LibreTranslate's, the page, health and metrics."""

import logging
from importlib import metadata, resources
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lrmt.serving.access import KEY_VARIABLE, Access
from lrmt.serving.directory import code_of
from lrmt.serving.privacy import log_failure
from lrmt.serving.protocol import (
    Detection,
    DetectRequest,
    Error,
    Listing,
    R,
    ServedModel,
    Translated,
    TranslateRequest,
    read_request,
    request_body,
)
from lrmt.serving.service import RETRY_SOON, Service
from lrmt.serving.settings import Settings

PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
ERRORS = {
    400: "Invalid request, a text that is too long, or no key",
    403: "Invalid key",
    413: "Body too large",
    429: "Rate limit reached",
    503: "Overloaded, or a model is not running",
}


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": ERRORS[status]} for status in statuses}


def create_app(service: Service, access: Access, settings: Settings) -> FastAPI:
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes a broken body
    about = "LibreTranslate's API, answered by the best translators of lrmt's runs."
    app = FastAPIOffline(title="lrmt", version=metadata.version("lrmt"), description=about, redoc_url=None)
    app.add_middleware(_Guard, service=service)
    app.add_middleware(
        CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"]
    )
    app.add_middleware(_CallerCheck, access=access)

    @app.exception_handler(HTTPException)
    async def error(_: Request, raised: HTTPException) -> Response:
        return _error(raised.status_code, raised.detail, raised.headers)

    async def admitted(request: Request, model: type[R]) -> R:
        parsed = await read_request(request, model, settings.max_characters)
        address = request.client.host if request.client else ""
        access.admit(parsed.api_key or _key(request), address, sum(map(len, parsed.texts)))
        return parsed

    @app.post(
        "/translate",
        openapi_extra=request_body(TranslateRequest),
        responses=_errors(*ERRORS),
        response_model_exclude_none=True,
    )
    async def translate(request: Request) -> Translated:
        """Translate one text or a list, plain or HTML. Lines and markup are kept."""
        return await service.translate(await admitted(request, TranslateRequest))

    @app.post("/detect", openapi_extra=request_body(DetectRequest), responses=_errors(*ERRORS))
    async def detect(request: Request) -> list[Detection]:
        """Which of the served languages a text is most like."""
        return [service.directory.detect("\n".join((await admitted(request, DetectRequest)).texts))]

    @app.get("/health", responses=_errors(503))
    async def health() -> dict[str, str]:
        """Whether every direction has a running replica."""
        if not await service.backend.is_ready():
            raise HTTPException(503, "A model has no running replica", RETRY_SOON)
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses=_errors(403))
    async def metrics(request: Request) -> Response:
        """For Prometheus. A server with keys, or a public one, asks for a key as a bearer token."""
        if access.is_protected and not access.holds_key(_key(request)):
            raise HTTPException(403, "Metrics need an API key")
        return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.post("/translate_file", include_in_schema=False)
    @app.post("/suggest", include_in_schema=False)
    async def disabled() -> None:
        raise HTTPException(403, "Files and suggestions are disabled on this server.")

    _add_descriptions(app, service, access, settings)
    _add_page(app)
    return app


def _add_descriptions(app: FastAPI, service: Service, access: Access, settings: Settings) -> None:
    offers = list(service.directory.offers.values())

    @app.get("/languages")
    async def languages() -> list[Listing]:
        """The served languages, and what each can be translated into."""
        return service.directory.listings()

    @app.get("/models")
    async def models() -> list[ServedModel]:
        """The translator of each direction, and its test scores."""
        return [
            ServedModel(
                source=code_of(offer.source),
                target=code_of(offer.target),
                run=offer.run,
                description=offer.description,
                test=offer.test_scores,
                notes=list(offer.notes),
            )
            for offer in offers
        ]

    @app.get("/frontend/settings")
    async def frontend_settings() -> dict[str, Any]:
        """What a LibreTranslate client needs to know of this server."""
        sides = {"source": offers[0].source, "target": offers[0].target}
        return {
            "charLimit": settings.max_characters,
            "frontendTimeout": 500,
            "apiKeys": access.has_keys,
            "keyRequired": access.has_keys and not access.is_public,
            "suggestions": False,
            "filesTranslation": False,
            "supportedFilesFormat": [],
            "language": {side: {"code": code_of(one), "name": one.name} for side, one in sides.items()},
        }

    @app.get("/spec", include_in_schema=False)
    async def spec() -> dict[str, Any]:
        return app.openapi()


def _add_page(app: FastAPI) -> None:
    page, script = ((resources.files(__package__) / name).read_bytes() for name in ("page.html", "page.js"))

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/page.js", include_in_schema=False)
    async def page_script() -> Response:
        return Response(script, media_type="text/javascript")


def _key(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else request.query_params.get("api_key")


def _error(status: int, message: str, headers: Any = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class _CallerCheck:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = scope["type"] != "http" or self.access.allows(Headers(scope=scope))
        message = (
            f"This server is for its own machine only; start it with {KEY_VARIABLE} set or with --public"
        )
        await (self.app if is_allowed else _error(403, message))(scope, receive, send)


class _Guard:
    """Counts requests, and keeps every exception from Serve, which would log its message."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.metrics = app, service.metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.record("requests", 1, route=route, status=str(message["status"]))
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        try:
            await self.app(scope, receive, noted)
        except ClientDisconnect:
            await _error(400, "Invalid request: the body is incomplete")(scope, receive, noted)
        except Exception as error:
            log_failure("A request", error)
            await _error(500, "Internal server error")(scope, receive, noted)
