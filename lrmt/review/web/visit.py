"""One request: who asks, and what they typed."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from sqlite3 import Row
from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile

from lrmt.errors import InputError
from lrmt.review import links
from lrmt.review.database import Database
from lrmt.review.web.rendering import render
from lrmt.storage import fingerprint

COOKIE_SECONDS = 400 * 86400  # the most that browsers allow
_WRITING = ("text", "note", "guidelines", "names", "message")


@dataclass
class Site:
    database: Path
    url: str
    runs: list[str]
    drafts: dict[str, Any] = field(default_factory=dict)


class Visit:
    person: Row
    """In the volunteers' area, once they are admitted."""
    project: Row

    def __init__(self, request: Request, db: Database, form: FormData | None = None) -> None:
        self.request, self.db, self.form = request, db, form or FormData()
        self.site: Site = request.app.state.site
        self.slug: str | None = request.path_params.get("slug")
        self.home = f"/w/{self.slug}/" if self.slug else "/organiser/"
        # Cookies ignore the port, so two review folders on one machine need two names.
        self._cookie = "key" if self.slug else f"key-{fingerprint(str(db.path))}"
        self.key = request.cookies.get(self._cookie, "")
        self.error, self.status = "", 200
        self.conflicts: list[int] = []
        self._shown: set[str] = set()

    def is_admitted(self) -> bool:
        if not self.slug:
            return links.is_organiser(self.db, self.key)
        if person := links.find_person(self.db, self.slug, self.key):
            self.person, self.project = person, self.db.get("projects", person["project"])
        return bool(person)

    @property
    def form_token(self) -> str:
        """In every form, so that another site cannot post one."""
        return links.derive(self.key, "form")

    def text(self, name: str) -> str:
        value = self.form.get(name, "")
        return value if isinstance(value, str) else ""

    def number(self, name: str) -> int:
        return as_number(self.form.get(name))

    def upload(self, limit: int) -> tuple[str, bytes]:
        file = self.form.get("file")
        if not isinstance(file, UploadFile) or not file.filename:
            raise InputError("Choose a file.")
        if (file.size or 0) > limit:
            raise InputError(f"The file is larger than {limit >> 20} MiB.")
        return PureWindowsPath(file.filename).name, file.file.read()

    def typed(self, name: str, saved: Any = "") -> Any:
        """For a field of a page that is shown again: what was typed into it, or else what is saved."""
        self._shown.add(name)
        return self.text(name) if name in self.form else saved

    def ticked(self, action: str, name: str, value: Any, is_saved: bool) -> bool:
        return str(value) in self.form.getlist(name) if self.text("do") == action else is_saved

    def unsaved(self) -> list[str]:
        """What was typed and has no field on this page."""
        names = (name for name in self.form if name.partition("-")[0] in _WRITING and name not in self._shown)
        return [self.text(name) for name in names if self.error and self.text(name).strip()]

    def show(self, template: str, **values: Any) -> Response:
        return render(template, self.status, visit=self, **values)

    def go(self, path: str = "", notice: str = "") -> Response:
        """After a post, so that reloading does not post again."""
        path, mark, anchor = path.partition("#")
        return RedirectResponse(f"{self.home}{path}{notice and '?' + notice}{mark}{anchor}", 303)

    def remember(self, key: str | None) -> Response:
        """Puts the key in this browser, or takes it out."""
        response = self.go()
        is_secure = (
            self.request.url.scheme == "https" or self.site.url == f"https://{self.request.url.netloc}"
        )
        seconds = COOKIE_SECONDS if key else 0
        response.set_cookie(self._cookie, key or "", seconds, path=self.home, secure=is_secure, httponly=True)
        return response


def as_number(value: Any) -> int:
    if not (isinstance(value, str) and value.strip().isdecimal() and len(value) < 19):
        raise InputError(
            "A whole number is missing." if not value else f"'{value!s:.30}' is not a whole number."
        )
    return int(value)
