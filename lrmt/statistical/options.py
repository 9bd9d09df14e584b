"""The ways in which the spans of some sentences could be translated."""

from dataclasses import dataclass

import numpy as np

from lrmt.statistical.arrays import Ragged

ON, BACK, AHEAD = WAYS = range(3)
"""Where a phrase begins, seen from the end of the one translated before it."""
SIDES = ("entering", "leaving")


@dataclass(frozen=True)
class Options:
    """Source positions count through all the sentences."""

    start: np.ndarray
    length: np.ndarray
    words: Ragged
    links: np.ndarray
    """For each target word, the source position that it translates, or -1."""
    features: dict[str, np.ndarray]
    orientations: np.ndarray
    """The log probability [option, side × way]."""

    @classmethod
    def of_words(
        cls,
        positions: np.ndarray,
        words: np.ndarray,
        features: dict[str, np.ndarray],
        orientations: np.ndarray | None = None,
    ) -> "Options":
        """One word for one."""
        count = len(positions)
        if orientations is None:
            orientations = np.zeros((count, len(SIDES) * len(WAYS)), np.float32)
        target = Ragged(words.astype(np.int32), np.arange(count + 1))
        return cls(positions, np.ones(count, np.int64), target, positions, features, orientations)

    def __len__(self) -> int:
        return len(self.start)

    def __add__(self, other: "Options") -> "Options":
        features = {
            name: np.concatenate(
                [part.features.get(name, np.zeros(len(part), "f")) for part in (self, other)]
            )
            for name in self.features | other.features
        }
        return Options(
            np.concatenate([self.start, other.start]),
            np.concatenate([self.length, other.length]),
            Ragged.join(self.words, other.words),
            np.concatenate([self.links, other.links]),
            features,
            np.concatenate([self.orientations, other.orientations]),
        )

    def sum_over_words(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.words.rows, values, len(self)).astype(np.float32)

    def untranslated(self, positions: int) -> np.ndarray:
        """Whether each source position lacks an option of its own, which the search needs."""
        return (
            np.bincount(self.start[(self.length == 1) & (self.words.lengths > 0)], minlength=positions) == 0
        )
