"""What translators, evaluators and the organiser save in a translation circle."""

from collections.abc import Iterable
from sqlite3 import Row

from lrmt.errors import InputError
from lrmt.review import checks, chunks
from lrmt.review.database import Database, NotFoundError
from lrmt.review.entries import STEPS, ConflictError, Entry, Ticket, Work, entries, record
from lrmt.review.projects import open_project
from lrmt.review.queues import Queue


def task(db: Database, person: Row, chunk_id: int) -> tuple[Row, str]:
    """A chunk of this person's, and their step in it."""
    chunk = db.first(
        "SELECT * FROM chunks WHERE id = ?1 AND ?2 IN (translator, evaluator)", chunk_id, person["id"]
    )
    if chunk is None:
        raise NotFoundError("This chunk is not yours, or is no longer.")
    return chunk, "translate" if chunk["translator"] == person["id"] else "evaluate"


def open_task(db: Database, person: Row, chunk_id: int) -> tuple[Row, str]:
    open_project(db, person)
    chunk, step = task(db, person, chunk_id)
    if chunk["step"] != step:
        raise InputError("This chunk is with someone else now.")
    return chunk, step


def to_do(db: Database, chunk_id: int, step: str) -> list[Entry]:
    return [entry for entry in entries(db, "chunk", chunk_id) if entry.needs(step)]


def queue(found: Iterable[Entry], step: str) -> Queue:
    return Queue((entry.item["id"], step in entry.latest) for entry in found)


def _entry(db: Database, chunk: Row, step: str, code: str) -> tuple[Entry, Ticket]:
    ticket = Ticket.read(code, db.get("projects", chunk["project"]))
    found = entries(db, "id", ticket.item) if ticket and ticket.step == step else []
    if not ticket or not found or found[0].item["chunk"] != chunk["id"]:
        raise NotFoundError
    return found[0], ticket


def save(db: Database, person: Row, chunk_id: int, code: str, work: Work | None) -> None:
    """A translation or an evaluation. None is a skip, which leaves earlier work as it is."""
    if work is not None and not any(work):
        raise InputError("Nothing is filled in. Give an answer, or skip this one.")
    with db.writing():
        chunk, step = open_task(db, person, chunk_id)
        entry, ticket = _entry(db, chunk, step, code)
        if step in entry.latest and work in (None, entry.shown(step, person["id"])):
            return
        if entry.is_decided:
            raise InputError("The organiser has decided on this one already.")
        if work is not None and (obstacle := entry.obstacle(step, ticket.seen)):
            now = entry.work(step).text or entry.translation
            raise ConflictError(f"{obstacle} It reads: “{now}”. Save again to use yours.", [ticket.item])
        record(db, ticket.item, step, person["id"], work or Work())


def hand_in(db: Database, person: Row, chunk_id: int, turn: int) -> None:
    with db.writing():
        open_project(db, person)
        chunk, step = task(db, person, chunk_id)
        if STEPS.index(chunk["step"]) > STEPS.index(step):  # it was sent twice
            return
        if chunk["step"] != step:
            raise InputError(
                "The organiser has sent this chunk back to its translator. Your answers are kept."
            )
        if (left := queue(to_do(db, chunk_id, step), step)).done < left.total:
            raise InputError(f"{left.total - left.done} are still open. Answer or skip them first.")
        chunks.move(db, chunk_id, turn, STEPS[STEPS.index(step) + 1])


def decide(db: Database, chunk_id: int, decisions: dict[str, Work]) -> None:
    """The organiser's decisions, by the code of each sentence. All are saved, or none."""
    with db.writing():
        chunk, stale = db.get("chunks", chunk_id), []
        for code, given in decisions.items():
            entry, ticket = _entry(db, chunk, "decide", code)
            then = entry.as_of(ticket.seen)
            work = _with_final_text(then, given)
            if work in (then.work("decide"), entry.work("decide")):
                continue
            if entry.obstacle("decide", ticket.seen) or then.work("evaluate") != entry.work("evaluate"):
                stale.append(entry.item)
            record(db, ticket.item, "decide", 0, work)
        if stale:
            numbers = ", ".join(str(item["number"]) for item in stale)
            raise ConflictError(
                f"Nothing was saved: number {numbers} changed meanwhile. Look, then save again.",
                [item["id"] for item in stale],
            )


def _with_final_text(entry: Entry, given: Work) -> Work:
    before, number = entry.work("decide"), entry.item["number"]
    verdict = given.verdict
    if given.text and given.text != before.text and verdict != "own":
        if verdict != before.verdict:
            raise InputError(
                f"Number {number}: you wrote a wording but chose something else. Keep one of the two."
            )
        verdict = "own"
    texts = {"accept": entry.translation, "correction": entry.work("evaluate").text, "own": given.text}
    text = before.text if verdict == before.verdict == "correction" else texts.get(verdict, "")
    if verdict in texts and not text:
        raise InputError(f"Number {number}: there is no text for that choice.")
    return Work(verdict, text, given.note)


def approved(found: Iterable[Entry], flags: dict[int, list[str]]) -> list[Entry]:
    """Those that are undecided, were called good with no remark, and have no flag."""
    good = (entry for entry in found if entry.needs("evaluate") and entry.work("evaluate") == Work("good"))
    return [entry for entry in good if not flags[entry.item["id"]]]


def accept_approved(db: Database, chunk_id: int) -> None:
    with db.writing():
        found, project = entries(db, "chunk", chunk_id), db.get("chunks", chunk_id)["project"]
        for entry in approved(found, checks.flags(db, db.get("projects", project), found)):
            record(
                db,
                entry.item["id"],
                "decide",
                0,
                Work("accept", entry.translation, entry.work("decide").note),
            )
