"""The app: its areas, its static files, and the headers of every response."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lrmt.review.web import circle_organiser, circle_volunteer, creation, organiser, volunteer
from lrmt.review.web.pages import Site
from lrmt.review.web.rendering import render

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def create_app(site: Site) -> FastAPI:
    # The redirect for a missing slash would name the address behind a proxy.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.site = site
    for module in (creation, organiser, circle_organiser, volunteer, circle_volunteer):
        app.include_router(module.pages.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for status in (404, 405):
        app.add_exception_handler(status, _elsewhere)
    app.add_middleware(GZipMiddleware, compresslevel=6)
    app.add_middleware(_with_headers)
    return app


def _elsewhere(request: Request, error: Exception) -> Response:
    is_root = request.url.path == "/"
    message = "Open the private link that you were sent." if is_root else "There is no such page."
    return render("message.html", 200 if is_root else 404, heading="Translation review", message=message)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_static = scope["path"].startswith("/static/")
                caching = {"Cache-Control": "max-age=31536000" if is_static else "no-store"}
                MutableHeaders(scope=message).update(HEADERS | caching)
            await send(message)

        await app(scope, receive, add)

    return call
