"""A project's volunteers: who has a link, and who has left."""

import secrets
from sqlite3 import Row

from lrmt.errors import InputError
from lrmt.review import links
from lrmt.review.database import Database
from lrmt.review.limits import MAX_NAME, MAX_PEOPLE, field, likeness

ROLES = ("both", "translator", "evaluator")


def people_of(db: Database, project_id: int) -> list[Row]:
    return db.all("SELECT * FROM people WHERE project = ? ORDER BY id", project_id)


def names_of(db: Database, project_id: int) -> dict[int, str]:
    return {0: "organiser"} | {person["id"]: person["name"] for person in people_of(db, project_id)}


def invite(db: Database, project_id: int, names: list[str], organiser_key: str, role: str = "both") -> None:
    """Gives a link to each name that the project does not have yet."""
    names = [likeness(field(name, "A name", MAX_NAME)) for name in names if likeness(name)]
    if not names or role not in ROLES:
        raise InputError("Write at least one name, and choose a role.")
    if len(set(names)) < len(names):
        raise InputError("Two of these names are the same. Add an initial, so that each gets a link.")
    with db.writing():
        db.get("projects", project_id)
        known = {person["name"] for person in people_of(db, project_id)}
        if len(known | set(names)) > MAX_PEOPLE:
            raise InputError(f"A project has at most {MAX_PEOPLE} people.")
        for name in (name for name in names if name not in known):
            person_id = db.run(
                "INSERT INTO people (project, slug, name, role, salt) VALUES (?, ?, ?, ?, '')",
                *(project_id, secrets.token_hex(6), name, role),
            )
            renew(db, person_id, "", organiser_key)


def renew(db: Database, person_id: int, old_salt: str, organiser_key: str) -> None:
    """Replaces the link that `old_salt` belongs to. Doing so twice replaces it once."""
    salt = links.new_key()
    with db.writing():
        db.run(
            "UPDATE people SET salt = ?, key_hash = ?, state = iif(state = 'left', state, 'active') "
            "WHERE id = ? AND salt = ?",
            *(salt, links.key_hash(links.derive(organiser_key, salt)), person_id, old_salt),
        )


def revoke(db: Database, person_id: int) -> None:
    """The link stops working. What was saved through it stays."""
    with db.writing():
        db.run(
            "UPDATE people SET key_hash = NULL, salt = ?, state = 'revoked' WHERE id = ?",
            *(links.new_key(), person_id),
        )
        free_chunks(db)


def join(db: Database, person_id: int) -> None:
    with db.writing():
        db.run(
            "UPDATE people SET has_agreed = 1, state = 'active' WHERE id = ? AND state != 'revoked'",
            person_id,
        )


def leave(db: Database, person_id: int) -> None:
    with db.writing():
        db.run(
            "UPDATE people SET has_agreed = 0, state = 'left' WHERE id = ? AND state = 'active'", person_id
        )
        free_chunks(db)


def free_chunks(db: Database) -> None:
    """Takes unfinished chunks away from those who are gone."""
    for role, unfinished in (("translator", "step = 'translate'"), ("evaluator", "step != 'decide'")):
        db.run(
            f"UPDATE chunks SET {role} = NULL, turn = turn + 1 "
            f"WHERE {unfinished} AND {role} IN (SELECT id FROM people WHERE state != 'active')"
        )
