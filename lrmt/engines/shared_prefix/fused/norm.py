"""RMS norm in bfloat16, in one pass over memory."""

from typing import Any, NamedTuple

from torch import Tensor

from lrmt.engines.shared_prefix.fused import vectors as v
from lrmt.engines.shared_prefix.fused.threads import address, on_every_thread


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
    _normalise(address(x), address(weight), normed.data_ptr(), x.numel() // width, width, epsilon)
    return normed
