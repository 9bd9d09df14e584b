"""Matrix products and RMS norm in bfloat16. Unlike oneDNN's, these products fetch the next weights meanwhile."""

from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lrmt.engines.shared_prefix.fused import vectors as v
from lrmt.engines.shared_prefix.fused.threads import inline, on_every_thread

PANEL, PANEL_ROW = 64, 256
"""Outputs that are computed together, and the bytes of their weights for a pair of inputs."""
TILE, MAX_ROWS, DEPTH = 6, 264, 384
"""Rows in registers; rows in a task; pairs of inputs whose weights the second-level cache holds meanwhile."""

_scratch = v.scratch(v.VECTOR_BYTES + (MAX_ROWS + TILE) * PANEL_ROW)
_multiply = v.product((TILE, 4), 4, PANEL_ROW, PANEL_ROW)


class Projection(NamedTuple):
    tickets: int
    weights: int
    bias: int
    num_pairs: int
    num_panels: int
    is_gated: int
    inputs: int
    residual: int
    outputs: int
    num_rows: int
    task_rows: int


@inline
def _finish(job: Projection, sums: int, row: int, panel: int) -> None:
    """Write a row of a panel. A gated panel holds 32 gates, then what they multiply."""
    if job.bias:
        for at in range(0, 2 * PANEL, 32):
            bias = v.load_bfloat(job.bias + 2 * PANEL * panel + at)
            v.store(sums + 2 * at, v.add(v.load(sums + 2 * at), bias))
    if job.is_gated:
        for at in range(0, PANEL, 32):
            gate, up = v.load(sums + 2 * at), v.load(sums + 128 + 2 * at)
            odds = v.exp2(v.multiply(v.maximum(gate, v.splat(-80.0)), v.splat(-1.442695)))
            gated = v.divide(v.multiply(gate, up), v.add(odds, v.splat(1.0)))
            v.store_bfloat(job.outputs + PANEL * (row * job.num_panels + panel) + at, gated)
        return
    for at in range(0, 2 * PANEL, 32):
        total, place = v.load(sums + 2 * at), 2 * PANEL * (row * job.num_panels + panel) + at
        if job.residual:
            total = v.add(total, v.load_bfloat(job.residual + place))
        v.store_bfloat(job.outputs + place, total)


@on_every_thread(Projection)
def _project(jobs: Any) -> None:
    job, ones = jobs[0], _scratch()
    v.store(ones, v.splat(1.0))
    input_row, panel_bytes = 4 * job.num_pairs, job.num_pairs * PANEL_ROW
    task = v.take_ticket(job.tickets)
    while task // job.num_panels * job.task_rows < job.num_rows:
        start, panel = task // job.num_panels * job.task_rows, task % job.num_panels
        num_rows, task = min(job.task_rows, job.num_rows - start), v.take_ticket(job.tickets)
        for pair in range(0, job.num_pairs, DEPTH):
            weights, depth = (
                job.weights + panel * panel_bytes + pair * PANEL_ROW,
                min(DEPTH, job.num_pairs - pair),
            )
            is_last = pair + depth == job.num_pairs
            ahead = (
                job.weights + task % job.num_panels * panel_bytes if is_last else weights + depth * PANEL_ROW
            )
            share = -(-min(DEPTH, job.num_pairs) * PANEL_ROW // -(-num_rows // TILE))
            for row in range(0, num_rows, TILE):
                sums, count = ones + v.VECTOR_BYTES + row * PANEL_ROW, min(TILE, num_rows - row)
                v.prefetch(ahead, share)
                ahead += share
                inputs = job.inputs + (start + row) * input_row + 4 * pair
                _multiply(sums, inputs, input_row, count, weights, depth, ones if pair else 0)
                for one in range(count if is_last else 0):
                    _finish(job, sums + one * PANEL_ROW, start + row + one, panel)


class Linear:
    def __init__(self, *modules: torch.nn.Linear, is_gated: bool = False) -> None:
        """Several modules become one, their outputs side by side. Gated, it is SiLU of one times the other."""

        def panels(parts: list[Tensor]) -> Tensor:
            if is_gated:
                return torch.cat([part.unflatten(0, (-1, PANEL // 2)) for part in parts], 1)
            whole = torch.cat(parts)
            return F.pad(whole, (0, 0, 0, -len(whole) % PANEL)).unflatten(0, (-1, PANEL))

        pairs = panels([module.weight for module in modules]).unflatten(2, (-1, 2))
        self.weights = pairs.transpose(1, 2).contiguous()
        self.bias = None if modules[0].bias is None else panels([module.bias[:, None] for module in modules])
        self.is_gated, self.width = is_gated, sum(module.out_features for module in modules) >> is_gated

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        (num_panels, num_pairs, _, _), num_rows = self.weights.shape, len(x)
        outputs = x.new_empty(num_rows, num_panels * PANEL >> self.is_gated)
        num_blocks = max(-(-num_rows // MAX_ROWS), -(-TASKS * torch.get_num_threads() // num_panels))
        task_rows = max(-(-num_rows // (num_blocks * TILE)), 8) * TILE
        weights, bias, inputs, added = map(_address, (self.weights, self.bias, x, residual))
        _project(
            weights,
            bias,
            num_pairs,
            num_panels,
            self.is_gated,
            inputs,
            added,
            outputs.data_ptr(),
            num_rows,
            task_rows,
        )
        return outputs[:, : self.width]


TASKS = 9
GatedLinear = partial(Linear, is_gated=True)


class Norm(NamedTuple):
    tickets: int
    inputs: int
    weights: int
    outputs: int
    num_rows: int
    width: int
    epsilon: float


@on_every_thread(Norm)
def _normalise(jobs: Any) -> None:
    job = jobs[0]
    size = 2 * job.width
    while True:
        first = 32 * v.take_ticket(job.tickets)
        if first >= job.num_rows:
            return
        for row in range(first * size, min(first + 32, job.num_rows) * size, size):
            squares = v.splat(0.0)
            for at in range(row, row + size, 32):
                x = v.load_bfloat(job.inputs + at)
                squares = v.fma(x, x, squares)
            scale = v.splat((v.sum_lanes(squares) / job.width + job.epsilon) ** -0.5)
            for at in range(0, size, 32):
                x = v.multiply(v.load_bfloat(job.inputs + row + at), scale)
                v.store_bfloat(job.outputs + row + at, v.multiply(x, v.load_bfloat(job.weights + at)))


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    x, normed = x.contiguous(), x.new_empty(x.shape)
    width = x.shape[-1]
    _normalise(_address(x), _address(weight), normed.data_ptr(), x.numel() // width, width, epsilon)
    return normed


def _address(x: Tensor | None) -> int:
    if x is None:
        return 0
    assert x.dtype == torch.bfloat16 and x.is_contiguous()
    return x.data_ptr()
