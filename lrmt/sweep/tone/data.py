"""The pool of each target language, and the sentences that a tone sweep translates."""

import random
from dataclasses import dataclass
from typing import Literal

from lrmt.corpus.catalog import parse_name
from lrmt.corpus.files import files_of
from lrmt.corpus.pairs import Pairs, describe_left_out
from lrmt.corpus.read import read_pairs, read_texts
from lrmt.corpus.reading import is_plain_text
from lrmt.corpus.splits import overlap_key
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.sweep.config import corpus_for
from lrmt.sweep.evaluation_sets import HELD_OUT_SHARE
from lrmt.sweep.tone.config import ToneConfig
from lrmt.translators.evaluation import EvaluationSet

Split = Literal["dev", "test"]


@dataclass(frozen=True)
class Direction:
    source: Language
    target: Language
    pool: Pairs
    sets: list[EvaluationSet]
    """Dev, and test if there is one. Their references are empty."""
    practice: list[str]
    """What COPRO tries its instructions on: in neither set."""


def read_directions(config: ToneConfig, notes: list[str]) -> list[Direction]:
    source = resolve_language(config.source)
    dev, test = (_sentences(config, path, source, notes) for path in (config.dev, config.test))
    return [
        _direction(config, source, target, dev, test, notes)
        for target in map(resolve_language, config.targets)
    ]


def _sentences(config: ToneConfig, corpus: str | None, source: Language, notes: list[str]) -> list[str]:
    if not corpus:
        return []
    path, column = corpus_for(corpus, source), config.column
    if config.columns and not column and not parse_name(path) and not is_plain_text(files_of(path)[0]):
        column = config.columns.partition(",")[0]
    texts = read_texts(path, source, column and [column])
    if left_out := describe_left_out(texts.left_out):
        notes.append(f"{corpus}: {left_out}.")
    return texts.texts


def _direction(
    config: ToneConfig, source: Language, target: Language, dev: list[str], test: list[str], notes: list[str]
) -> Direction:
    name, pool = f"{source.name}–{target.name}", Pairs([], [])
    if config.pool:
        pool = read_pairs(corpus_for(config.pool, target), source, target, config.columns)
        if left_out := describe_left_out(pool.left_out):
            notes.append(f"{config.pool}, {name}: {left_out}.")
        if max(config.k) and len(_others(pool.sources, [])) < 2:
            raise InputError(
                f"{config.pool} has one {name} sentence, which may not retrieve itself; add more"
            )
    if shared := len(dev) - len(apart := _others(dev, test, keeps_repeats=True)):
        dev = apart
        notes.append(f"{name}: {shared:,} dev sentences are in the test set too, and were left out of dev.")
    spare = _shuffled(_others(pool.sources, [*dev, *test]))
    if not dev and spare:
        dev, spare = spare[: config.dev_sentences], spare[config.dev_sentences :]
        notes.append(f"{name}: the dev sentences are {len(dev):,} of the pool's own.")
    elif not dev:
        distinct = _shuffled(_others(test, []))
        if len(distinct) < 2:
            raise InputError(f"{config.test} has too few sentences to hold a dev set out of; give --dev")
        dev = distinct[: min(config.dev_sentences, max(1, len(distinct) // HELD_OUT_SHARE))]
        test = _others(test, dev, keeps_repeats=True)
        notes.append(f"{name}: {len(dev):,} dev sentences were held out of the test set.")
    spare += _others(dev[config.dev_sentences :], [*dev[: config.dev_sentences], *test])
    dev, test = dev[: config.dev_sentences], test[: config.test_sentences]
    practice = spare[: config.copro.sentences] if config.copro else []
    if config.copro and len(practice) < (half := min(config.copro.sentences, len(dev) // 2)):
        practice += _others(dev, [*test, *practice])[: half - len(practice)]
        dev = _others(dev, practice, keeps_repeats=True)
        notes.append(f"{name}: COPRO took dev sentences to practise on, which leaves {len(dev):,}.")
    if config.copro and not (practice and dev):
        raise InputError(f"{name}: COPRO needs sentences that are neither dev nor test ones; give more")
    splits: dict[Split, list[str]] = {"dev": dev, "test": test}
    sets = [
        EvaluationSet(source, target, split, one, [""] * len(one)) for split, one in splits.items() if one
    ]
    return Direction(source, target, pool, sets, practice)


def _others(texts: list[str], taken: list[str], keeps_repeats: bool = False) -> list[str]:
    keys, kept = set(map(overlap_key, taken)), []
    for text in texts:
        if (key := overlap_key(text)) not in keys:
            kept.append(text)
            keys.update([] if keeps_repeats else [key])
    return kept


def _shuffled(texts: list[str]) -> list[str]:
    return random.Random(0).sample(texts, len(texts))
