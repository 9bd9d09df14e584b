"""A project's result as a corpus, and all its answers as a table."""

from collections import Counter
from collections.abc import Iterator
from sqlite3 import Row
from typing import Any

import pyarrow as pa

from lrmt.corpus.pairs import Pairs, describe_left_out
from lrmt.corpus.write import write_corpus
from lrmt.errors import InputError
from lrmt.review import curation, rating
from lrmt.review.checks import meanings
from lrmt.review.database import Database, Location
from lrmt.review.entries import entries
from lrmt.review.people import names_of
from lrmt.review.projects import CIRCLES, find_project

_ANSWER_COLUMNS = {
    "curation": ("number", "original", "round", "person", "answer", "translation", "origin"),
    "rating": ("number", "original", "translation", "kind", "system", "person", "score"),
    **dict.fromkeys(CIRCLES, ("number", "original", "step", "person", "verdict", "wording", "note", "saved")),
}


def export_review(
    folder: Location, project: str, out: Location, answers: bool = False, overwrite: bool = False
) -> str:
    """Writes the pool, corpus or lexicon, or every answer, and says how much. A rating has only answers."""
    with Database.open(folder) as db, db.reading():
        return export(db, find_project(db, project), out, answers, overwrite)


def export(db: Database, project: Row, out: Location, answers: bool = False, overwrite: bool = False) -> str:
    if answers or project["kind"] == "rating":
        names = _ANSWER_COLUMNS[project["kind"]]
        rows = [["" if cell is None else str(cell) for cell in row] for row in _answers(db, project)]
        table = pa.table(
            {name: pa.array([row[i] for row in rows], pa.string()) for i, name in enumerate(names)}
        )
        return f"{write_corpus(out, table, overwrite=overwrite):,} answers written to {out}"
    pairs = result(db, project)
    left_out = describe_left_out(pairs.left_out)
    if not pairs:
        raise InputError(f"There is nothing to export yet: {left_out}.")
    table = pa.table({"source": pairs.sources, "target": pairs.targets})
    count = write_corpus(out, table, (project["source"], project["target"]), overwrite)
    return f"{count:,} pairs written to {out}{left_out and '; ' + left_out}"


def result(db: Database, project: Row) -> Pairs:
    """Only what has won, or what the organiser has decided on."""
    found: list[tuple[str, str]] = []
    left_out: Counter[str] = Counter()
    if project["kind"] == "curation":
        for ballot in curation.ballots(db, project["id"]):
            if project["round"] < curation.FINISHED:
                left_out["still being voted on"] += 1
            elif winner := ballot.winner:
                found.append((ballot.item["source"], winner["text"]))
            else:
                left_out["tied" if ballot.is_tied else "with no good translation"] += 1
    else:
        for entry in entries(db, "project", project["id"]):
            if text := entry.work("decide").text:
                targets = meanings(text) if project["kind"] == "lexicon" else [text]
                found += [(entry.item["source"], target) for target in targets]
            else:
                left_out["dropped" if entry.is_decided else "undecided"] += 1
    return Pairs([source for source, _ in found], [target for _, target in found], left_out)


def _answers(db: Database, project: Row) -> Iterator[tuple[Any, ...]]:
    names = names_of(db, project["id"])
    if project["kind"] == "curation":
        for ballot in curation.ballots(db, project["id"]):
            yield from ((ballot.item["number"], ballot.item["source"], *row) for row in _votes(ballot, names))
    elif project["kind"] == "rating":
        for row in rating.ratings(db, project["id"]):
            shown = (row[column] for column in ("number", "source", "text", "kind", "system"))
            yield (*shown, names[row["person"]], row["score"])
    else:
        for entry in entries(db, "project", project["id"]):
            unused = db.all("SELECT *, NULL AS saved FROM conflicts WHERE item = ?", entry.item["id"])
            for row in [*entry.history, *unused]:
                step = row["step"] if row["saved"] else f"{row['step']} (conflict)"
                work = (row[column] for column in ("verdict", "text", "note", "saved"))
                yield (entry.item["number"], entry.item["source"], step, names[row["person"]], *work)


def _votes(ballot: curation.Ballot, names: dict[int, str]) -> Iterator[tuple[Any, ...]]:
    texts = {row["id"]: row["text"] for row in ballot.candidates}
    for round_number, choices in sorted(ballot.choices.items()):
        for person, chosen in sorted(choices.items()):
            for candidate in sorted(chosen, key=texts.__getitem__):
                origins = "; ".join(f"{kind}: {name}" for kind, name in ballot.origins[candidate])
                yield round_number, names[person], "picked", texts[candidate], origins
            if round_number == 1 and person in ballot.written:
                yield round_number, names[person], "wrote", ballot.written[person], ""
            elif not chosen:
                yield round_number, names[person], "none is good", "", ""
