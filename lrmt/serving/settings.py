"""What `lrmt serve --set` and the `args` of a Serve config can say. docs/serving.md has the table."""

from typing import Self

from pydantic import Field, model_validator

from lrmt.config import Config


class Scaling(Config):
    """How each model runs. A change of these starts new replicas."""

    batch_size: int = Field(32, ge=1)
    """Lines that a translator is given at once."""
    batch_wait_ms: float | None = Field(None, ge=0)
    """How long a batch may wait to fill. Default: a twentieth of the last batch's time."""
    max_queue: int = Field(256, ge=1)
    """Requests that may wait for a model's replicas; more get 503."""
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    """Default: as many as the cluster's GPUs or cores can keep busy."""
    scale_up_seconds: float = Field(30, ge=1)
    """How long the replicas must be behind before one is added."""
    threads: int | None = Field(None, ge=1)
    """Of a replica. Default: its machine's cores, up to 8."""
    cpus: float = Field(0, ge=0)
    """What Ray reserves for a replica. With none, all models share a laptop's cores."""
    gpus: float | None = Field(None, ge=0)
    """Of a neural or prompted replica. Default: what the model asks for, if Ray has GPUs."""
    share_weights: bool = True
    """False gives each translator replicas of its own, for prefixes that do not fit one GPU together."""

    @model_validator(mode="after")
    def _check_replicas(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is less than min_replicas")
        return self


class Settings(Scaling):
    runs: list[str] = Field(min_length=1)
    public: bool = False
    """Callers need no key, and those without one are held to the two limits a minute."""
    requests_per_minute: int = Field(60, ge=1)
    characters_per_minute: int = Field(30_000, ge=1)
    max_characters: int = Field(10_000, ge=1)
    """Of one request, over all its texts."""
    timeout_seconds: float = Field(300, gt=0)
    gateways: int = Field(1, ge=1)
    """Replicas of the HTTP part. Each keeps its own rate limits."""

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.public and self.characters_per_minute < self.max_characters:
            raise ValueError(
                "characters_per_minute is less than max_characters, so a long text could never pass"
            )
        return self

    @property
    def scaling(self) -> Scaling:
        return Scaling(**self.model_dump(include=set(Scaling.model_fields)))
