"""Three rounds that narrow several translations of a sentence down to one (the Singlish paper, 2.1.1)."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from sqlite3 import Row

from lrmt.errors import InputError
from lrmt.review import limits
from lrmt.review.database import Database, NotFoundError
from lrmt.review.people import names_of
from lrmt.review.projects import Origin, add_candidate, open_project
from lrmt.review.queues import Queue, shuffled

FINISHED = 4
MOST_CHOICES = {2: 2, 3: 1}

_IN_ROUND = "(?2 = 1 OR EXISTS (SELECT 1 FROM candidates WHERE item = items.id AND round >= ?2))"


@dataclass
class Ballot:
    """A sentence with all that was said about it."""

    item: Row
    candidates: list[Row] = field(default_factory=list)
    origins: dict[int, list[Origin]] = field(default_factory=lambda: defaultdict(list))
    choices: dict[int, dict[int, frozenset[int]]] = field(default_factory=lambda: defaultdict(dict))
    """By round and person. Those who skipped are not here."""
    written: dict[int, str] = field(default_factory=dict)

    def votes(self, round_number: int) -> Counter[int]:
        return Counter(choice for chosen in self.choices[round_number].values() for choice in chosen)

    def makers(self, candidate: Row, kind: str) -> list[str]:
        return [name for found, name in self.origins[candidate["id"]] if found == kind]

    @property
    def leaders(self) -> list[Row]:
        """The finalists with the most votes."""
        votes = self.votes(3)
        most = max(votes.values(), default=0)
        return [row for row in self.candidates if row["round"] == 3 and votes[row["id"]] == most]

    @property
    def is_tied(self) -> bool:
        """Also where nobody voted in the last round: no translation wins unseen."""
        return len(self.leaders) > 1 or (bool(self.leaders) and not self.votes(3))

    @property
    def winner(self) -> Row | None:
        return next(
            (row for row in self.leaders if not self.is_tied or row["id"] == self.item["settled"]), None
        )


def ballots(db: Database, project_id: int) -> list[Ballot]:
    items = db.all("SELECT * FROM items WHERE project = ? ORDER BY number", project_id)
    found = {item["id"]: Ballot(item) for item in items}
    of_project = "JOIN items ON items.id = item WHERE project = ?"
    for row in db.all(f"SELECT candidates.* FROM candidates {of_project} ORDER BY candidates.id", project_id):
        found[row["item"]].candidates.append(row)
    origins = "SELECT item, origins.* FROM origins JOIN candidates ON candidates.id = candidate"
    for row in db.all(f"{origins} {of_project} ORDER BY kind, name", project_id):
        found[row["item"]].origins[row["candidate"]].append((row["kind"], row["name"]))
    for row in db.all(f"SELECT answers.* FROM answers {of_project} AND choices IS NOT NULL", project_id):
        found[row["item"]].choices[row["round"]][row["person"]] = frozenset(json.loads(row["choices"]))
        if row["written"]:
            found[row["item"]].written[row["person"]] = row["written"]
    return list(found.values())


def queue(db: Database, project: Row, person_id: int) -> Queue:
    return Queue(
        db.all(
            "SELECT id, EXISTS (SELECT 1 FROM answers WHERE item = items.id AND round = ?2 AND person = ?3) "
            f"FROM items WHERE project = ?1 AND {_IN_ROUND} ORDER BY number",
            *(project["id"], project["round"], person_id),
        )
    )


def question(db: Database, person: Row, round_number: int, item_id: int) -> tuple[Row, list[Row]]:
    """The sentence, and its candidates in this person's order."""
    project = open_project(db, person)
    if project["kind"] != "curation" or not 1 <= round_number <= min(project["round"], 3):
        raise NotFoundError
    if round_number != project["round"]:
        raise InputError(f"Round {round_number} is over.")
    item = db.one(
        f"SELECT * FROM items WHERE project = ?1 AND {_IN_ROUND} AND id = ?3",
        project["id"],
        round_number,
        item_id,
    )
    candidates = db.all(
        "SELECT id, text FROM candidates WHERE item = ? AND round >= ?", item_id, round_number
    )
    return item, shuffled(candidates, person["id"], round_number)


def saved_answer(db: Database, person: Row, round_number: int, item_id: int) -> tuple[list[int] | None, str]:
    row = db.first(
        "SELECT * FROM answers WHERE item = ? AND round = ? AND person = ?",
        item_id,
        round_number,
        person["id"],
    )
    return (json.loads(row["choices"] or "null"), row["written"]) if row else (None, "")


def answer(
    db: Database, person: Row, round_number: int, item_id: int, choices: Collection[int], written: str = ""
) -> None:
    """No choices say that none is good."""
    written, choices = limits.field(written, "Your translation"), set(choices)
    with db.writing():
        _, candidates = question(db, person, round_number, item_id)
        if not choices <= {row["id"] for row in candidates} or (written and round_number > 1):
            raise InputError("That is not one of this round's choices.")
        if len(choices) > MOST_CHOICES.get(round_number, len(choices)) or (round_number == 3 and not choices):
            raise InputError("Pick one." if round_number == 3 else "Pick at most two.")
        db.run(
            "INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)",
            *(item_id, round_number, person["id"], json.dumps(sorted(choices)), written),
        )


def skip(db: Database, person: Row, round_number: int, item_id: int) -> None:
    """An answer that was given stays."""
    with db.writing():
        question(db, person, round_number, item_id)
        db.run(
            "INSERT OR IGNORE INTO answers VALUES (?, ?, ?, NULL, '')", item_id, round_number, person["id"]
        )


def end_round(db: Database, project_id: int, round_number: int) -> None:
    """Does nothing if that round is over already."""
    with db.writing():
        project = db.get("projects", project_id)
        if project["kind"] != "curation" or not project["round"] == round_number < FINISHED:
            return
        everything, names = ballots(db, project_id), names_of(db, project_id)
        if queue(db, project, 0).total and not any(ballot.choices[round_number] for ballot in everything):
            raise InputError(f"Nobody has answered in round {round_number} yet.")
        for ballot in everything if round_number < 3 else ():
            for candidate in _after_first(db, ballot, names) if round_number == 1 else _after_second(ballot):
                db.run("UPDATE candidates SET round = ? WHERE id = ?", round_number + 1, candidate)
        db.run("UPDATE projects SET round = round + 1 WHERE id = ?", project_id)


def _after_first(db: Database, ballot: Ballot, names: dict[int, str]) -> set[int]:
    """The top two and the written ones. The candidates' ids are random, so equal votes go by lot."""
    votes = ballot.votes(1)
    top = sorted((row["id"] for row in ballot.candidates), key=lambda candidate: -votes[candidate])[:2]
    written = ballot.written.items()
    return {
        *top,
        *(add_candidate(db, ballot.item["id"], text, ("written", names[by])) for by, text in written),
    }


def _after_second(ballot: Ballot) -> set[int]:
    """All that someone picked. If nobody answered, all; if everybody refused all, none."""
    if not ballot.choices[2]:
        return {row["id"] for row in ballot.candidates if row["round"] == 2}
    return set(ballot.votes(2))


def settle(db: Database, project_id: int, choices: dict[int, int]) -> None:
    """Records the organiser's choice of a candidate for each of some tied sentences."""
    with db.writing():
        is_finished = db.get("projects", project_id)["round"] == FINISHED
        ties = {ballot.item["id"]: ballot.leaders for ballot in ballots(db, project_id) if ballot.is_tied}
        for item_id, candidate in choices.items():
            if not is_finished or candidate not in (row["id"] for row in ties.get(item_id, ())):
                raise InputError("That translation is not in a tie.")
            db.run("UPDATE items SET settled = ? WHERE id = ?", candidate, item_id)
