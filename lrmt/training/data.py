"""Reading a recipe's corpora, and keeping training, dev and test apart."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lrmt.config import Config
from lrmt.corpus.pairs import Pairs, Texts, describe_left_out
from lrmt.corpus.read import read_pairs, read_texts
from lrmt.corpus.splits import hold_out, overlap_key, remove_overlap
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.runs.records import direction_name
from lrmt.storage import fingerprint
from lrmt.training.language_files import location_for
from lrmt.training.leaks import sentences_outside
from lrmt.translators.evaluation import EvaluationSet

HELD_OUT_SHARE = 0.1
PARTS = ("train", "dev", "test", "lexicon")


class Corpus(Config):
    path: str
    columns: str | list[str] | dict[str, str] | None = None
    """In the order of the languages, or by language."""

    def columns_for(self, *languages: Language) -> str | list[str] | None:
        if not isinstance(self.columns, dict):
            return self.columns
        named = {resolve_language(language): column for language, column in self.columns.items()}
        if lacking := [language.name for language in languages if language not in named]:
            raise InputError(f"the columns of {self} name none for {lacking[0]}")
        return [named[language] for language in languages]

    def pairs(self, source: Language, target: Language, columns: str | list[str] | None = None) -> Pairs:
        location = location_for(self.path, source, target)
        return read_pairs(location, source, target, self.columns_for(source, target) or columns)

    def texts(self, language: Language) -> Texts:
        return read_texts(location_for(self.path, language), language, self.columns_for(language))

    def __str__(self) -> str:
        return ",".join(path.split("?")[0].rstrip("/").rpartition("/")[2] for path in self.path.split(","))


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

    def held_out_count(self, train: Pairs) -> int:
        return max(1, min(self.held_out_pairs, int(HELD_OUT_SHARE * len(train))))


LOCATIONS = {"source", "target", "train", "dev", "test", "columns", "lexicon", "monolingual"}
"""Settings that matter only through the data that they lead to."""


def joined(*parts: Pairs) -> Pairs:
    return Pairs(
        [text for part in parts for text in part.sources], [text for part in parts for text in part.targets]
    )


@dataclass
class TrainingData:
    """All that there is for two languages, seen in one direction."""

    source: Language
    target: Language
    train: Pairs = field(default_factory=joined)
    dev: Pairs = field(default_factory=joined)
    test: Pairs = field(default_factory=joined)
    lexicon: Pairs = field(default_factory=joined)
    monolingual: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    """In the source language, and in the target language."""
    back_translated: tuple[Pairs, Pairs] = field(default_factory=lambda: (joined(), joined()))
    """For this direction and for the opposite one. A machine wrote the sources of each."""
    notes: list[str] = field(default_factory=list)
    is_dev_held_out: bool = False
    is_dev_contested: bool = False
    """Dev chooses among several methods, so one that tuned its weights on dev would be flattered."""

    @property
    def name(self) -> str:
        return direction_name(self.source.code, self.target.code)

    @property
    def final_train(self) -> Pairs:
        """What the stored model learns from: pairs that were held out for tuning do not go to waste."""
        return joined(self.train, self.dev) if self.is_dev_held_out else self.train

    def reversed(self) -> "TrainingData":
        return replace(
            self,
            source=self.target,
            target=self.source,
            monolingual=(self.monolingual[1], self.monolingual[0]),
            back_translated=(self.back_translated[1], self.back_translated[0]),
            **{name: getattr(self, name).reversed() for name in PARTS},
        )

    @property
    def held_out_keys(self) -> set[str]:
        return {overlap_key(text) for held in (self.dev, self.test) for text in held.sources + held.targets}

    def unseen_monolingual(self, notes: list[str], keeps_lines: bool) -> tuple[list[str], list[str]]:
        """Without the dev and test sentences that stand inside a longer line."""
        taken = self.held_out_keys
        source, target = (sentences_outside(Texts(texts), taken, keeps_lines) for texts in self.monolingual)
        note_left_out(notes, "Monolingual text", source.left_out + target.left_out)
        return source.texts, target.texts

    def evaluation_set(self, split: Literal["dev", "test"]) -> EvaluationSet:
        pairs = getattr(self, split)
        return EvaluationSet(self.source, self.target, split, pairs.sources, pairs.targets)

    def describe(self) -> dict[str, Any]:
        """Sizes and fingerprints, for run.json."""
        described: dict[str, Any] = {"source": self.source.code, "target": self.target.code}
        for name in PARTS:
            pairs = getattr(self, name)
            described[name] = {"pairs": len(pairs), "fingerprint": fingerprint(pairs.sources, pairs.targets)}
        sizes = [len(texts) for texts in self.monolingual]
        return described | {"monolingual": {"texts": sizes, "fingerprint": fingerprint(self.monolingual)}}


@dataclass
class Bitexts:
    """The language pairs of a run. One with no test pairs is learned but not scored."""

    pairs: list[TrainingData]
    notes: list[str] = field(default_factory=list)

    @property
    def directions(self) -> list[TrainingData]:
        return [direction for pair in self.pairs for direction in (pair, pair.reversed())]

    def learned(self) -> Iterator[str]:
        for pair in self.pairs:
            for pairs in (pair.final_train, pair.lexicon):
                yield from pairs.sources + pairs.targets

    def describe(self) -> dict[str, Any]:
        if len(self.pairs) == 1:
            return self.pairs[0].describe()
        return {pair.name: pair.describe() for pair in self.pairs}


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
    count, held = recipe.held_out_count(train), {"test": test, "dev": dev}
    for name, given in held.items():
        if not given and train:
            train, held[name] = hold_out(Pairs(train.sources, train.targets), count, recipe.seed)
            data.notes.append(f"With no --{name}, {count:,} of the training pairs were held out for {name}.")
            note_left_out(data.notes, "Training", train.left_out)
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
    parts = [corpus.pairs(data.source, data.target, columns) for corpus in corpora]
    for corpus, pairs in zip(corpora, parts, strict=True):
        note_left_out(data.notes, str(corpus), pairs.left_out)
    return joined(*parts)


def _without(data: TrainingData, pairs: Pairs, what: str, where: str, *held: Pairs) -> Pairs:
    kept, removed = remove_overlap(pairs, *held)
    if removed:
        data.notes.append(f"Removed {removed:,} of the {what} for sharing a sentence with {where}.")
    return kept


def _read_monolingual(data: TrainingData, language: Language, corpora: list[Corpus]) -> None:
    if language not in (data.source, data.target):
        raise InputError(f"monolingual text is for {data.source} or {data.target}, not {language}")
    taken = data.held_out_keys
    for corpus in corpora:
        read = corpus.texts(language)
        kept = [text for text in read.texts if overlap_key(text) not in taken]
        note_left_out(
            data.notes, str(corpus), read.left_out + Counter({"in dev or test": len(read) - len(kept)})
        )
        data.monolingual[language == data.target].extend(kept)


def note_left_out(notes: list[str], where: str, left_out: Counter[str]) -> None:
    if described := describe_left_out(left_out):
        notes.append(f"{where}: {described}.")
