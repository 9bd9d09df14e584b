"""A new project, in two pages: the file, and then what its columns are."""

import logging
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from fastapi import Response
from starlette.datastructures import FormData

from lrmt.config import validate
from lrmt.errors import InputError, RunError
from lrmt.languages import resolve_language
from lrmt.review import limits, links
from lrmt.review.database import Database
from lrmt.review.projects import RATED_SENTENCES, Settings, create_project, default_roles
from lrmt.review.sheets import Sheet
from lrmt.review.uploads import read_upload
from lrmt.review.web.pages import Pages, Visit
from lrmt.review.web.rendering import KINDS

log = logging.getLogger(__name__)
pages = Pages("/organiser/new")

MAX_DRAFTS = 4
PATIENCE_SECONDS = 10

_starting = Lock()


@dataclass
class Draft:
    """An uploaded corpus that waits, in memory, for its settings."""

    sheet: Sheet
    basics: dict[str, str]
    form: FormData | None = None
    project: Future[int] | None = None


@pages.page("")
def start(visit: Visit) -> Response:
    return visit.show("new.html")


@pages.action(start)
def upload(visit: Visit) -> Response:
    basics = {name: visit.text(name) for name in ("kind", "source", "target")}
    if basics["kind"] not in KINDS:
        raise InputError("Choose what the volunteers will do.")
    languages = [resolve_language(basics[side]).code for side in ("source", "target")]
    options = {name: value for name in ("sheet", "header", "encoding") if (value := visit.text(name).strip())}
    sheet = Sheet(**read_upload(*visit.upload(limits.MAX_CORPUS_BYTES), options, *languages))
    drafts, draft_id = visit.site.drafts, links.new_key()
    drafts[draft_id] = Draft(sheet, basics)
    for old in list(drafts)[:-MAX_DRAFTS]:
        drafts.pop(old, None)
    return visit.go(f"new/{draft_id}")


def _draft(visit: Visit, draft_id: str) -> Draft:
    if draft_id not in visit.site.drafts:
        raise InputError("That upload is no longer here. Look among the projects, or upload the file again.")
    return visit.site.drafts[draft_id]


@pages.page("/{draft_id}")
def columns(visit: Visit, draft_id: str) -> Response:
    draft = _draft(visit, draft_id)
    if draft.project and not visit.error:
        if not draft.project.done():
            return visit.show("message.html", heading="Making the project", message=_WAIT, refresh=True)
        if not (error := draft.project.exception()):
            return visit.go(f"project/{draft.project.result()}/")
        visit.form, visit.error, visit.status = draft.form or visit.form, str(error) or repr(error), 400
    is_rating = draft.basics["kind"] == "rating"
    return visit.show(
        "columns.html",
        sheet=draft.sheet,
        roles=default_roles(draft.sheet, draft.basics["kind"]),
        name=Path(draft.sheet.name).stem[: limits.MAX_NAME],
        sample=RATED_SENTENCES if is_rating else "",
        defaults={name: field.default for name, field in Settings.model_fields.items()},
        **draft.basics,
    )


_WAIT = "Translating with a run can take minutes. This page moves on by itself."


@pages.action(columns)
def create(visit: Visit, draft_id: str) -> Response:
    draft = _draft(visit, draft_id)
    given = {name: visit.text(name) for name in ("name", "guidelines")} | {
        "offensive": "offensive" in visit.form
    }
    numbers = {
        name: visit.number(name) for name in ("sample", "gold", "chunk_size") if visit.text(name).strip()
    }
    settings = validate(Settings, draft.basics | given | numbers, "The settings")
    roles = [visit.text(f"role-{index}") for index in range(len(draft.sheet.header))]
    runs = [run for run in visit.site.runs if run in visit.form.getlist("run")]
    future: Future[int] = Future()

    def build() -> None:
        try:
            with Database(visit.site.database) as db:
                future.set_result(create_project(db, settings, draft.sheet, roles, runs))
        except Exception as error:
            if not isinstance(error, InputError | RunError):
                log.exception("Could not make the project")
            future.set_exception(error)

    with _starting:  # a second click joins the first
        if not draft.project or (draft.project.done() and draft.project.exception()):
            draft.form, draft.project = visit.form, future
            Thread(target=build, daemon=True).start()
        running = draft.project
    wait([running], PATIENCE_SECONDS)
    return visit.go(f"new/{draft_id}")
