"""Outputs that a score alone would hide."""

from collections.abc import Sequence

import numpy as np


def are_empty(hypotheses: Sequence[str]) -> np.ndarray:
    return np.array([not hypothesis.strip() for hypothesis in hypotheses], bool)


def are_copies(hypotheses: Sequence[str], sources: Sequence[str]) -> np.ndarray:
    """Which hypotheses are their source again, case and spacing aside."""
    pairs = zip(hypotheses, sources, strict=True)
    return np.array([one.casefold().split() == other.casefold().split() for one, other in pairs], bool)
