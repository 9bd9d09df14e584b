"""Who translates and who evaluates each chunk, and how far it has come (Bhinneka Korpus, 4.2)."""

import heapq
import random
from collections import Counter
from sqlite3 import Row

from lrmt.errors import InputError
from lrmt.review.database import Database
from lrmt.review.entries import STEPS
from lrmt.review.limits import field
from lrmt.review.people import free_chunks, people_of

HOLDER = {"translate": "translator", "evaluate": "evaluator"}


def chunks_of(db: Database, project_id: int) -> list[Row]:
    return db.all("SELECT * FROM chunks WHERE project = ? ORDER BY number", project_id)


def waits_for(chunk: Row, step: str) -> bool:
    """Whether the step is still to come and has nobody to do it."""
    return chunk[HOLDER[step]] is None and STEPS.index(chunk["step"]) <= STEPS.index(step)


def barred(db: Database, chunk: Row, step: str) -> set[int]:
    """Nobody is on both sides of a chunk, not even after it has changed hands."""
    other = "evaluate" if step == "translate" else "translate"
    of_step = "JOIN items ON items.id = item WHERE chunk = ?1 AND step = ?2"
    # A row in conflict may yet become the saved work.
    sql = f"SELECT person FROM work {of_step} UNION SELECT person FROM conflicts {of_step} AND NOT is_settled"
    return {chunk[HOLDER[other]], *(row["person"] for row in db.all(sql, chunk["id"], other))} - {0}


def share_out(db: Database, project_id: int) -> None:
    """Gives each free place, at random, to one of those who have the least. Nobody loses a chunk."""
    with db.writing():
        active = [person for person in people_of(db, project_id) if person["state"] == "active"]
        for step, role in HOLDER.items():
            chunks = chunks_of(db, project_id)
            load = Counter(chunk[role] for chunk in chunks)
            willing = {person["id"] for person in active if person["role"] in (role, "both")}
            evaluators = {person["id"] for person in active if person["role"] != "translator"}
            if step == "translate" and len(evaluators) == 1:  # or nobody could evaluate their chunks
                willing = willing - evaluators or willing
            least_busy = sorted((load[person], random.random(), person) for person in willing)
            for chunk in (chunk for chunk in chunks if waits_for(chunk, step)):
                if chosen := _take_next(least_busy, barred(db, chunk, step)):
                    db.run(f"UPDATE chunks SET {role} = ?, turn = turn + 1 WHERE id = ?", chosen, chunk["id"])


def _take_next(least_busy: list[tuple[int, float, int]], passed_over: set[int]) -> int | None:
    """From a heap of (chunks held, lot, person), who goes back into it with one chunk more."""
    aside, chosen = [], None
    while least_busy and chosen is None:
        load, _, person = heapq.heappop(least_busy)
        chosen = None if person in passed_over else person
        aside.append((load + bool(chosen), random.random(), person))
    for entry in aside:
        heapq.heappush(least_busy, entry)
    return chosen


def assign(db: Database, chunk_id: int, turn: int, translator: int | None, evaluator: int | None) -> None:
    """The work that was saved stays with the chunk."""
    with db.writing():
        old = db.get("chunks", chunk_id)
        if (old["translator"], old["evaluator"]) == (translator, evaluator):
            return
        _take_turn(db, old, turn)
        db.run(
            "UPDATE chunks SET translator = ?, evaluator = ? WHERE id = ?", translator, evaluator, chunk_id
        )
        chunk = db.get("chunks", chunk_id)
        for step, role in HOLDER.items():
            if chunk[role] not in (None, old[role]):
                person = db.one(
                    "SELECT * FROM people WHERE id = ? AND project = ?", chunk[role], chunk["project"]
                )
                if person["state"] != "active":
                    raise InputError(f"{person['name']} is no longer in the project.")
                if person["id"] in barred(db, chunk, step):
                    raise InputError(f"{person['name']} cannot both translate and evaluate this chunk.")


def move(db: Database, chunk_id: int, turn: int, step: str, message: str | None = None) -> None:
    """Sends a chunk on, or back with a message for whoever gets it."""
    if step not in STEPS:
        raise InputError("Choose where the chunk goes.")
    with db.writing():
        chunk, text = db.get("chunks", chunk_id), field(message or "", "The message")
        if (chunk["step"], chunk["message"]) != (step, text):
            _take_turn(db, chunk, turn)
            db.run("UPDATE chunks SET step = ?, message = ? WHERE id = ?", step, text, chunk_id)
            free_chunks(db)


def _take_turn(db: Database, chunk: Row, turn: int) -> None:
    if chunk["turn"] != turn:
        raise InputError("The chunk has changed since that page was opened. Look at it, then try again.")
    db.run("UPDATE chunks SET turn = turn + 1 WHERE id = ?", chunk["id"])
