"""Rotary embedding, the KV cache's writes and flash attention over spans of keys, in bfloat16.

A span is a row of six integers: the first token that sees it, the token after the last, where its keys
begin (an index among the layer's caches, and bytes from there), how many its first token sees, and how many
more each next one does. That is 1 where the keys are the tokens' own, and 0 where they are shared.
A cache is a row of three: its address, and the bytes from a head to the next and from keys to values.
"""

from typing import Any, NamedTuple

from lrmt.engines.shared_prefix.fused import vectors as v
from lrmt.engines.shared_prefix.fused.threads import inline, on_every_thread

MAX_ROWS = 192
"""Queries in a task: tokens times the heads that share a KV head. A task's keys are packed once."""
TILE, BLOCK = 32, 64
"""Queries and keys that meet at a time, so that they and their scores stay in the first-level cache."""

# A thread's scratch memory. Queries lie across the lanes, so a softmax needs no sum within a vector.
PER_ROW = 4 * (MAX_ROWS + TILE) + 64
KEY_ROW, VALUE_CHUNK, OUTPUT_ROW, SCORE_ROW = 320, BLOCK * 128, 512, 4 * TILE
QUERIES = 0  # [pair of dimensions, row]
PEAKS = QUERIES + 64 * PER_ROW
SUMS = PEAKS + PER_ROW
OUTPUTS = SUMS + PER_ROW  # [row, dimension]
KEYS = OUTPUTS + (MAX_ROWS + TILE) * OUTPUT_ROW  # [key, dimension]
VALUES = KEYS + BLOCK * KEY_ROW  # [64 dimensions, pair of keys, dimension]
SCORES = VALUES + 2 * VALUE_CHUNK  # [key, row]
WEIGHTS = SCORES + BLOCK * SCORE_ROW  # [pair of keys, row]
LIMITS = WEIGHTS + BLOCK // 2 * SCORE_ROW
FADES = LIMITS + SCORE_ROW

_scratch = v.scratch(FADES + SCORE_ROW)
_score_wide = v.product((8, 2), 4, PER_ROW, SCORE_ROW)
_score_narrow = v.product((16, 1), 4, PER_ROW, SCORE_ROW)
_weigh = v.product((4, 4), SCORE_ROW, 256, OUTPUT_ROW)


class Layer(NamedTuple):
    """What both kernels know of a layer in a pass."""

    caches: int
    spans: int
    num_spans: int
    cos: int
    sin: int
    num_heads: int
    head_size: int


@inline
def _rotate(job: Any, token: int, source: int, target: int) -> None:
    half = job.layer.head_size  # in bytes
    for at in range(0, half, 32):
        angle = 2 * half * token + at
        cos, sin = v.load_bfloat(job.layer.cos + angle), v.load_bfloat(job.layer.sin + angle)
        x, y = v.load_bfloat(source + at), v.load_bfloat(source + half + at)
        v.store_bfloat(target + at, v.subtract(v.multiply(x, cos), v.multiply(y, sin)))
        v.store_bfloat(target + half + at, v.fma(y, cos, v.multiply(x, sin)))


@inline
def _span(job: Any, index: int, head: int) -> tuple[int, int, int, int, int, int]:
    """Its first and stop tokens, the addresses of keys and values, the first's count and its growth."""
    at = job.layer.spans + 48 * index
    cache = job.layer.caches + 24 * v.load_int(at + 16)
    keys = v.load_int(cache) + head * v.load_int(cache + 8) + v.load_int(at + 24)
    values = keys + v.load_int(cache + 16)
    return v.load_int(at), v.load_int(at + 8), keys, values, v.load_int(at + 32), v.load_int(at + 40)


class Store(NamedTuple):
    tickets: int
    layer: Layer
    keys: int
    key_stride: int
    values: int
    value_stride: int


@on_every_thread(Store)
def store(jobs: Any) -> None:
    job = jobs[0]
    size = 2 * job.layer.head_size
    while True:
        head = v.take_ticket(job.tickets)
        if head >= job.layer.num_heads:
            return
        for index in range(job.layer.num_spans):
            first, stop, keys, values, count, growth = _span(job, index, head)
            for token in range(first, stop if growth else first):
                column = size * (count - 1 + token - first)
                _rotate(job, token, job.keys + token * job.key_stride + head * size, keys + column)
                value = job.values + token * job.value_stride + head * size
                for at in range(0, size, 64):
                    v.store(values + column + at, v.load(value + at))


@inline
def _pack(work: int, keys: int, values: int, count: int, size: int) -> None:
    """A block of keys, and of values in pairs. The last key stands in for a missing partner."""
    for key in range(0, count, 2):
        first, second = key * size, min(key + 1, count - 1) * size
        for at in range(0, size, 64):
            v.store(work + KEYS + key * KEY_ROW + at, v.load(keys + first + at))
            v.store(work + KEYS + (key + 1) * KEY_ROW + at, v.load(keys + second + at))
            target = work + VALUES + (at >> 7) * VALUE_CHUNK + key * 128 + 2 * (at & 64)
            v.store_interleaved(target, v.load(values + first + at), v.load(values + second + at))


@inline
def _softmax(work: int, row: int, lane: int, count: int, num_whole: int, scale: float) -> None:
    """Turn 16 rows' scores into weights, and note how much their earlier ones fade. `lane` is in bytes."""
    scores, limits = work + SCORES + lane, v.load(work + LIMITS + lane)
    for key in range(num_whole, count + count % 2):
        at = scores + key * SCORE_ROW
        v.store(at, v.hide_unless_less(v.load(at), v.splat(key), limits))
    peaks, sums = work + PEAKS + 4 * row + lane, work + SUMS + 4 * row + lane
    peak = before = v.load(peaks)
    for key in range(0, count, 2):
        at = scores + key * SCORE_ROW
        peak = v.maximum(peak, v.maximum(v.load(at), v.load(at + SCORE_ROW)))
    factor = v.splat(scale)
    fade, shift = v.exp2(v.multiply(v.subtract(before, peak), factor)), v.multiply(peak, v.splat(-scale))
    total = v.multiply(v.load(sums), fade)
    for key in range(0, count, 2):
        at = scores + key * SCORE_ROW
        x, y = v.exp2(v.fma(v.load(at), factor, shift)), v.exp2(v.fma(v.load(at + SCORE_ROW), factor, shift))
        total = v.add(total, v.add(x, y))
        v.store(work + WEIGHTS + lane + key * (SCORE_ROW // 2), v.pair_up(x, y))
    v.store(peaks, peak)
    v.store(sums, total)
    v.store(work + FADES + lane, fade)


@inline
def _attend_tile(job: Any, work: int, row: int, num_rows: int, count: int, num_whole: int) -> None:
    """Add `count` packed keys to some rows' attention. Every lane sees the first `num_whole`."""
    queries, num_pairs = work + QUERIES + 4 * row, job.layer.head_size // 2
    for key in range(0, count, 8 if num_rows > v.LANES else 16):
        scores, keys = work + SCORES + key * SCORE_ROW, work + KEYS + key * KEY_ROW
        if num_rows > v.LANES:
            _score_wide(scores, keys, KEY_ROW, 8, queries, num_pairs, 0)
        else:
            _score_narrow(scores, keys, KEY_ROW, 16, queries, num_pairs, 0)
    for lane in range(0, 4 * num_rows, 64):
        _softmax(work, row, lane, count, num_whole, job.scale)
    for chunk in range(job.layer.head_size // 64):
        values = work + VALUES + chunk * VALUE_CHUNK
        for at in range(0, num_rows, 4):
            outputs = work + OUTPUTS + (row + at) * OUTPUT_ROW + 256 * chunk
            _weigh(outputs, work + WEIGHTS + 4 * at, 4, 4, values, (count + 1) // 2, work + FADES + 4 * at)


@inline
def _attend_span(job: Any, work: int, index: int, head: int, start: int, end: int) -> None:
    """Add a span to the attention of those of the task's tokens that see it."""
    first, stop, keys, values, first_count, growth = _span(job, index, head)
    low, high, group, size = max(first, start), min(stop, end), job.group, 2 * job.layer.head_size
    if low >= high:
        return
    num_keys, stop_row = first_count + growth * (high - 1 - first), (high - start) * group
    for block in range(0, num_keys, BLOCK):
        count = min(BLOCK, num_keys - block)
        _pack(work, keys + block * size, values + block * size, count, size)
        # What is packed next: the next block, or else the next span's first.
        ahead, to_values, num_ahead = keys + (block + BLOCK) * size, values - keys, num_keys - block - BLOCK
        if num_ahead <= 0 and index + 1 < job.layer.num_spans:
            _, _, ahead, values_ahead, num_ahead, _ = _span(job, index + 1, head)
            to_values = values_ahead - ahead
        v.prefetch(ahead, min(num_ahead, BLOCK) * size)
        v.prefetch(ahead + to_values, min(num_ahead, BLOCK) * size)
        seen = first_count + growth * (start - first) - block  # by the task's first token
        for row in range((low - start) * group, stop_row, TILE):
            num_rows = min(TILE, stop_row - row)
            fewest, most = seen + growth * (row // group), seen + growth * ((row + num_rows - 1) // group)
            if most <= 0:
                continue
            # Lanes past the span's rows belong to other tokens, unless the task ends there.
            is_full = num_rows % v.LANES == 0 or high == end
            num_whole = max(0, min(fewest, count)) if is_full else 0
            if num_whole < BLOCK:
                v.store(work + LIMITS, v.splat(0.0))
                v.store(work + LIMITS + 64, v.splat(0.0))
                for lane in range(num_rows):
                    limit = min(seen + growth * ((row + lane) // group), count)
                    v.store_float(work + LIMITS + 4 * lane, limit)
            _attend_tile(job, work, row, num_rows, min(most, count), num_whole)


class Attend(NamedTuple):
    tickets: int
    layer: Layer
    queries: int
    query_stride: int
    group: int
    num_tokens: int
    task_tokens: int
    outputs: int
    scale: float


@on_every_thread(Attend)
def attend(jobs: Any) -> None:
    """`scale` is for scores in base 2. Outputs are [tokens, heads, head size]."""
    job, work = jobs[0], _scratch()
    group, size, zero = job.group, 2 * job.layer.head_size, v.splat(0.0)
    num_runs = -(-job.num_tokens // job.task_tokens)
    while True:
        task = v.take_ticket(job.tickets)
        if task >= num_runs * job.layer.num_heads:
            return
        head, start = task // num_runs, (num_runs - 1 - task % num_runs) * job.task_tokens
        end = min(start + job.task_tokens, job.num_tokens)
        num_rows = (end - start) * group
        for at in range(0, 4 * (num_rows + TILE), 64):
            v.store(work + PEAKS + at, v.splat(-1e30))
            v.store(work + SUMS + at, zero)
        for pair in range(job.layer.head_size // 2):  # what spare lanes held could be slow to compute with
            v.store(work + QUERIES + pair * PER_ROW + 4 * num_rows, zero)
        for row in range(num_rows):
            token = start + row // group
            query = job.queries + token * job.query_stride + (head * group + row % group) * size
            _rotate(job, token, query, work + SCORES)
            for pair in range(job.layer.head_size // 2):
                both = v.load_float(work + SCORES + 4 * pair)
                v.store_float(work + QUERIES + pair * PER_ROW + 4 * row, both)
            for at in range(0, 2 * size, 64):
                v.store(work + OUTPUTS + row * OUTPUT_ROW + at, zero)
        for index in range(job.layer.num_spans):
            _attend_span(job, work, index, head, start, end)
        for row in range(num_rows):
            share = v.splat(1 / v.load_float(work + SUMS + 4 * row))
            target = (
                job.outputs
                + (((start + row // group) * job.layer.num_heads + head) * group + row % group) * size
            )
            for at in range(0, size, 32):
                v.store_bfloat(
                    target + at, v.multiply(v.load(work + OUTPUTS + row * OUTPUT_ROW + 2 * at), share)
                )
