"""What one person has to answer, in their order."""

import hashlib
from collections.abc import Iterable, Sequence
from sqlite3 import Row


class Queue:
    def __init__(self, tasks: Iterable[Sequence[int] | Row]) -> None:
        self._is_done = {task[0]: bool(task[1]) for task in tasks}
        self.keys = list(self._is_done)
        self.done = sum(self._is_done.values())
        self.total = len(self.keys)

    def is_done(self, key: int) -> bool:
        return self._is_done[key]

    def next_open(self, after: int | None = None) -> int | None:
        start = self.keys.index(after) + 1 if after in self._is_done else 0
        return next((key for key in self.keys[start:] + self.keys[:start] if not self._is_done[key]), None)


def shuffled(rows: Iterable[Row], *seed: object) -> list[Row]:
    """The same order for the same seed, so that nothing moves when a page is loaded again."""
    prefix = repr(seed)
    return sorted(rows, key=lambda row: hashlib.blake2s(f"{prefix}{row['id']}".encode()).digest())
