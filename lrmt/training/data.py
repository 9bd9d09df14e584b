"""Reading a recipe's corpora, and keeping training, dev and test apart."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lrmt.config import Config
from lrmt.corpus.pairs import Pairs, describe_left_out
from lrmt.corpus.read import read_pairs, read_texts
from lrmt.corpus.splits import hold_out, overlap_key, remove_overlap
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.storage import fingerprint
from lrmt.translators.evaluation import EvaluationSet

HELD_OUT_SHARE = 0.1


class Corpus(Config):
    path: str
    columns: str | list[str] | None = None


def _as_corpora(value: Any) -> Any:
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return [{"path": os.fspath(one)} if isinstance(one, str | os.PathLike) else one for one in listed]


Corpora = Annotated[list[Corpus], BeforeValidator(_as_corpora)]


class DataRecipe(Config):
    source: str | None = None
    target: str | None = None
    train: Corpora = Field(default_factory=list)
    dev: Corpora = Field(default_factory=list)
    test: Corpora = Field(default_factory=list)
    columns: str | list[str] | None = None
    """Of train, dev and test, where a corpus does not give its own."""
    lexicon: Corpora = Field(default_factory=list)
    monolingual: Annotated[dict[str, Corpora], BeforeValidator(lambda value: value or {})] = Field(
        default_factory=dict
    )
    """By language."""
    held_out_pairs: int = Field(1000, ge=1)
    """The most that are taken from training for a dev or a test set that was not given."""
    seed: int = 0


LOCATIONS = {"source", "target", "train", "dev", "test", "columns", "lexicon", "monolingual"}
"""Settings that matter only through the data that they lead to."""


@dataclass
class TrainingData:
    source: Language
    target: Language
    train: Pairs = field(init=False)
    dev: Pairs = field(init=False)
    test: Pairs = field(init=False)
    lexicon: Pairs = field(init=False)
    monolingual: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    """In the source language, and in the target language."""
    notes: list[str] = field(default_factory=list)
    is_dev_held_out: bool = False

    @property
    def final_train(self) -> Pairs:
        """What the stored model learns from: pairs that were held out for tuning do not go to waste."""
        if not self.is_dev_held_out:
            return self.train
        return Pairs(self.train.sources + self.dev.sources, self.train.targets + self.dev.targets)

    def evaluation_set(self, split: Literal["dev", "test"], is_reversed: bool) -> EvaluationSet:
        source, target = (self.target, self.source) if is_reversed else (self.source, self.target)
        pairs = getattr(self, split).reversed() if is_reversed else getattr(self, split)
        return EvaluationSet(source, target, split, pairs.sources, pairs.targets)

    def describe(self) -> dict[str, Any]:
        """Sizes and fingerprints, for run.json."""
        described: dict[str, Any] = {"source": self.source.code, "target": self.target.code}
        for name in ("train", "dev", "test", "lexicon"):
            pairs = getattr(self, name)
            described[name] = {"pairs": len(pairs), "fingerprint": fingerprint(pairs.sources, pairs.targets)}
        sizes = [len(texts) for texts in self.monolingual]
        return described | {"monolingual": {"texts": sizes, "fingerprint": fingerprint(self.monolingual)}}


def read_data(recipe: DataRecipe) -> TrainingData:
    if not (recipe.train and recipe.source and recipe.target):
        missing = [f"--{name}" for name in ("train", "source", "target") if not getattr(recipe, name)]
        raise InputError(f"training needs {', '.join(missing)}")
    data = TrainingData(resolve_language(recipe.source), resolve_language(recipe.target))
    if data.source == data.target:
        raise InputError(f"--source and --target are both {data.source.name}")
    train, dev, test = (
        _read(data, corpora, recipe.columns) for corpora in (recipe.train, recipe.dev, recipe.test)
    )
    dev = _without(data, dev, "dev pairs", "test", test)
    if recipe.dev and not dev:
        raise InputError("every dev pair is in the test set too; leave out --dev to hold one out of training")
    train = _without(data, train, "training pairs", "dev or test", dev, test)
    count, held = (
        max(1, min(recipe.held_out_pairs, int(HELD_OUT_SHARE * len(train)))),
        {"test": test, "dev": dev},
    )
    for name, given in held.items():
        if not given and train:
            train, held[name] = hold_out(Pairs(train.sources, train.targets), count, recipe.seed)
            data.notes.append(f"With no --{name}, {count:,} of the training pairs were held out for {name}.")
            _note_left_out(data, "Training", train.left_out)
    if not train:
        raise InputError("no training pair is left once the dev and test sentences are set aside")
    data.train, data.dev, data.test = train, held["dev"], held["test"]
    data.is_dev_held_out = not dev
    lexicon = _read(data, recipe.lexicon, None)
    data.lexicon = _without(data, lexicon, "lexicon entries", "dev or test", data.dev, data.test)
    for language, corpora in recipe.monolingual.items():
        _read_monolingual(data, resolve_language(language), corpora)
    return data


def _read(data: TrainingData, corpora: list[Corpus], columns: str | list[str] | None) -> Pairs:
    joined = Pairs([], [])
    for corpus in corpora:
        pairs = read_pairs(corpus.path, data.source, data.target, corpus.columns or columns)
        _note_left_out(data, _shown(corpus), pairs.left_out)
        joined.sources += pairs.sources
        joined.targets += pairs.targets
    return joined


def _without(data: TrainingData, pairs: Pairs, what: str, where: str, *held: Pairs) -> Pairs:
    kept, removed = remove_overlap(pairs, *held)
    if removed:
        data.notes.append(f"Removed {removed:,} of the {what} for sharing a sentence with {where}.")
    return kept


def _read_monolingual(data: TrainingData, language: Language, corpora: list[Corpus]) -> None:
    if language not in (data.source, data.target):
        raise InputError(f"monolingual text is for {data.source} or {data.target}, not {language}")
    taken = {overlap_key(text) for held in (data.dev, data.test) for text in (*held.sources, *held.targets)}
    for corpus in corpora:
        read = read_texts(corpus.path, language, corpus.columns)
        kept = [text for text in read.texts if overlap_key(text) not in taken]
        _note_left_out(
            data, _shown(corpus), read.left_out + Counter({"in dev or test": len(read) - len(kept)})
        )
        data.monolingual[language == data.target].extend(kept)


def _note_left_out(data: TrainingData, where: str, left_out: Counter[str]) -> None:
    if described := describe_left_out(left_out):
        data.notes.append(f"{where}: {described}.")


def _shown(corpus: Corpus) -> str:
    return ",".join(path.split("?")[0].rpartition("/")[2] for path in corpus.path.split(","))
