"""What a model learns from: rows of text, and the same as token ids."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["pair", "back-translated", "denoising"]


@dataclass(frozen=True)
class Row:
    source_language: str
    """A `Language.code`."""
    target_language: str
    source: str
    target: str
    kind: Kind = "pair"
    """A denoising row has the same text on both sides; the learner adds the noise."""
    links: bytes = b""
    """Word alignments, in the form that the learner's `prepare` gave them."""


@dataclass(frozen=True)
class Example:
    source: np.ndarray
    """int32 ids, with the language tag first and the end token last."""
    target: np.ndarray
    links: np.ndarray | None = None
    """For each target token, the source position that it translates, or -1."""

    @property
    def num_tokens(self) -> int:
        return len(self.source) + len(self.target)
