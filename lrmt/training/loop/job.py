"""All that a worker is told."""

from dataclasses import dataclass
from typing import Any

from lrmt.neural.batching import Order
from lrmt.neural.learner import Learner
from lrmt.storage import Folder
from lrmt.training.loop.settings import LoopSettings


@dataclass(frozen=True)
class Job:
    learner: Learner
    order: Order
    settings: LoopSettings
    steps: int | None
    seed: int
    folder: Folder
    identity: dict[str, str]
    rows: Any = None
    """A reference to the `row_table` in Ray's object store."""
    dev: Any = None
    """The same, to a list of rows."""
    mark: bytes = b""
    """By which a worker knows that it sees the driver's folder."""
    uses_gpus: bool = False
    cpus: int = 1
    head_start_tokens: int = 1 << 20
    """Workers encode this much themselves, so that they need not wait for Ray Data to start."""
    notes: tuple[str, ...] = ()
