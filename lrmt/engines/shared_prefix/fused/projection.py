"""Matrix products in bfloat16 that fetch the next weights meanwhile: a fifth faster than oneDNN's."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lrmt.engines.shared_prefix.fused import vectors as v
from lrmt.engines.shared_prefix.fused.threads import address, inline, on_every_thread

PANEL, PANEL_ROW = 64, 256
"""Outputs that are computed together, and the bytes of their weights for a pair of inputs."""
TILE, MAX_ROWS, DEPTH = 6, 264, 384
"""Rows in registers; rows in a task; pairs of inputs whose weights are used while in cache."""

TASKS_A_THREAD = 9
LOG2_E = math.log2(math.e)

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
            odds = v.exp2(v.multiply(v.maximum(gate, v.splat(-80.0)), v.splat(-LOG2_E)))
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
    task = v.take_ticket(job.tickets)  # each is taken one ahead, to know which weights come next
    while task // job.num_panels * job.task_rows < job.num_rows:
        start, panel = task // job.num_panels * job.task_rows, task % job.num_panels
        num_rows, task = min(job.task_rows, job.num_rows - start), v.take_ticket(job.tickets)
        for pair in range(0, job.num_pairs, DEPTH):
            weights = job.weights + panel * panel_bytes + pair * PANEL_ROW
            depth = min(DEPTH, job.num_pairs - pair)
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
        """The modules' outputs side by side or, gated, SiLU of the first times the second."""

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
        num_blocks = max(-(-num_rows // MAX_ROWS), -(-TASKS_A_THREAD * torch.get_num_threads() // num_panels))
        task_rows = max(-(-num_rows // (num_blocks * TILE)), 8) * TILE
        weights, bias, inputs, added = map(address, (self.weights, self.bias, x, residual))
        layer = weights, bias, num_pairs, num_panels, self.is_gated
        _project(*layer, inputs, added, outputs.data_ptr(), num_rows, task_rows)
        return outputs[:, : self.width]
