"""What `lrmt auto` can be told."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from lrmt.config import read_recipe, validate
from lrmt.corpus.files import files_of
from lrmt.errors import InputError, suggest
from lrmt.sweep.config import Several, SweepConfig
from lrmt.training.data import DataRecipe
from lrmt.training.recipe import parse_recipe
from lrmt.translators.model import Model

TRAINED = {
    "phrase": "phrase",
    "ibm1": "ibm1",
    "scratch": "bilingual",
    "back-translation": "bilingual",
    "nllb": "nllb",
}
"""The packaged recipe behind each method that trains."""
NETWORKS = ("scratch", "back-translation", "nllb")
PROMPTED = ("retrieval", "many-shot", "retrieval-hints", "many-shot-hints")
DRAFTED = ("back-translation", "retrieval-hints", "many-shot-hints")
"""These take translations from the blind phrase-based system."""
MBR, CURVE = "mbr", "learning-curve"
RANKED = (*TRAINED, *PROMPTED, MBR)
"""From the cheapest to use to the dearest. `ibm1` is a baseline, so it too must beat `phrase`."""
METHODS = (*RANKED, CURVE)
SHARED = {*DataRecipe.model_fields, "method", "models", "languages", "partners", "directions", "corpora"}
SHARED |= {"dev_sentences", "test_sentences", "hints"}
"""Keys that no method may have its own value of."""
MAX_MINUTES = 60 * 24 * 30
Settings = dict[str, Any]


class AutoConfig(DataRecipe):
    minutes: float = Field(30, gt=0, le=MAX_MINUTES, exclude=True)
    """Of wall-clock time, for the whole command."""
    methods: Several[str] = Field(default=list(METHODS))
    model: Model | None = None
    """The chat model. Without it, one is chosen for the hardware."""

    # Keys of the methods' own recipes.
    phrase: Settings = Field(default_factory=dict)
    ibm1: Settings = Field(default_factory=dict)
    scratch: Settings = Field(default_factory=dict)
    back_translation: Settings = Field(default_factory=dict)
    nllb: Settings = Field(default_factory=dict)
    retrieval: Settings = Field(default_factory=dict)
    many_shot: Settings = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for method in self.methods:
            if method not in METHODS:
                raise ValueError(f"methods: there is no '{method}'; {suggest(method, METHODS)}")
        if not set(self.methods) - {MBR, CURVE}:
            raise ValueError("methods: name one that translates")
        for method in (*TRAINED, *PROMPTED):
            if shared := sorted(SHARED & self.own(method).keys()):
                raise ValueError(
                    f"{method} cannot have its own '{shared[0]}', since all methods are compared"
                )
        return self

    def own(self, method: str) -> Settings:
        """The keys that the user gave for a method. Back-translation trains the network of `scratch`."""
        settings = getattr(self, method.removesuffix("-hints").replace("-", "_"))
        return self.scratch | settings if method == "back-translation" else settings

    def identity(self, method: str) -> list[Any]:
        """What the user chose that bears on a method's result, that of the system it builds on included."""
        is_seeded, is_drafted = method in (*NETWORKS, "phrase"), method in DRAFTED
        return [self.own(method), self.seed if is_seeded else None, is_drafted and self.identity("phrase")]

    def training_recipe(self, method: str) -> Settings:
        return read_recipe(TRAINED[method]) | self.own(method)

    def data_settings(self) -> Settings:
        return self.model_dump(mode="json", include=set(DataRecipe.model_fields))


def load_config(given: Mapping[str, Any], overrides: Iterable[str]) -> AutoConfig:
    """Wrong input must not wait for the method that it belongs to."""
    settings = {key: value for key, value in given.items() if value is not None}
    for override in overrides:
        if override.startswith("model.") and isinstance(settings.get("model"), str):
            settings["model"] = {"name": settings["model"]}
        settings = read_recipe(settings, [override])
    config = validate(AutoConfig, settings, "auto")
    if not (config.source and config.target):
        raise InputError("auto needs --source and --target")
    for corpus in (*config.train, *config.dev, *config.test):
        if any(file.is_pipe for file in files_of(corpus.path)):
            raise InputError(f"{corpus.path} can be read only once; save it as a file")
    for method in filter(config.own, TRAINED):
        parse_recipe(config.training_recipe(method), method)
    for method in filter(config.own, PROMPTED):
        stand_ins = {"models": "any", "languages": "jav", "corpora": [{"label": "any", "path": "any"}]}
        if validate(SweepConfig, stand_ins | config.own(method), method).decoding.temperature:
            raise InputError(f"{method} is scored as it is served, so its temperature must be 0")
    if config.model and config.model.is_remote:
        from lrmt.engines.openai_api import check_credentials

        check_credentials()
    return config
