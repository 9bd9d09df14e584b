"""The figures of a project, as tables that both the page and the command line show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from sqlite3 import Row
from statistics import fmean, median, stdev
from typing import Any

from rapidfuzz.distance import Indel

from lrmt.review import checks, curation, rating
from lrmt.review.database import Database, Location
from lrmt.review.entries import DECISIONS, VERDICTS, entries
from lrmt.review.people import names_of
from lrmt.review.projects import find_project


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    bars: Sequence[int] = ()
    """The columns that together are a distribution."""

    def __str__(self) -> str:
        lines = [self.header, *([cell_text(cell) for cell in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join(filter(None, [self.title, *body, self.note]))


def cell_text(cell: Any) -> str:
    if isinstance(cell, int | float):
        return f"{cell:.2f}" if isinstance(cell, float) else f"{cell:,}"
    return "–" if cell is None else str(cell)


def report_review(folder: Location, project: str) -> list[Table]:
    with Database.open(folder) as db, db.reading():
        return report(db, find_project(db, project))


def report(db: Database, project: Row) -> list[Table]:
    return list({"curation": _curation, "rating": _rating}.get(project["kind"], _circle)(db, project))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def jaccard(choices: Iterable[frozenset[int]]) -> float | None:
    """The mean over pairs of people. Two who both refuse every candidate agree."""
    return _mean(len(a & b) / len(a | b) if a | b else 1.0 for a, b in combinations(choices, 2))


def overlap(one: str, other: str) -> float:
    """The share of both texts' characters that lie in common substrings: difflib's ratio, but faster."""
    shared, left = 0, [(one, other)]
    while left:
        first, second = left.pop()
        if common := _longest_common(first, second):
            shared += len(common)
            (before, _, after), (above, _, below) = first.partition(common), second.partition(common)
            left += [(before, above), (after, below)]
    return 2 * shared / (len(one) + len(other)) if one or other else 1.0


def _longest_common(one: str, other: str) -> str:
    """The earliest in `one`, of several."""
    best, at = "", 0
    while (end := at + len(best) + 1) <= len(one) and len(best) < len(other):
        if one[(middle := (at + end) // 2) : end] not in other:  # nor then is any stretch that holds it
            at = middle + 1
        elif one[at:end] in other:
            best = one[at:end]
        else:
            at += 1
    return best


def nearest_overlap(text: str, others: Iterable[str]) -> float:
    """`overlap` is never above the Indel similarity, so most texts need no look."""
    best = 0.0
    bounds = ((Indel.normalized_similarity(text, other), other) for other in others)
    for bound, other in sorted(bounds, reverse=True):
        if bound > best:
            best = max(best, overlap(text, other))
    return best


def _curation(db: Database, project: Row) -> Iterator[Table]:
    ballots, rounds = curation.ballots(db, project["id"]), []
    for number in range(1, min(project["round"], 3) + 1):
        scores = [jaccard(ballot.choices[number].values()) for ballot in ballots]
        answers = sum(len(ballot.choices[number]) for ballot in ballots)
        rounds.append((number, answers, len(scores) - scores.count(None), _mean(scores)))
    yield Table(
        "Agreement",
        ("Round", "Answers", "Sentences", "Jaccard"),
        rounds,
        "1 means that everyone picked the same. Only sentences that two or more people answered count.",
    )
    figures: list[tuple[str, Any]] = [("Sentences", len(ballots))]
    figures.append(("Written translations a sentence", _mean(len(ballot.written) for ballot in ballots)))
    if project["round"] < curation.FINISHED:
        yield Table("Pool", ("Measure", "Value"), figures, "The rest follows when round 3 has ended.")
        return
    won = [(ballot, winner) for ballot in ballots if (winner := ballot.winner)]
    kept = Counter(name for ballot, winner in won for name in ballot.makers(winner, "machine"))
    overlaps: list[float] = []
    for ballot, winner in won:
        machine = [row["text"] for row in ballot.candidates if ballot.makers(row, "machine")]
        if machine:
            overlaps.append(nearest_overlap(winner["text"], machine))
    figures += [
        ("In the pool", len(won)),
        ("Machine outputs kept", sum(bool(ballot.makers(winner, "machine")) for ballot, winner in won)),
        ("Ties settled", sum(ballot.is_tied for ballot, _ in won)),
        ("Ties open", sum(ballot.is_tied and not ballot.winner for ballot in ballots)),
        ("No good translation", sum(not ballot.leaders for ballot in ballots)),
        ("Character overlap, mean", _mean(overlaps)),
        ("Character overlap, median", median(overlaps) if overlaps else None),
    ]
    yield Table(
        "Pool", ("Measure", "Value"), figures, "Overlap is between a winner and the nearest machine output."
    )
    offered = Counter(
        name for ballot in ballots for row in ballot.candidates for name in ballot.makers(row, "machine")
    )
    yield Table(
        "Machine outputs kept",
        ("Translator", "Offered", "Kept"),
        [(name, count, kept[name]) for name, count in sorted(offered.items())],
        "An output that several translators gave counts for each.",
    )


def _rating(db: Database, project: Row) -> Iterator[Table]:
    from scipy.special import stdtrit

    names = names_of(db, project["id"])
    by_system: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    by_rater: dict[str, dict[int, dict[int, int | None]]] = defaultdict(lambda: defaultdict(dict))
    for row in rating.ratings(db, project["id"]):
        by_rater[row["kind"]][row["person"]][row["candidate"]] = row["score"]
        if row["score"]:
            system = f"{row['system']} (gold)" if row["kind"] == "gold" else row["system"]
            by_system[system][row["candidate"]].append(row["score"])
    systems, missing = [], rating.missing_outputs(db, project["id"])
    for system, rated in sorted(by_system.items()):
        means, count = [fmean(scores) for scores in rated.values()], len(rated)
        margin = float(stdtrit(count - 1, 0.975)) * stdev(means) / count**0.5 if count > 1 else None
        systems.append((system, count, fmean(means), margin, missing.get(system)))
    yield Table(
        "Translators",
        ("Translator", "Rated", "Mean", "±", "No output"),
        systems,
        "Each sentence counts once, with the mean of its ratings. ± is the 95% interval for these raters. "
        "Sentences with no output, as after a refusal, are not in the mean.",
    )
    for kind, title in (
        ("machine", "Raters, on machine translations"),
        ("gold", "Raters, on gold references"),
    ):
        raters = []
        for person, scores in sorted(by_rater[kind].items()):
            counts = Counter(scores.values())
            raters.append(
                (names[person], *(counts[n] for n in rating.SCALE), _mean(scores.values()), counts[None])
            )
        yield Table(title, ("Rater", *map(str, rating.SCALE), "Mean", "Skips"), raters, bars=range(1, 6))


def _circle(db: Database, project: Row) -> Iterator[Table]:
    found, names = entries(db, "project", project["id"]), names_of(db, project["id"])
    flags = checks.flags(db, project, found)
    verdicts = Counter(entry.work("evaluate").verdict for entry in found)
    decisions = Counter(entry.work("decide").verdict for entry in found)
    flagged = Counter(flag for item in flags.values() for flag in item)
    labels = ("Accepted as written", "Evaluator's correction taken", "Organiser's own wording", "Dropped")
    figures = [("Entries" if project["kind"] == "lexicon" else "Sentences", len(found))]
    figures.append(("Translated", sum(bool(entry.translation) for entry in found)))
    figures += [(f"Evaluated: {label.lower()}", verdicts[verdict]) for verdict, label in VERDICTS.items()]
    figures += [(label, decisions[decision]) for decision, label in zip(DECISIONS, labels, strict=True)]
    figures += [(f"Flagged: {flag}", flagged[flag]) for flag in (checks.COPY, checks.LENGTH, checks.MACHINE)]
    yield Table("Progress", ("Measure", "Count"), figures)
    translators: dict[int, Counter[str]] = defaultdict(Counter)
    evaluators: dict[int, Counter[str]] = defaultdict(Counter)
    for entry in found:
        verdict, is_flagged = entry.work("evaluate").verdict, bool(flags[entry.item["id"]])
        if entry.translation:
            translators[entry.latest["translate"]["person"]] += Counter(
                {"done": 1, verdict: 1, "flagged": is_flagged}
            )
        if verdict:
            evaluators[entry.latest["evaluate"]["person"]] += Counter({"done": 1, verdict: 1})
    for role, people, columns in (
        ("Translator", translators, ("done", "good", "flagged")),
        ("Evaluator", evaluators, ("done", *VERDICTS)),
    ):
        rows = [(names[person], *(counts[c] for c in columns)) for person, counts in sorted(people.items())]
        yield Table(f"{role}s", (role, *map(str.title, columns)), rows)
