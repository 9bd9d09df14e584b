"""The settings that every neural recipe shares."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lrmt.config import Config

Decay = Annotated[float, Field(ge=0, lt=1)]

OPERATIONAL = frozenset(
    {
        "micro_batch_tokens",
        "checkpoint_minutes",
        "retries",
        "deadline",
        "closing_tokens",
        "device",
        "workers",
        "cpus_per_worker",
        "precision",
        "strategy",
    }
)
"""These say where and until when training runs, so they may differ when it resumes."""


class LoopSettings(Config):
    steps: PositiveInt | None = None
    """Updates of the weights. Without it, `epochs` decides."""
    epochs: PositiveFloat | None = None
    """One epoch draws as many rows as there are."""
    min_steps: NonNegativeInt = 0
    """The fewest steps that `epochs` comes to."""
    minutes: PositiveFloat | None = None
    """Of training, summed over resumptions. Then it ends with a usable model."""
    deadline: PositiveFloat | None = None
    """Unix time by which training and its `closing_tokens` must be over. `lrmt auto` sets both."""
    closing_tokens: NonNegativeInt = 0
    """The work after the last step, as the tokens that training gets through in as long."""

    batch_tokens: PositiveInt = 4096
    """Source and target tokens in a step, on average, over all workers."""
    batch_sentences: PositiveInt | None = None
    """Rows in a step, drawn whatever their length. Takes the place of `batch_tokens`."""
    sorted_tokens: PositiveInt = 4096
    """A step of `batch_tokens` is made of runs of about this size, each of sentences of similar length."""
    micro_batch_tokens: PositiveInt = 8192
    """What one worker takes at a time. Halved when memory runs out."""
    temperature: PositiveFloat = 1.0
    """Each direction and kind of row is drawn in proportion to its size to the power 1/temperature."""

    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon needs whole matrices, so it does not go with FSDP."""
    learning_rate: PositiveFloat = 5e-4
    schedule: Literal["inverse-sqrt", "linear"] = "inverse-sqrt"
    warmup_steps: NonNegativeInt = 1000
    weight_decay: NonNegativeFloat = 0.0
    """Never of biases and norms."""
    betas: tuple[Decay, Decay] = (0.9, 0.98)
    epsilon: PositiveFloat = 1e-8
    clip_norm: NonNegativeFloat = 1.0
    """0 turns clipping off."""

    eval_steps: PositiveInt = 500
    """Steps between two dev scores. Each comes with a checkpoint."""
    select_by: Literal["loss", "chrf++", "last"] = "loss"
    """What makes a checkpoint good: its dev loss, the chrF++ of greedy dev translations, or being late."""
    chrf_sentences: PositiveInt = 200
    """How many dev sentences are translated for that."""
    patience: PositiveInt | None = 10
    """Stop after this many dev scores without a new best."""
    average_checkpoints: PositiveInt = 1
    """The model is the mean of this many best checkpoints, unless the best alone scores better."""
    checkpoint_minutes: PositiveFloat = 10.0
    """The longest time between two checkpoints."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: PositiveInt | None = None
    """Without it, one on CPUs, or as many GPUs as a step can keep busy."""
    cpus_per_worker: PositiveInt | None = None
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    strategy: Literal["auto", "ddp", "fsdp"] = "auto"
    retries: NonNegativeInt = 3
    """How often in a row failed workers are started again without reaching a new checkpoint."""

    @property
    def has_limit(self) -> bool:
        return bool(self.steps or self.epochs or self.minutes)

    @property
    def needs_whole_model(self) -> bool:
        return self.select_by == "chrf++" or self.optimizer == "muon"

    @model_validator(mode="after")
    def _must_be_shardable(self) -> Self:
        if self.strategy == "fsdp" and self.needs_whole_model:
            raise ValueError("strategy=fsdp works with neither select_by=chrf++ nor optimizer=muon")
        return self

    @model_validator(mode="after")
    def _must_end(self) -> Self:
        if not self.has_limit and self.schedule == "linear":
            raise ValueError("the linear schedule needs steps, epochs or minutes")
        if not self.has_limit and (not self.patience or self.select_by == "last"):
            raise ValueError("training would never end; set steps, epochs or minutes")
        return self
