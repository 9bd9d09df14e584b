"""The dev and test sentences of each direction, held out where the recipe names none."""

from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal

from lrmt.corpus.pairs import Pairs, describe_left_out
from lrmt.corpus.read import read_pairs, stream
from lrmt.corpus.splits import hold_out, remove_overlap
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.storage import Folder
from lrmt.sweep.config import SweepConfig, corpus_for
from lrmt.translators.evaluation import EvaluationSet
from lrmt.translators.seen import Seen

HELD_OUT_TEST = 1000
HOLD_OUT_FROM_FIRST = 100_000
HELD_OUT_SHARE = 5  # at most one pair in this many


@dataclass
class EvaluationSets:
    by_language: dict[Language, list[EvaluationSet]] = field(default_factory=dict)
    """Dev sets first, so that a rung's dev score is known early."""
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> "chain[EvaluationSet]":
        return chain(*self.by_language.values())

    def texts(self) -> list[str]:
        return list({text for data in self for text in (*data.sources, *data.references)})


def read_evaluation_sets(config: SweepConfig) -> EvaluationSets:
    sets = EvaluationSets()
    for language in map(resolve_language, config.languages):
        splits = {
            partner: _split(config, partner, language, sets.notes) for partner in config.partners_of(language)
        }
        sets.by_language[language] = []
        for split in ("dev", "test"):
            for source, target in config.pairs(language):
                pairs = splits[source][split] if target == language else splits[target][split].reversed()
                sets.by_language[language].append(
                    EvaluationSet(source, target, split, pairs.sources, pairs.targets)
                )
    return sets


def _split(
    config: SweepConfig, partner: Language, language: Language, notes: list[str]
) -> dict[Literal["dev", "test"], Pairs]:
    name = f"{partner.name}–{language.name}"

    def read(split: str) -> Pairs | None:
        if (corpus := getattr(config, split)) is None:
            return None
        path = corpus_for(corpus, language, partner)
        if split in config.language_first:
            pairs = read_pairs(path, language, partner, config.columns).reversed()
        else:
            pairs = read_pairs(path, partner, language, config.columns)
        if left_out := describe_left_out(pairs.left_out):
            notes.append(f"{corpus}, {name}: {left_out}.")
        return pairs

    def take(pairs: Pairs, most: int, split: str, origin: str) -> tuple[Pairs, Pairs]:
        if len(pairs) < 2:
            raise InputError(
                f"{origin} has too few {name} pairs to hold a {split} set out of; give --{split}"
            )
        rest, held = hold_out(pairs, min(most, max(1, len(pairs) // HELD_OUT_SHARE)))
        notes.append(f"{name}: {len(held):,} {split} pairs were held out of {origin}.")
        return rest, held

    test, dev = read("test"), read("dev")
    if dev and test and (apart := remove_overlap(dev, test))[1]:  # or the winner would be chosen on test
        notes.append(f"{name}: {apart[1]:,} dev pairs are in the test set too, and were removed from dev.")
        dev = apart[0] or None
    seen = Seen(Folder.at(hint.draft_for(language)) for hint in config.hints if hint.draft)
    train = None if test and dev else _training_pairs(config, partner, language, seen)
    if test is None:
        if train is None:
            raise InputError(
                f"no test set for {name}, and no parallel corpus to hold one out of; give --test"
            )
        train = remove_overlap(train, dev)[0] if dev else train
        train, test = take(train, config.test_sentences or HELD_OUT_TEST, "test", "the training pairs")
    if dev is None and train and len(unseen := remove_overlap(train, test)[0]) >= HELD_OUT_SHARE:
        dev = take(unseen, config.dev_sentences, "dev", "the training pairs")[1]
    elif dev is None:
        test, dev = take(test, config.dev_sentences, "dev", "the test set")
    test = test.take(range(min(len(test), config.test_sentences or len(test))))
    dev = dev.take(range(min(len(dev), config.dev_sentences)))
    if leaks := sum(sum(map(seen.has_pair, pairs.sources, pairs.targets)) for pairs in (dev, test)):
        raise InputError(
            f"the drafting run was trained on {leaks:,} of the {name} dev and test pairs; "
            "train it with this sweep's --dev and --test"
        )
    return {"dev": dev, "test": test}


def _training_pairs(config: SweepConfig, partner: Language, language: Language, seen: Seen) -> Pairs | None:
    """Those that a drafting translator has not learned."""
    for corpus, served in config.corpus_languages():
        if served == language and config.sides(corpus, language) == (partner, language):
            batches = stream(
                corpus_for(corpus.path, language, partner), "parallel", (partner, language), corpus.columns
            )
            rows = list(
                islice(chain.from_iterable(batch.to_pylist() for batch in batches), HOLD_OUT_FROM_FIRST)
            )
            rows = [row for row in rows if not seen.has_pair(**row)]
            return Pairs([row["source"] for row in rows], [row["target"] for row in rows])
    return None
