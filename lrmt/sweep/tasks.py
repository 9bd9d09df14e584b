"""The units that the scheduler hands out, and what they cost."""

import math
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

TASK_SECONDS = 60.0  # about the most that a lost replica takes with it
MIN_TASK_SEQUENCES = 512  # enough to keep a batch full


@dataclass(frozen=True)
class Costs:
    """For one kind of replica."""

    slots: int = 1
    """What it takes of the cluster: its GPUs, or one of the places for a CPU replica."""
    start_seconds: float = 0.0
    token_seconds: float = 0.0
    pair_seconds: float = 0.0
    """For one token attending to one other."""
    sentence_seconds: float = 0.0
    sentence_tokens: int = 0
    max_replicas: int | None = None

    def prefill(self, held_tokens: int, num_tokens: int) -> float:
        held = min(held_tokens, num_tokens)
        return (num_tokens - held) * self.token_seconds + (num_tokens**2 - held**2) / 2 * self.pair_seconds

    def sentences(self, count: int, prefix_tokens: int) -> float:
        return count * (self.sentence_seconds + self.sentence_tokens * prefix_tokens * self.pair_seconds)


@dataclass(frozen=True)
class Task:
    """A range of one rung's sentences, counted through all its directions and splits."""

    ladder: Hashable
    level: int
    sentences: range
    kind: Hashable
    """The kind of replica that it needs."""
    prefix_tokens: int
    seconds: float
    """Without the prefill."""
    extends: bool = True
    """Whether the KV cache of a lower rung serves as the start of this one's."""

    def held_after(self, earlier: "Task | None") -> int:
        """The tokens of its prefix that a replica holds after running `earlier`."""
        if earlier is None or earlier.ladder != self.ladder:
            return 0
        return (
            earlier.prefix_tokens if earlier.level == self.level or (self.extends and earlier.extends) else 0
        )


def cut_rung(whole: Task, num_sequences: int) -> list[Task]:
    """A rung as tasks of about equal cost. With repeats, it has more sequences than sentences."""
    size = len(whole.sentences)
    count = max(1, min(math.ceil(whole.seconds / TASK_SECONDS), num_sequences // MIN_TASK_SEQUENCES, size))
    cuts = pairwise(size * part // count for part in range(count + 1))
    return [
        replace(whole, sentences=whole.sentences[start:stop], seconds=whole.seconds / count)
        for start, stop in cuts
    ]


@dataclass(eq=False)
class Leg:
    """Tasks of one ladder that one replica runs in turn, so that it builds their KV cache once."""

    ladder: Hashable
    kind: Hashable
    costs: Costs
    tasks: deque[Task] = field(default_factory=deque)

    def step_seconds(self, earlier: Task | None = None) -> Iterator[float]:
        """Each task's time with its prefill, on a replica that last ran `earlier`."""
        for task in self.tasks:
            yield task.seconds + self.costs.prefill(task.held_after(earlier), task.prefix_tokens)
            earlier = task
