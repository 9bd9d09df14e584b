"""What the training loop needs to know of a kind of model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from lrmt.neural.examples import Example, Row

if TYPE_CHECKING:
    from lrmt.neural.network import Network


class Learner(Protocol):
    """Small and self-contained, since Ray sends it to every worker."""

    def encode(self, rows: Sequence[Row], seed: int | None) -> list[Example]:
        """The same rows and seed give the same examples, perhaps several a row. No seed, no noise."""

    def decode(self, ids: Sequence[int]) -> str:
        """A target's text, without its tag and end token."""

    def build(self) -> "Network":
        """The model before training, on the CPU, drawn from torch's global seed."""

    def save(self, network: "Network", directory: Path) -> None:
        """Write the model and its tokenizer in the Hugging Face layout."""
