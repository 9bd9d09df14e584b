"""Automatic checks on a volunteer's translation. They flag, and never reject."""

from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Row
from statistics import median

from rapidfuzz import fuzz

from lrmt.corpus.words import words
from lrmt.review.database import Database
from lrmt.review.entries import Entry
from lrmt.review.limits import likeness

COPY, LENGTH, MACHINE = "same as the source", "odd length", "close to a machine translation"

MACHINE_SIMILARITY = 90
MACHINE_BYTES = 20  # shorter translations agree by chance
LENGTH_FACTOR, LENGTH_FACTOR_UNKNOWN = 2.0, 4.0
LENGTH_PAIRS = 20
_PADDING = 8  # "No." may need three words in another language


def flags(
    db: Database, project: Row, entries: Sequence[Entry], with_machine: bool = True
) -> dict[int, list[str]]:
    """By item, for entries in their order. A translator who saw the last check could edit around it."""
    if not entries:
        return {}
    machine = defaultdict(list)
    for row in db.all(
        "SELECT item, text FROM candidates WHERE ? AND item BETWEEN ? AND ?",
        *(with_machine, entries[0].item["id"], entries[-1].item["id"]),
    ):
        machine[row["item"]].append(row["text"])
    usual, is_lexicon = _usual_ratio(db, project), project["kind"] == "lexicon"
    return {
        entry.item["id"]: check(
            entry.item["source"], entry.translation, machine[entry.item["id"]], usual, is_lexicon
        )
        for entry in entries
    }


def check(
    source: str,
    translation: str,
    machine: Sequence[str] = (),
    usual_ratio: float | None = None,
    is_lexicon: bool = False,
) -> list[str]:
    if not translation:
        return []
    plain = _plain(translation)
    found = [COPY] if plain == _plain(source) else []
    parts = meanings(translation) if is_lexicon else [translation]
    ratios = [_ratio(source, part) / (usual_ratio or 1) for part in parts]
    if any(
        max(ratio, 1 / ratio) > (LENGTH_FACTOR if usual_ratio else LENGTH_FACTOR_UNKNOWN) for ratio in ratios
    ):
        found.append(LENGTH)
    if len(plain.encode()) >= MACHINE_BYTES and any(
        fuzz.ratio(plain, _plain(text)) >= MACHINE_SIMILARITY for text in machine
    ):
        found.append(MACHINE)
    return found


def meanings(translation: str) -> list[str]:
    """The translations of a lexicon's word: one a line, or with semicolons between."""
    parts = translation.translate(dict.fromkeys(map(ord, ";؛；"), "\n")).split("\n")
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _plain(text: str) -> str:
    return " ".join(words(likeness(text).casefold())) or text


def _ratio(source: str, translation: str) -> float:
    return (len(translation) + _PADDING) / (len(source) + _PADDING)


def _usual_ratio(db: Database, project: Row) -> float | None:
    """Learnt from the project, since a script may need a third of another's characters."""
    rows = db.all(
        "SELECT source, text, max(work.id) FROM items JOIN work ON item = items.id "
        "WHERE project = ? AND step = 'translate' AND text != '' GROUP BY number LIMIT 1000",
        project["id"],
    )
    if len(rows) < LENGTH_PAIRS or project["kind"] == "lexicon":
        return None
    return median(_ratio(row["source"], row["text"]) for row in rows)
