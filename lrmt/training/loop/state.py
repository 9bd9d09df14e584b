"""What a training stores as JSON: how far it has come, and at last what came of it."""

from typing import Literal, TypeVar

from pydantic import BaseModel

from lrmt.config import validate
from lrmt.storage import Folder

STATE = "state.json"
"""Written after a checkpoint's files, which count only from then on."""
FITTED = "fitted.json"
PROGRESS = "progress.json"
CHECKPOINTS = "checkpoints"
MODEL = "hf"
RAY_FILES = ".ray"

Stop = Literal["steps", "minutes", "patience"]


class Point(BaseModel):
    step: int
    seconds: float
    loss: float
    """Negative log-likelihood of a target token since the point before, with dropout and no smoothing."""
    learning_rate: float
    dev_loss: float | None = None
    dev_chrf: float | None = None


class Fitted(BaseModel):
    format: Literal[1] = 1
    identity: dict[str, str]
    """A fingerprint of each thing that decides the result."""
    steps: int = 0
    seconds: float = 0.0
    """From the first step on, with dev scores and checkpoints. Work that a failure lost is not counted."""
    tokens: int = 0
    """Source and target, without padding."""
    stopped: Stop | None = None
    chosen: list[int] = []
    """The steps whose mean is the model."""
    dev_loss: float | None = None
    dev_chrf: float | None = None
    history: list[Point] = []
    notes: list[str] = []


class State(Fitted):
    warmup_seconds: float = 0.0
    best: list[tuple[float, int]] = []
    """The cost and the step of the checkpoints that are kept for the model, best first."""
    scores_since_best: int = 0
    loss_scale: float | None = None
    open_nll: float = 0.0
    """Summed since the last point of the history."""
    open_targets: int = 0


F = TypeVar("F", bound=Fitted)


def read(folder: Folder, name: str, kind: type[F]) -> F | None:
    return validate(kind, folder.read_json(name), f"{folder}/{name}") if folder.exists(name) else None
