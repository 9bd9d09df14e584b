"""Corpora held in memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Pairs:
    sources: list[str]
    targets: list[str]
    left_out: Counter[str] = field(default_factory=Counter)
    """How many rows of the file are not here, by reason."""

    def __post_init__(self) -> None:
        if len(self.sources) != len(self.targets):
            raise ValueError(f"{len(self.sources)} sources but {len(self.targets)} targets")

    def __len__(self) -> int:
        return len(self.sources)

    def reversed(self) -> "Pairs":
        return Pairs(self.targets, self.sources, self.left_out.copy())

    def take(self, indices: Iterable[int]) -> "Pairs":
        rows = list(indices)
        return Pairs([self.sources[i] for i in rows], [self.targets[i] for i in rows], self.left_out.copy())


@dataclass
class Texts:
    texts: list[str]
    left_out: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.texts)


def describe_left_out(left_out: Counter[str]) -> str:
    """Such as `3 rows left out (2 no translation, 1 empty)`; empty if none were."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.most_common() if count)
    total = left_out.total()
    return f"{total:,} {'row' if total == 1 else 'rows'} left out ({reasons})" if total else ""
