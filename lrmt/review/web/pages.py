"""What every page shares: the door, the limits, and showing a form again when it fails.

A link's key stands after the #, which a browser sends to nobody. The door posts it once and gets a cookie.
So no address, log or Referer holds a key.
"""

import hmac
import logging
import re
import sqlite3
from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from lrmt.errors import InputError
from lrmt.review import limits, links, people
from lrmt.review.database import Database, NotFoundError
from lrmt.review.entries import ConflictError
from lrmt.review.web.rendering import render
from lrmt.review.web.visit import Site, Visit

__all__ = ["Pages", "Site", "Visit"]

log = logging.getLogger(__name__)

Handler = Callable[..., Response]


class _RowId(IntegerConvertor):
    regex = "[0-9]{1,18}"  # more would overflow SQLite


register_url_convertor("row_id", _RowId())


class Pages:
    """Routes that only a link's holder reaches. A page's forms post to it, and name their action in `do`."""

    def __init__(self, prefix: str) -> None:
        self.router = APIRouter()
        self._prefix = prefix
        self._actions: dict[Handler, dict[str, Handler]] = {}

    def page(self, path: str) -> Callable[[Handler], Handler]:
        def register(show: Handler) -> Handler:
            actions = self._actions[show] = {}

            async def endpoint(request: Request) -> Response:
                return await _respond(request, show, actions)

            self.router.add_route(self._prefix + path, endpoint, ["GET", "POST"])
            return show

        return register

    def action(self, show: Handler) -> Callable[[Handler], Handler]:
        return lambda act: self._actions[show].setdefault(act.__name__, act)


async def _respond(request: Request, show: Handler, actions: dict[str, Handler]) -> Response:
    def is_admitted() -> bool:
        with Database(request.app.state.site.database) as db:
            return Visit(request, db).is_admitted()

    def handle(form: FormData | None) -> Response:
        with Database(request.app.state.site.database) as db:
            return _handle(Visit(request, db, form), show, actions)

    if not re.fullmatch("[0-9a-f]{12}", request.path_params.get("slug", "0" * 12)):
        raise HTTPException(404)
    if request.method != "POST":
        return await run_in_threadpool(handle, None)
    limit = limits.MAX_FORM_BYTES
    if int(request.headers.get("content-length", limit + 1)) > limit and await run_in_threadpool(is_admitted):
        limit += limits.MAX_WORKBOOK_BYTES if "slug" in request.path_params else limits.MAX_CORPUS_BYTES
    try:
        form = await _limited(request, limit).form(max_files=1, max_fields=5 * limits.MAX_CHUNK)
    except HTTPException as error:
        message = f"{error.detail} Nothing was saved. Go back to find what you typed."
        return render("message.html", error.status_code, heading="Too much to send", message=message)
    except ClientDisconnect:
        return Response(status_code=400)
    try:
        return await run_in_threadpool(handle, form)
    finally:
        await form.close()


def _limited(request: Request, limit: int) -> Request:
    received = 0

    async def receive() -> Message:
        nonlocal received
        if max(received, int(request.headers.get("content-length", 0))) > limit:
            raise HTTPException(413, f"The limit is {max(1, (limit - limits.MAX_FORM_BYTES) >> 20)} MiB.")
        message = await request.receive()
        received += len(message.get("body", b""))
        return message

    return Request(request.scope, receive)


def _handle(visit: Visit, show: Handler, actions: dict[str, Handler]) -> Response:
    values = {name: value for name, value in visit.request.path_params.items() if name != "slug"}
    is_post, action = visit.request.method == "POST", visit.text("do")
    if not visit.is_admitted():
        return _door(visit, action)
    if action == "enter":
        return visit.go()
    try:
        if is_post and not hmac.compare_digest(visit.text("token").encode(), visit.form_token.encode()):
            raise InputError("That page was out of date, and nothing was saved. Try again.")
        if visit.slug and action in ("join", "leave"):
            (people.join if action == "join" else people.leave)(visit.db, visit.person["id"])
            return visit.go()
        if action == "forget":
            return visit.remember(None)
        if is_post and (action not in actions or _must_agree(visit)):
            raise InputError("Nothing was saved.")
        if is_post:
            return actions[action](visit, **values)
    except (InputError, sqlite3.OperationalError) as error:
        _note_failure(visit, error)
    if _must_agree(visit):
        return visit.show("warning.html", project=visit.project)
    try:
        with visit.db.reading():
            return show(visit, **values)
    except InputError as error:
        if not visit.error:
            _note_failure(visit, error)
        return visit.show("message.html", heading="Not saved" if is_post else "Not available", message="")


def _must_agree(visit: Visit) -> bool:
    if not visit.slug:
        return False
    return visit.person["state"] == "left" or (
        visit.project["is_offensive"] and not visit.person["has_agreed"]
    )


def _note_failure(visit: Visit, error: Exception) -> None:
    visit.error, visit.status = str(error), 404 if isinstance(error, NotFoundError) else 400
    if isinstance(error, ConflictError):
        visit.conflicts, visit.status = error.items, 409
    elif isinstance(error, sqlite3.Error):
        log.error("Cannot write to %s: %s", visit.db.path, error)
        visit.error, visit.status = f"The server could not save ({error}). Try again later.", 503


def _door(visit: Visit, action: str) -> Response:
    visit.status = 403
    if action == "enter":
        key: str | None = visit.text("link").rpartition("#")[2].strip().rstrip(".,)").lower()
        if visit.slug:
            key = key if links.find_person(visit.db, visit.slug, key or "") else None
        else:
            key = links.admit_organiser(visit.db, key or "")
        if key:
            return visit.remember(key)
        visit.error = "That link does not work. It may be cut short, or no longer valid."
    elif action:
        visit.error = "Nothing was saved: your link is not open in this browser, or is no longer valid."
    return visit.show("door.html")
