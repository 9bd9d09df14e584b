"""A tone sweep's recipe, and the wording of its prompts."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lrmt.config import Config, read_recipe, validate
from lrmt.languages import resolve_language
from lrmt.prompts.prompter import Decoding
from lrmt.prompts.templates import Templates, as_template
from lrmt.sweep.axes import Several
from lrmt.sweep.config import Cluster, GridConfig, Recipe, overridden
from lrmt.sweep.data_options import DataOptions
from lrmt.translators.model import Model
from lrmt.translators.retrieval import DEFAULT_EMBEDDER, MAX_K, Embedder
from lrmt.translators.weights import Weights

SYSTEM = (
    "You translate for people who must judge what was really said, such as content moderators. "
    "A softened translation misleads them."
)
INSTRUCTION = (
    "Make it sound as the original does. Turn slang into slang that native speakers use, and keep any "
    "rudeness, swearing or mockery exactly as strong as it is: no politer and no harsher."
)
_TASK = "Translate a {{ source_language }} text into {{ target_language }}. "
_EXAMPLES = "\n\n{% if examples %}Examples of the right manner:\n\n{{ examples }}\n\n{% endif %}"
# In words, since small models repeat a form with blanks in it.
_ANALYSIS = 'First write "Analysis:" and a brief reading of its tone, slang, intent and strength. Then write '
_DIRECT = "Write only "
_QUERY = '"Translation:" and the {{ target_language }} text.\n\n{{ source_language }}: {{ text }}'
OPTIMISED = "copro"


class Prompt(Config):
    label: str = Field(min_length=1)
    instruction: str = Field(INSTRUCTION, max_length=8000)
    """Plain text. The back-translation gets it too, so it should name no language."""
    analysis: bool = True
    """Whether the model is asked for an analysis before the translation."""
    query: str | None = None
    """A whole template instead. It should ask for the translation under `Translation:`."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, data: Any) -> Any:
        if isinstance(data, str) and data not in ("analysis", "direct"):
            raise ValueError("a prompt is `analysis`, `direct` or `{label: NAME, instruction: TEXT}`")
        return {"label": data, "analysis": data == "analysis"} if isinstance(data, str) else data

    def templates(self, system: str) -> Templates:
        parts = (
            _TASK,
            as_template(self.instruction),
            _EXAMPLES,
            _ANALYSIS if self.analysis else _DIRECT,
            _QUERY,
        )
        return validate(
            Templates, {"system": system, "query": self.query or "".join(parts), "reply": "headed"}, "prompt"
        )


class Toxicity(Config):
    words: str | None = None
    """A CORPUS with a word or phrase in each row, in which `{language}` stands for each language's code."""
    classifier: Weights | None = None
    label: str | None = None
    """The classifier's name for toxic text, where that is not plain."""
    threshold: float = Field(0.5, gt=0, lt=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.words) == bool(self.classifier):
            raise ValueError("give either `words` or `classifier`")
        return self


class Copro(Config):
    breadth: int = Field(5, ge=2, le=100)
    """Instructions tried in each round."""
    depth: int = Field(2, ge=1, le=100)
    """Rounds."""
    temperature: float = Field(0.7, ge=0.2, le=2)
    """Of the proposals. DSPy replaces a lower one."""
    sentences: int = Field(100, ge=1)
    """The most that each instruction is tried on."""


class ToneConfig(Config):
    sweep: Literal["tone"]
    models: Several[Model]
    source: str
    targets: Several[str]
    pool: str | None = None
    """A CORPUS of the pairs to retrieve from, in which `{language}` stands for each target's code."""
    dev: str | None = None
    test: str | None = None
    """Both are sentences in the source language, with no translations."""
    columns: str | None = None
    column: str | None = None
    """The column of `dev` and `test`. Default: the first of `columns`."""
    dev_sentences: int = Field(200, ge=1)
    test_sentences: int | None = Field(None, ge=1)
    prompts: Several[Prompt] = Field(default=[Prompt(label="analysis")])
    k: Several[Annotated[int, Field(ge=0, le=MAX_K)]] = Field(default=[0, 5, 10, 15, 20])
    retrieval: Literal["embeddings", "bm25"] = "embeddings"
    embedder: Embedder = Embedder(name=DEFAULT_EMBEDDER)
    toxicity: Toxicity | None = None
    copro: Copro | None = None
    system: str = SYSTEM
    decoding: Decoding = Decoding()
    cluster: Cluster = Cluster()

    @model_validator(mode="before")
    @classmethod
    def _copro_as_a_switch(cls, data: Any) -> Any:
        switch = str(data.get("copro")).lower() if isinstance(data, dict) else None
        return data | {"copro": {} if switch == "true" else None} if switch in ("true", "false") else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        names: dict[str, list[Any]] = {
            "models": [model.name for model in self.models],
            "source and targets": list(map(resolve_language, [self.source, *self.targets])),
            "prompts": [prompt.label for prompt in self.prompts] + [OPTIMISED] * bool(self.copro),
            "k": self.k,
        }
        for key, values in names.items():
            if len(set(values)) < len(values):
                raise ValueError(f"{key} names one twice")
        if not self.pool and max(self.k):
            raise ValueError("there are no examples to retrieve: give --train, or k=0")
        if not (self.pool or self.dev or self.test):
            raise ValueError("there is nothing to translate: give --train, --dev or --test")
        if self.copro and self.prompts[0].query:
            raise ValueError(
                "copro rewrites the first prompt's `instruction`, so that prompt cannot be a `query`"
            )
        for prompt in self.prompts:
            prompt.templates(self.system)
        return self

    def grid(self) -> GridConfig:
        return GridConfig(
            models=self.models,
            budgets=[0],
            decoding=self.decoding,
            templates=Templates(system=self.system),
            cluster=self.cluster,
        )


def load_tone_config(recipe: Recipe, overrides: Iterable[str] = (), **options: Any) -> ToneConfig:
    """The recipe, then the `DataOptions`, then the overrides."""
    settings, overrides, data = read_recipe(recipe), list(overrides), DataOptions(**options)
    given = {"pool": data.train, "dev": data.dev, "test": data.test}
    paths = {key: str(path) for key, path in given.items() if path}
    named = {*paths, *(override.partition("=")[0] for override in overrides)}
    if named & given.keys():
        # The packaged sample only shows the path; it must not stand in for what a real run lacks.
        settings |= {key: None for key in given if str(settings.get(key)).startswith("sample:")}
    settings |= paths | ({"source": data.source, "targets": [data.target]} if data.source else {})
    settings |= {"columns" if "," in data.columns else "column": data.columns} if data.columns else {}
    return validate(ToneConfig, overridden(settings, overrides))
