"""What a study's recipe can say."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from lrmt.config import Config
from lrmt.training.data import Corpora
from lrmt.training.multiway import MultiwayRecipe, Names, as_list
from lrmt.training.recipe import TrainingRecipe

OWN = "own"

Size = PositiveInt | Literal["all"]


def _as_mapping(value: Any) -> Any:
    return value or {}


def _as_recipe(value: Any) -> Any:
    return {"method": "bilingual"} | value if isinstance(value, dict) else {"method": value}


class BackTranslation(Config):
    rounds: NonNegativeInt = 0
    backward: Annotated[list[str | dict[str, Any]], BeforeValidator(as_list)] = Field([OWN], min_length=1)
    """What translates in the first round: `own`, a method or its settings, or a run folder."""
    replicas: PositiveInt | None = None
    """Ray actors that translate. Without it, a large job takes a cluster's GPUs and any other runs here."""


class StudySettings(MultiwayRecipe, TrainingRecipe):
    """`train` is the seed data."""

    model: Annotated[dict[str, Any], BeforeValidator(_as_recipe)] = Field({}, validate_default=True)
    """The training recipe of each trial, without its data."""
    per_trial: Annotated[dict[str, dict[str, Any]], BeforeValidator(_as_mapping)] = Field(
        default_factory=dict
    )
    """By label: settings that take the place of `model`'s."""
    sizes: Annotated[list[Size], BeforeValidator(as_list)] = Field(["all"], min_length=1)
    """Of the seed data, in pairs. Each holds the smaller ones."""
    public: Corpora = Field(default_factory=list)

    back_translation: BackTranslation = BackTranslation()
    denoising: bool = False
    augment: Names = Field(default_factory=list)
    """The labels of the trials that get monolingual text. Without any: the largest, and public data alone."""
    baselines: bool = True
    """Whether the trials without monolingual text are wanted for their own sake."""
    unused_seed: Names = Field(default_factory=list)
    """Languages whose seed sentences beyond a trial's size are its monolingual text."""
    filter_language: bool = True
    other_languages: Annotated[dict[str, Corpora], BeforeValidator(_as_mapping)] = Field(default_factory=dict)
    """Samples of languages that the monolingual text may be mixed with."""
    max_monolingual: PositiveInt = 2_000_000
    """Sentences in each language."""

    parallel_trials: PositiveInt | None = None
