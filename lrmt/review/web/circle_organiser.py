"""The organiser's pages of a chunk: who has it, its conflicts, and the decisions."""

from collections import Counter, defaultdict
from sqlite3 import Row
from typing import Any

from fastapi import Response

from lrmt.review import checks, chunks, circle, importing, people
from lrmt.review.database import NotFoundError
from lrmt.review.entries import Entry, Ticket, Work, entries
from lrmt.review.web import offline
from lrmt.review.web.pages import Pages, Visit

pages = Pages("/organiser/chunk/{chunk_id:row_id}")


def progress(visit: Visit, project: Row) -> dict[str, Any]:
    """For the project's page: each chunk's state, and each person's share of the work."""
    by_chunk: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries(visit.db, "project", project["id"]):
        by_chunk[entry.item["chunk"]].append(entry)
    sql = "SELECT chunk FROM conflicts JOIN items ON items.id = item WHERE project = ? AND NOT is_settled"
    conflicts = Counter(row["chunk"] for row in visit.db.all(sql, project["id"]))
    done: Counter[int] = Counter()
    totals: Counter[int] = Counter()
    states = []
    for chunk in chunks.chunks_of(visit.db, project["id"]):
        found = by_chunk[chunk["id"]]
        counts = {step: sum(step in entry.latest for entry in found) for step in chunks.HOLDER}
        for step, role in chunks.HOLDER.items():
            done[chunk[role]] += counts[step]
            totals[chunk[role]] += len(found)
        counts["decide"] = sum(entry.is_decided for entry in found)
        free = [role for step, role in chunks.HOLDER.items() if chunks.waits_for(chunk, step)]
        is_done = counts["decide"] == len(found)
        state = {"done": counts[chunk["step"]], "total": len(found), "conflicts": conflicts[chunk["id"]]}
        states.append({**chunk, **state, "is_done": is_done, "free": [] if is_done else free})
    return {
        "chunks": states,
        "done": done,
        "totals": totals,
        "names": people.names_of(visit.db, project["id"]),
    }


def share_out(visit: Visit, project_id: int) -> Response:
    chunks.share_out(visit.db, project_id)
    return visit.go(f"project/{project_id}/", "saved")


@pages.page("/")
def overview(visit: Visit, chunk_id: int) -> Response:
    chunk, found = visit.db.get("chunks", chunk_id), entries(visit.db, "chunk", chunk_id)
    project = visit.db.get("projects", chunk["project"])
    flags = checks.flags(visit.db, project, found)
    return visit.show(
        "decide.html",
        project=project,
        chunk=chunk,
        entries=found,
        codes={
            one.item["id"]: Ticket("decide", one.item["id"], 0, one.version).code(project) for one in found
        },
        flags=flags,
        has_approved=bool(circle.approved(found, flags)),
        conflicts=importing.conflicts(visit.db, chunk_id),
        people=people.people_of(visit.db, project["id"]),
        names=people.names_of(visit.db, project["id"]),
    )


def _saved(visit: Visit, chunk_id: int) -> Response:
    return visit.go(f"chunk/{chunk_id}/", "saved")


@pages.action(overview)
def assign(visit: Visit, chunk_id: int) -> Response:
    translator, evaluator = (visit.number(role) or None for role in chunks.HOLDER.values())
    chunks.assign(visit.db, chunk_id, visit.number("turn"), translator, evaluator)
    return _saved(visit, chunk_id)


@pages.action(overview)
def move(visit: Visit, chunk_id: int) -> Response:
    chunks.move(visit.db, chunk_id, visit.number("turn"), visit.text("step"), visit.text("message"))
    return _saved(visit, chunk_id)


@pages.action(overview)
def decide(visit: Visit, chunk_id: int) -> Response:
    items = [name.removeprefix("code-") for name in visit.form if name.startswith("code-")]
    decisions = {
        visit.text(f"code-{item}"): Work.typed(
            "decide", *(visit.text(f"{part}-{item}") for part in Work._fields)
        )
        for item in items
    }
    with visit.db.writing():
        circle.decide(visit.db, chunk_id, decisions)
        if "approved" in visit.form:
            circle.accept_approved(visit.db, chunk_id)
    return _saved(visit, chunk_id)


@pages.action(overview)
def upload(visit: Visit, chunk_id: int) -> Response:
    project = visit.db.get("projects", visit.db.get("chunks", chunk_id)["project"])
    return offline.receive(visit, project, None, f"chunk/{chunk_id}/")


@pages.action(overview)
def resolve(visit: Visit, chunk_id: int) -> Response:
    return offline.settle_conflict(visit, chunk_id, None)


@pages.page("/{step}/{form}")
def copy(visit: Visit, chunk_id: int, step: str, form: str) -> Response:
    if step not in chunks.HOLDER or form not in ("workbook", "print"):
        raise NotFoundError
    return offline.copy_of(visit, visit.db.get("chunks", chunk_id), step, form)
