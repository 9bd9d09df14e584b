"""A sentence's way through the circle: every version of its translation, evaluation and decision."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Row
from typing import NamedTuple

from lrmt.errors import InputError
from lrmt.review import links
from lrmt.review.database import Database
from lrmt.review.limits import field

STEPS = ("translate", "evaluate", "decide")
VERDICTS = {"good": "Good as it is", "fix": "Needs a correction", "wrong": "Wrong"}
DECISIONS = ("accept", "correction", "own", "drop")

_CODE = re.compile(r"([TED])(\d{1,15})-(\d{1,15})-(\d{1,15})-[A-Z2-7]{6}")


class Work(NamedTuple):
    """What one step says about one sentence. With no verdict and no text, it was skipped."""

    verdict: str = ""
    text: str = ""
    note: str = ""

    @classmethod
    def of(cls, row: Row | None) -> "Work":
        return cls(row["verdict"], row["text"], row["note"]) if row else cls()

    @classmethod
    def typed(cls, step: str, verdict: str, text: str, note: str) -> "Work":
        text, note = field(text, "The translation"), field(note, "The note")
        allowed = {"translate": (), "evaluate": tuple(VERDICTS), "decide": DECISIONS}[step]
        if verdict and verdict not in allowed:
            raise InputError(f"'{verdict[:40]}' is not one of: {', '.join(allowed)}.")
        return cls(verdict or ("fix" if text and step == "evaluate" else ""), text, note)


@dataclass(frozen=True)
class Entry:
    item: Row
    history: list[Row]

    @cached_property
    def latest(self) -> dict[str, Row]:
        """By step. What was said about a translation lapses when its text changes."""
        found: dict[str, Row] = {}
        for row in self.history:
            if row["step"] == "translate" and row["text"] != Work.of(found.get("translate")).text:
                found.clear()
            found[row["step"]] = row
        return found

    def work(self, step: str) -> Work:
        return Work.of(self.latest.get(step))

    def shown(self, step: str, person_id: int) -> Work:
        """Notes are for the organiser, so whoever takes a chunk over gets the work without them."""
        is_own = step in self.latest and self.latest[step]["person"] == person_id
        return self.work(step) if is_own else self.work(step)._replace(note="")

    @property
    def translation(self) -> str:
        return self.work("translate").text

    @property
    def is_decided(self) -> bool:
        return bool(self.work("decide").verdict)

    @property
    def version(self) -> int:
        return self.history[-1]["id"] if self.history else 0

    def as_of(self, version: int) -> "Entry":
        return Entry(self.item, [row for row in self.history if row["id"] <= version])

    def needs(self, step: str) -> bool:
        return not self.is_decided and (step == "translate" or bool(self.translation))

    def obstacle(self, step: str, seen: int) -> str | None:
        """Why work that was done on version `seen` would replace something newer."""
        then = self.as_of(seen)
        if step != "translate" and then.translation != self.translation:
            return "The translation has changed since."
        if step != "decide" and self.is_decided:
            return "The organiser has decided on it."
        if then.work(step) != self.work(step):
            return "Something newer was saved since."
        return None


def entries(db: Database, column: str, value: int) -> list[Entry]:
    """Those of a `project` or a `chunk`, or the one with an `id`."""
    history = defaultdict(list)
    for row in db.all(
        f"SELECT work.* FROM work JOIN items ON items.id = item WHERE items.{column} = ? ORDER BY work.id",
        value,
    ):
        history[row["item"]].append(row)
    items = db.all(f"SELECT * FROM items WHERE {column} = ? ORDER BY number", value)
    return [Entry(item, history[item["id"]]) for item in items]


def record(db: Database, item_id: int, step: str, person_id: int, work: Work) -> None:
    db.run(
        "INSERT INTO work (item, step, person, verdict, text, note) VALUES (?, ?, ?, ?, ?, ?)",
        *(item_id, step, person_id, *work),
    )


class Ticket(NamedTuple):
    """Goes out with each sentence, in a form or a workbook's row, and says what its holder saw."""

    step: str
    item: int
    person: int
    seen: int

    def code(self, project: Row) -> str:
        body = f"{self.step[0]}{self.item}-{self.person}-{self.seen}"
        return f"{body}-{links.derive(project['salt'], body)[:6]}".upper()

    @classmethod
    def read(cls, code: str, project: Row) -> "Ticket | None":
        """None if the code was changed, or is another project's."""
        if not (parts := _CODE.fullmatch(code := code.strip().upper())):
            return None
        ticket = cls(STEPS["TED".index(parts[1])], int(parts[2]), int(parts[3]), int(parts[4]))
        return ticket if ticket.code(project) == code else None


class ConflictError(InputError):
    """A form was filled in on an old page."""

    def __init__(self, message: str, items: list[int]) -> None:
        super().__init__(message)
        self.items = items
