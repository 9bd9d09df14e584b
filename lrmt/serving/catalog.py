"""Which translator serves each direction, and what may be said of its score."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from lrmt.config import validate
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.metrics.overlap import corpus_scores, sentence_statistics, tokenizer_for
from lrmt.runs.folder import BEST, Run
from lrmt.runs.records import direction_name
from lrmt.storage import Folder
from lrmt.translators.spec import Spec, parse_spec

MIN_SHARED = 50  # dev sentences on which two runs can be compared, unless they have the very same ones
MAX_SAMPLES = 1000
SAMPLED = (
    "Its run scored it with sampling and it is served greedily, so it has no score; "
    "run it with decoding.temperature=0 to get one."
)
LEFT_TO_API = "Its API chooses the temperature, so the same text may get different translations."

Hypotheses = dict[tuple[str, str], str]
"""By source and reference."""


class _Scores(BaseModel, extra="allow"):
    cells: list[str]


class _Winner(BaseModel):
    source: str
    target: str
    spec: dict[str, Any]
    description: str
    dev: _Scores | None = None
    test: _Scores | None = None


class _Best(BaseModel):
    directions: dict[str, _Winner]


@dataclass(frozen=True)
class Offer:
    """A run's winner in one direction, as it is served."""

    source: Language
    target: Language
    spec: Spec
    folder: Folder
    run: str
    description: str
    test_scores: dict[str, Any] | None
    notes: tuple[str, ...]
    dev: Hypotheses = field(repr=False)
    """What the served decoding wrote on dev; nothing if that was not what the run scored."""
    samples: list[tuple[str, str]] = field(repr=False)
    """Pairs of the dev and test sets, with the run's own translation where there is no reference."""

    @property
    def direction(self) -> str:
        return direction_name(self.source.code, self.target.code)

    def summary(self) -> str:
        chrf = (self.test_scores or {}).get("chrf++")
        score = f", test chrF++ {chrf:.1f}" if isinstance(chrf, float) else ""
        return " ".join([f"{self.direction}: {self.description} from {self.run}{score}.", *self.notes])


def read_catalog(runs: Sequence[str]) -> list[Offer]:
    """One offer for each direction that any of the runs has."""
    chosen: dict[str, Offer] = {}
    for run in {str(run.folder): run for run in map(Run.open, runs)}.values():
        for offer in _offers(run):
            rival = chosen.get(offer.direction)
            chosen[offer.direction] = _better(rival, offer) if rival else offer
    return list(chosen.values())


def nested_specs(settings: Any) -> Iterator[dict[str, Any]]:
    """Every spec in a spec's JSON: itself, its members and its drafters."""
    if isinstance(settings, dict) and "kind" in settings:
        yield settings
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from nested_specs(value)


def _offers(run: Run) -> Iterator[Offer]:
    best = run.folder.read_json(BEST) if run.folder.exists(BEST) else {"directions": {}}
    winners = validate(_Best, best, f"{run.folder}/{BEST}").directions
    if not winners:
        raise InputError(f"{run.folder} has no winner yet; finish the run first")
    parts = run.parts()
    for winner in winners.values():
        settings, note = _greedy(winner.spec)
        spec, folder = parse_spec(settings).located(run.folder)
        dev, test = (
            _hypotheses(run, parts.get(scores.cells[0], [])) if scores and scores.cells else {}
            for scores in (winner.dev, winner.test)
        )
        is_scored, rows = note != SAMPLED, chain(dev.items(), test.items())
        yield Offer(
            *(resolve_language(winner.source), resolve_language(winner.target), spec, folder),
            run=PurePosixPath(run.folder.root).name,
            description=winner.description,
            test_scores=winner.test.model_extra if winner.test and is_scored else None,
            notes=(note,) if note else (),
            dev=dev if is_scored else {},
            samples=[(source, reference or text) for (source, reference), text in islice(rows, MAX_SAMPLES)],
        )


def _greedy(settings: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The spec without sampling, and what a user must know of that."""
    settings, note = deepcopy(settings), None
    parse_spec(settings)  # so that a wrong one is an InputError
    for part in nested_specs(settings):
        decoding, model = part.get("decoding"), part.get("model")
        temperature = decoding.get("temperature", 0) if isinstance(decoding, dict) else 0
        if temperature:
            part["decoding"]["temperature"], note = 0.0, SAMPLED
        elif temperature is None and isinstance(model, dict) and model.get("engine") == "openai":
            note = note or LEFT_TO_API
    return settings, note


def _hypotheses(run: Run, parts: Sequence[str]) -> Hypotheses:
    rows = run.rows(parts).select(["source", "reference", "hypothesis"]).to_pydict()
    return {(source, reference): text for source, reference, text in zip(*rows.values(), strict=True)}


def _better(first: Offer, second: Offer) -> Offer:
    """Scores on different sentences say nothing of each other, and test scores never choose."""
    shared = [pair for pair in first.dev if pair[1] and pair in second.dev]
    if not shared or len(shared) < min(MIN_SHARED, max(len(first.dev), len(second.dev))):
        why = "it is named first, and the two have too few dev sentences in common, as served, to compare"
        return replace(first, notes=(*first.notes, f"Chosen over {second.run}: {why}."))

    def chrf(offer: Offer) -> float:
        hypotheses, references = [offer.dev[pair] for pair in shared], [pair[1] for pair in shared]
        return corpus_scores(sentence_statistics(hypotheses, references, tokenizer_for(offer.target)))[0]

    (high, winner), (low, loser) = sorted(((chrf(one), one) for one in (first, second)), key=lambda x: -x[0])
    why = f"chrF++ {high:.1f} against {low:.1f} on their {len(shared):,} common dev sentences"
    return replace(winner, notes=(*winner.notes, f"Chosen over {loser.run}: {why}."))
