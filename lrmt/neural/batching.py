"""Which examples each step learns from: a pure function of the seed and the step.

Steps come in windows. A window draws its rows, encodes them and deals them out to a fixed number of
steps, so any window can be made without the ones before it, on any machine.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrmt.neural.examples import Example, Row
from lrmt.neural.learner import Learner

WINDOW_TOKENS = 1 << 18
SAMPLE_ROWS = 1000  # from which the tokens of a mean row are estimated
LONG_TOKENS = 512
IDS = pa.list_(pa.int32())


def seed_of(*parts: int) -> int:
    return int(np.random.SeedSequence([part % 2**64 for part in parts]).generate_state(1)[0])


def row_table(rows: Sequence[Row]) -> tuple[pa.Table, tuple[int, ...]]:
    """The rows, group after group, and the size of each group. A group is a direction and a kind."""
    groups: dict[tuple[str, str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.source_language, row.target_language, row.kind), []).append(row)
    ordered = [row for key in sorted(groups) for row in groups[key]]
    columns = {
        name: pa.array(
            [getattr(row, name) for row in ordered],
            pa.large_binary() if name == "links" else pa.large_string(),
        )
        for name in (field.name for field in fields(Row))
    }
    return pa.table(columns), tuple(len(groups[key]) for key in sorted(groups))


def example_table(examples: Sequence[Example]) -> pa.Table:
    sides = ("source", "target", "links")
    return pa.table({side: pa.array([getattr(one, side) for one in examples], IDS) for side in sides})


def examples_of(table: pa.Table) -> list[Example]:
    sides = (table[side].to_numpy(zero_copy_only=False) for side in ("source", "target", "links"))
    return [Example(*parts) for parts in zip(*sides, strict=True)]


def lengths_of(table: pa.Table, side: str | None = None) -> np.ndarray:
    if side is None:
        return lengths_of(table, "source") + lengths_of(table, "target")
    return pc.list_value_length(table[side]).to_numpy()


def micro_batches(table: pa.Table, most_tokens: int, workers: int) -> list[pa.Table]:
    """Parts of about equal size and of similar lengths, as many for each worker. Some may be empty."""
    lengths = lengths_of(table)
    order = np.argsort(lengths, kind="stable")
    # Attention pads every sentence to the longest, so one that is very long must get a part of its own.
    costs = lengths * np.maximum(1.0, lengths / LONG_TOKENS)
    count = min(math.ceil(costs.sum() / most_tokens), len(order))
    parts = _split_evenly(order, costs, math.ceil(count / workers) * workers)
    return [table.take(part) for part in parts]


@dataclass(frozen=True)
class Sampler:
    """An endless series of rows in which each group goes through one shuffle after another."""

    sizes: tuple[int, ...]
    temperature: float
    seed: int

    def rows(self, start: int, stop: int) -> np.ndarray:
        """The indices in `row_table` of draws `start` to `stop`, group after group."""
        indices, offset = [], 0
        spans = zip(self.sizes, self._counts(start), self._counts(stop), strict=True)
        for group, (size, first, last) in enumerate(spans):
            for epoch in range(first // size, math.ceil(last / size)):
                shuffle = _shuffle(size, seed_of(self.seed, group, epoch))
                indices.append(offset + shuffle[max(first - epoch * size, 0) : last - epoch * size])
            offset += size
        return np.concatenate(indices)

    def _counts(self, draws: int) -> list[int]:
        """Each group's share of the first `draws`, by Sainte-Laguë's method, so that none ever falls."""
        weights = (np.array(self.sizes) / max(self.sizes)) ** (1 / self.temperature)
        shares = np.maximum(weights / weights.sum(), 1e-30)
        counts = np.floor(shares * max(draws - len(shares), 0) + 0.5).astype(np.int64)
        for _ in range(draws - counts.sum()):
            counts[np.argmin((counts + 0.5) / shares)] += 1
        return counts.tolist()


@dataclass(frozen=True)
class Order:
    sampler: Sampler
    row_tokens: float
    """Of a mean row, once encoded."""
    window_rows: int
    window_steps: int
    runs: int | None
    """How many runs of similar lengths make a step. None: a step is a fixed number of rows."""

    @classmethod
    def plan(
        cls,
        learner: Learner,
        rows: pa.Table,
        sampler: Sampler,
        batch_tokens: int,
        batch_sentences: int | None,
        sorted_tokens: int,
    ) -> "Order":
        sample = learner.encode(_rows_at(rows, sampler.rows(0, SAMPLE_ROWS)), seed_of(sampler.seed))
        row_tokens = sum(example.num_tokens for example in sample) / SAMPLE_ROWS
        step_rows = batch_sentences or max(1.0, batch_tokens / row_tokens)
        # In a window longer than an epoch, sorting would put the copies of a sentence in one step.
        steps = max(1, int(min(WINDOW_TOKENS / row_tokens, len(rows)) / step_rows))
        order = cls(sampler, row_tokens, round(steps * step_rows), steps, None)
        return order if batch_sentences else replace(order, runs=max(1, round(batch_tokens / sorted_tokens)))

    @property
    def step_tokens(self) -> float:
        return self.window_rows * self.row_tokens / self.window_steps

    def steps_in(self, epochs: float) -> int:
        return math.ceil(epochs * sum(self.sampler.sizes) * self.window_steps / self.window_rows)

    def window(self, learner: Learner, rows: pa.Table, index: int) -> pa.Table:
        """An `example_table` with a rising column "step", which counts from 0."""
        random = np.random.default_rng(seed_of(self.sampler.seed, -1, index))
        drawn = random.permutation(
            self.sampler.rows(index * self.window_rows, (index + 1) * self.window_rows)
        )
        if self.runs is None:
            parts = [_rows_at(rows, part) for part in np.split(drawn, self.window_steps)]
            steps = [learner.encode(part, int(random.integers(2**31))) for part in parts]
        else:
            examples = learner.encode(_rows_at(rows, drawn), int(random.integers(2**31)))
            lengths = np.array([example.num_tokens for example in examples])
            count = min(self.runs, len(examples) // self.window_steps)
            runs = _split_evenly(np.argsort(lengths, kind="stable"), lengths, self.window_steps * count)
            deal = random.permutation(len(runs)).reshape(self.window_steps, count)
            steps = [[examples[at] for run in hand for at in runs[run]] for hand in deal]
        numbers = np.repeat(index * self.window_steps + np.arange(len(steps)), [len(step) for step in steps])
        return example_table([one for step in steps for one in step]).append_column("step", pa.array(numbers))


def _split_evenly(order: np.ndarray, lengths: np.ndarray, count: int) -> list[np.ndarray]:
    """`order` in `count` parts of about as many tokens each; none is empty while there are enough items."""
    middles = np.cumsum(lengths[order]) - lengths[order] / 2
    cuts = np.searchsorted(middles, np.arange(count + 1) * lengths.sum() / count)
    ranks = np.arange(count + 1)
    cuts = ranks + np.maximum.accumulate(np.clip(cuts - ranks, 0, max(len(order) - count, 0)))
    return [order[start:stop] for start, stop in pairwise(cuts)]


def _rows_at(rows: pa.Table, indices: np.ndarray) -> list[Row]:
    return [Row(**row) for row in rows.take(indices).to_pylist()]


@lru_cache(maxsize=64)
def _shuffle(size: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(np.arange(size, dtype=np.int32))
