"""A sweep's recipe."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lrmt.config import Config, read_recipe, validate
from lrmt.corpus.read import anchor
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, resolve_language
from lrmt.prompts.prompter import Decoding
from lrmt.prompts.templates import CorpusKind, Templates
from lrmt.sweep.axes import NO_RETRIEVAL, Hint, Retrieval, Several, as_list
from lrmt.sweep.data_options import DataOptions
from lrmt.translators.model import Model

Recipe = str | Path | Mapping[str, Any]
Order = Literal["first", "random"]
MAX_BUDGET = 1 << 24


def corpus_for(path: str, language: Language, partner: Language | None = None) -> str:
    if partner:
        path = path.replace("{partner}", partner.code)
    return anchor(path.replace("{language}", language.code), ".")


class Corpus(Config):
    label: str
    kind: CorpusKind = "parallel"
    path: str
    """A CORPUS, in which `{language}` stands for each language's code, and `{partner}` for `reference`'s."""
    reference: str | None = None
    """The other language of a parallel corpus. Default: the first partner."""
    columns: str | None = None
    languages: Several[str] | None = None
    """The languages that it serves. Default: all."""


class EarlyStopping(Config):
    patience: int = Field(3, ge=1)
    """Rungs in a row without a gain in any direction."""
    min_gain: float = Field(0.2, ge=0)
    """In chrF++ on dev data."""


class Cluster(Config):
    """What is not set is read from the Ray cluster and its autoscaler."""

    device: Literal["auto", "gpu", "cpu", "rehearsal"] = "auto"
    """`rehearsal` reserves GPUs as `gpu` does, and computes on the CPU."""
    gpus: int | None = Field(None, ge=1)
    """The most to hold at once."""
    gpus_per_node: int | None = Field(None, ge=1)
    gpu_memory_gib: float | None = Field(None, gt=0)
    replicas: int | None = Field(None, ge=1)
    """Without GPUs, the most at once. Default: one a node."""
    cpus_per_replica: int | None = Field(None, ge=1)
    memory_gib: float | None = Field(None, gt=0)
    """Without GPUs, what one replica can have."""


class GridConfig(Config):
    """What every sweep tells its grid and its replicas."""

    models: Several[Model]
    budgets: Several[Annotated[int, Field(ge=0, le=MAX_BUDGET)]] = Field(
        default=[0, *(1 << n for n in range(7, 21))]
    )
    orders: Several[Order] = Field(default=["first"])
    decoding: Decoding = Decoding()
    templates: Templates = Templates()
    early_stopping: EarlyStopping | None = None
    cluster: Cluster = Cluster()

    def draws(self, split: str, repeats: range) -> dict[int, int]:
        """The repeats that a split is translated in, each with the number of its random draws.

        Dev is translated once, and greedy repeats all draw alike, so they are one cell.
        """
        is_sampled = self.decoding.temperature != 0
        return {repeat: repeat if is_sampled else 0 for repeat in repeats[: 1 if split == "dev" else None]}


class SweepConfig(GridConfig):
    languages: Several[str]
    partners: Several[str] = Field(default=["eng"])
    """The languages that each of `languages` is translated to and from."""
    directions: Literal["both", "into", "from"] = "both"
    corpora: list[Corpus] = Field(min_length=1)
    test: str | None = None
    dev: str | None = None
    columns: str | None = None
    language_first: list[Literal["dev", "test"]] = Field(default_factory=list)
    """Sets whose first column is the language's, not the partner's, where nothing names them."""
    test_sentences: int | None = Field(None, ge=1)
    dev_sentences: int = Field(200, ge=1)
    repeats: int = Field(1, ge=1, le=100)
    hints: Several[Hint] = Field(default=[Hint(label="none")])
    retrieval: Several[Retrieval] = Field(default=NO_RETRIEVAL, exclude_if=NO_RETRIEVAL.__eq__)
    comet: bool = False

    @model_validator(mode="before")
    @classmethod
    def _early_stopping_as_a_switch(cls, data: Any) -> Any:
        switch = str(data.get("early_stopping")).lower() if isinstance(data, dict) else None
        return (
            data | {"early_stopping": {} if switch == "true" else None}
            if switch in ("true", "false")
            else data
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        names: dict[str, list[Any]] = {
            "models": [model.name for model in self.models],
            "languages": list(map(resolve_language, self.languages)),
            "partners": list(map(resolve_language, self.partners)),
            "hints": [hint.label for hint in self.hints],
            "retrieval": [entry.label_at(k) for entry in self.retrieval for k in entry.k if k],
            "orders": self.orders,
            "corpora": [(corpus.label, language.code) for corpus, language in self.corpus_languages()],
        }
        for key, values in names.items():
            if len(set(values)) < len(values):
                raise ValueError(f"{key} names one twice")
        for language in map(resolve_language, self.languages):
            if not self.pairs(language):
                raise ValueError(f"{language.name} needs a partner other than itself")
            if language not in [served for _, served in self.corpus_languages()]:
                raise ValueError(f"no corpus serves {language.name}")
        for entry in (entry for entry in self.retrieval if max(entry.k)):
            labels = {corpus.label for corpus in self.corpora}
            if entry.corpus and entry.corpus not in labels:
                raise ValueError(
                    f"retrieval: no corpus is labelled '{entry.corpus}'; {suggest(entry.corpus, labels)}"
                )
            languages = map(resolve_language, self.languages)
            if not any(
                self.pool_of(entry, other, one) for one in languages for other in self.partners_of(one)
            ):
                raise ValueError("retrieval needs a parallel corpus in the two languages that are translated")
        return self

    def pool_of(self, entry: Retrieval, partner: Language, language: Language) -> Corpus | None:
        """The corpus that `entry` retrieves from, for both directions between two languages."""
        for corpus, served in self.corpus_languages():
            is_named = entry.corpus in (None, corpus.label)
            if is_named and served == language and self.sides(corpus, language) == (partner, language):
                return corpus
        return None

    def retrieval_points(self, partner: Language, language: Language) -> list[tuple[Retrieval | None, int]]:
        """Each entry and k that two languages are tried with. Without a pool they go without retrieval."""
        points: list[tuple[Retrieval | None, int]] = [
            (entry, k)
            for entry in self.retrieval
            if self.pool_of(entry, partner, language)
            for k in entry.k
            if k
        ]
        return [(None, 0), *points] if not points or any(0 in one.k for one in self.retrieval) else points

    def partners_of(self, language: Language) -> list[Language]:
        return [partner for partner in map(resolve_language, self.partners) if partner != language]

    def pairs(self, language: Language) -> list[tuple[Language, Language]]:
        """The directions of one language, as (source, target)."""
        into = [(partner, language) for partner in self.partners_of(language)]
        out_of = [(language, partner) for partner, _ in into]
        return {"into": into, "from": out_of, "both": into + out_of}[self.directions]

    def corpus_languages(self) -> list[tuple[Corpus, Language]]:
        return [
            (corpus, language)
            for corpus in self.corpora
            for language in map(resolve_language, self.languages)
            if corpus.languages is None or language in map(resolve_language, corpus.languages)
        ]

    def sides(self, corpus: Corpus, language: Language) -> tuple[Language, ...]:
        """The languages of a corpus's columns, as its examples show them."""
        if corpus.kind != "parallel":
            return (language,)
        return resolve_language(corpus.reference or self.partners_of(language)[0]), language

    def path_of(self, corpus: Corpus, language: Language) -> str:
        *partner, _ = self.sides(corpus, language)
        return corpus_for(corpus.path, language, *partner)

    def arrangements(self) -> list[tuple[Order, range]]:
        """Each ladder's order and repeats: first-k repeats share a ladder, and a random-k repeat is one."""
        alone = [range(repeat, repeat + 1) for repeat in range(self.repeats)]
        return [
            (order, repeats)
            for order in self.orders
            for repeats in ([range(self.repeats)] if order == "first" else alone)
        ]


def is_tone(recipe: Recipe) -> bool:
    return "sweep" in read_recipe(recipe)


def load_config(recipe: Recipe, overrides: Iterable[str] = (), **options: Any) -> SweepConfig:
    """The recipe, then the fields of `DataOptions`, then the overrides."""
    data = DataOptions(**options)
    train, test, source, target, columns = data.train, data.test, data.source, data.target, data.columns
    settings = read_recipe(recipe)
    if "method" in settings:
        raise InputError(f"{recipe} is a recipe for `lrmt train`")
    if "sweep" in settings:
        raise InputError(f"{recipe} is a tone sweep; `lrmt sweep {recipe} --plan` gives its size")
    given = {key: str(value) for key, value in (("dev", data.dev), ("test", test)) if value}
    if source and target:
        # The recipe's own corpora stay with their language, on whichever side it is.
        known = {resolve_language(str(code)) for code in as_list(settings.get("languages", []))}
        is_from = not train and resolve_language(source) in known
        language, partner = (source, target) if is_from else (target, source)
        settings |= {
            "languages": [language],
            "partners": [partner],
            "directions": "from" if is_from else "into",
        }
        settings |= {"language_first": list(given)} if is_from else {}
    # The recipe's dev and test sets belong with its corpora.
    if train:
        settings |= {"corpora": [{"label": "train", "path": str(train), "columns": columns}], "test": None}
    if train or test:
        settings["dev"] = None
    settings |= given | ({"columns": columns} if columns else {})
    return validate(SweepConfig, overridden(settings, overrides))


def overridden(settings: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    for override in overrides:
        settings = read_recipe(_spelled_out(settings, override), [override])
    return settings


def _spelled_out(settings: dict[str, Any], override: str) -> dict[str, Any]:
    """With the short form written in full where `override` sets a key inside it."""
    if override.startswith("models."):
        models = as_list(settings.get("models", []))
        return settings | {"models": [{"name": one} if isinstance(one, str) else one for one in models]}
    key, dot, _ = override.partition("=")[0].partition(".")
    if dot and key in ("early_stopping", "copro", "toxicity") and not isinstance(settings.get(key), dict):
        return settings | {key: {}}
    if dot and key in ("retrieval", "embedder") and isinstance(settings.get(key), str):
        return settings | {key: {"by" if key == "retrieval" else "name": settings[key]}}
    return settings
