"""Ratings from 1 to 5, blind to whether a machine or a person translated (the Singlish paper, 3)."""

from sqlite3 import Row

from lrmt.errors import InputError
from lrmt.review.database import Database, NotFoundError
from lrmt.review.projects import open_project
from lrmt.review.queues import Queue, shuffled

SCALE = {
    1: "Wrong: the meaning is lost",
    2: "Poor: much is missing or changed",
    3: "Fair: the main meaning, but not the tone",
    4: "Good: only small faults",
    5: "Perfect in meaning and tone",
}


def queue(db: Database, project: Row, person_id: int) -> Queue:
    rows = db.all(
        "SELECT c.id, EXISTS (SELECT 1 FROM ratings WHERE candidate = c.id AND person = ?) "
        "FROM candidates c JOIN items ON items.id = item WHERE project = ?",
        *(person_id, project["id"]),
    )
    return Queue(shuffled(rows, person_id))


def question(db: Database, person: Row, candidate_id: int) -> Row:
    """The source, the translation and this person's score."""
    if open_project(db, person)["kind"] != "rating":
        raise NotFoundError
    return db.one(
        "SELECT source, text, (SELECT score FROM ratings WHERE candidate = c.id AND person = ?) AS score "
        "FROM candidates c JOIN items ON items.id = item WHERE project = ? AND c.id = ?",
        *(person["id"], person["project"], candidate_id),
    )


def rate(db: Database, person: Row, candidate_id: int, score: int | None) -> None:
    """No score is a skip, which leaves an earlier score as it is."""
    if score is not None and score not in SCALE:
        raise InputError("Choose a number from 1 to 5.")
    with db.writing():
        earlier = question(db, person, candidate_id)["score"]
        db.run(
            "INSERT OR REPLACE INTO ratings VALUES (?, ?, ?)", candidate_id, person["id"], score or earlier
        )


def ratings(db: Database, project_id: int) -> list[Row]:
    """A row for each rating and each origin of the translation."""
    return db.all(
        "SELECT number, source, text, c.id AS candidate, kind, origins.name AS system, person, score "
        "FROM items JOIN candidates c ON item = items.id JOIN origins ON origins.candidate = c.id "
        "JOIN ratings ON ratings.candidate = c.id WHERE project = ? "
        "ORDER BY number, kind DESC, system, person",
        project_id,
    )


def missing_outputs(db: Database, project_id: int) -> dict[str, int]:
    """For each machine translator, the sentences that it left empty."""
    rows = db.all(
        "SELECT name, (SELECT count(*) FROM items WHERE project = ?1) - count(*) FROM origins "
        "JOIN candidates c ON c.id = candidate JOIN items ON items.id = item "
        "WHERE project = ?1 AND kind = 'machine' GROUP BY name",
        project_id,
    )
    return dict(map(tuple, rows))
