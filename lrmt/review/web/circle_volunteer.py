"""The pages of translators and evaluators. None names another person."""

from sqlite3 import Row

from fastapi import Response

from lrmt.review import checks, circle, importing
from lrmt.review.database import NotFoundError
from lrmt.review.entries import STEPS, Ticket, Work
from lrmt.review.queues import Queue
from lrmt.review.web import offline
from lrmt.review.web.pages import Pages, Visit

pages = Pages("/w/{slug}/chunk/{chunk_id:row_id}")


def own_chunks(visit: Visit) -> list[tuple[Row, str, Queue | None]]:
    """Each with the person's step, and with their progress if it is their turn. Those come first."""
    found = []
    for row in visit.db.all("SELECT id FROM chunks WHERE ? IN (translator, evaluator)", visit.person["id"]):
        chunk, step = circle.task(visit.db, visit.person, row["id"])
        is_open = chunk["step"] == step
        found.append(
            (chunk, step, circle.queue(circle.to_do(visit.db, row["id"], step), step) if is_open else None)
        )
    return sorted(found, key=lambda one: (one[2] is None, STEPS.index(one[0]["step"]), one[0]["number"]))


@pages.page("/")
def overview(visit: Visit, chunk_id: int) -> Response:
    chunk, step = circle.open_task(visit.db, visit.person, chunk_id)
    found = circle.to_do(visit.db, chunk_id, step)
    return visit.show(
        "chunk.html",
        project=visit.project,
        chunk=chunk,
        step=step,
        entries=found,
        queue=circle.queue(found, step),
        flags=checks.flags(visit.db, visit.project, found, with_machine=step == "evaluate"),
        conflicts=importing.conflicts(visit.db, chunk_id, visit.person),
    )


@pages.action(overview)
def hand_in(visit: Visit, chunk_id: int) -> Response:
    circle.hand_in(visit.db, visit.person, chunk_id, visit.number("turn"))
    return visit.go("", "handed")


@pages.action(overview)
def upload(visit: Visit, chunk_id: int) -> Response:
    circle.task(visit.db, visit.person, chunk_id)
    return offline.receive(visit, visit.project, visit.person, "")


@pages.action(overview)
def resolve(visit: Visit, chunk_id: int) -> Response:
    return offline.settle_conflict(visit, chunk_id, visit.person)


@pages.page("/workbook")
def workbook(visit: Visit, chunk_id: int) -> Response:
    return offline.copy_of(visit, *circle.open_task(visit.db, visit.person, chunk_id), "workbook")


@pages.page("/print")
def paper(visit: Visit, chunk_id: int) -> Response:
    return offline.copy_of(visit, *circle.open_task(visit.db, visit.person, chunk_id), "print")


@pages.page("/{key:row_id}")
def sentence(visit: Visit, chunk_id: int, key: int) -> Response:
    chunk, step = circle.open_task(visit.db, visit.person, chunk_id)
    found = circle.to_do(visit.db, chunk_id, step)
    if not (entry := next((entry for entry in found if entry.item["id"] == key), None)):
        raise NotFoundError
    return visit.show(
        "sentence.html",
        project=visit.project,
        chunk=chunk,
        step=step,
        entry=entry,
        work=entry.shown(step, visit.person["id"]),
        code=Ticket(step, key, visit.person["id"], entry.version).code(visit.project),
        flags=checks.flags(visit.db, visit.project, [entry])[key] if step == "evaluate" else [],
        queue=circle.queue(found, step),
        key=key,
    )


@pages.action(sentence)
def save(visit: Visit, chunk_id: int, key: int) -> Response:
    _, step = circle.open_task(visit.db, visit.person, chunk_id)
    is_skip = "skip" in visit.form
    work = (
        None if is_skip else Work.typed(step, visit.text("verdict"), visit.text("text"), visit.text("note"))
    )
    circle.save(visit.db, visit.person, chunk_id, visit.text("code"), work)
    following = circle.queue(circle.to_do(visit.db, chunk_id, step), step).next_open(key)
    return visit.go(f"chunk/{chunk_id}/{following or ''}", "skipped" if is_skip else "saved")
