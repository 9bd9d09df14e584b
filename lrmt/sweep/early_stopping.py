"""Ending a ladder that has stopped gaining on dev data."""

from collections.abc import Callable, Iterator, Sequence

from lrmt.runs.records import Cell
from lrmt.sweep.config import EarlyStopping
from lrmt.sweep.grid import GridRung


def has_stalled(curves: Sequence[Sequence[float]], rule: EarlyStopping) -> bool:
    """Whether no curve's last `patience` scores beat the best before them by `min_gain`."""
    return all(
        len(curve) > rule.patience
        and max(curve[-rule.patience :]) <= max(curve[: -rule.patience]) + rule.min_gain
        for curve in curves
    )


class Frontier:
    """Lets rungs begin: all at once, or under early stopping each once the one below has its dev scores."""

    def __init__(self, ladders: Sequence[Sequence[GridRung]], rule: EarlyStopping | None) -> None:
        self.rule = rule
        self.skipped: list[GridRung] = []
        self._next = [(rungs, 0) for rungs in ladders]

    def release(self, dev_score: Callable[[Cell], float | None]) -> Iterator[GridRung]:
        """`dev_score` is None for a cell that lacks rows. Open each rung before taking the next."""
        waiting = []
        for rungs, level in self._next:
            while level < len(rungs):
                if self.rule and level:
                    # Budgets too small for one more example repeat a rung, which says nothing about gains.
                    below = {rung.filling.examples: rung for rung in rungs[:level]}.values()
                    scores = [
                        [dev_score(cell) for cell, _ in rung.cells if cell.split == "dev"] for rung in below
                    ]
                    if None in scores[-1]:
                        waiting.append((rungs, level))
                        break
                    if has_stalled(list(zip(*scores, strict=True)), self.rule):
                        self.skipped += rungs[level:]
                        break
                yield rungs[level]
                level += 1
        self._next = waiting
