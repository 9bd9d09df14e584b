"""Muon (Jordan et al., 2024), with which a small model learns in about half the time that AdamW needs.

`torch.optim.Muon` computes in bfloat16, which most CPUs only emulate, and takes one matrix at a time.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
ITERATIONS = 5


class Muon(torch.optim.AdamW):
    """AdamW, but the matrices of a group marked `is_orthogonal` move along their orthogonalised momentum."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._step_supports_amp_scaling = False  # so that the scaler itself skips a step that overflowed

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"] if group.get("is_orthogonal") else ():
                by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                updates = _orthogonalised(torch.stack([self._direction(one, group) for one in weights]))
                for weight, update in zip(weights, updates, strict=True):
                    # At this scale AdamW's learning rate suits both (Liu et al., 2025).
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(update, alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)
                    weight.grad = None  # which AdamW passes over
        return super().step(closure)

    def _direction(self, weight: Any, group: dict[str, Any]) -> Tensor:
        state, decay = self.state[weight], group["betas"][0]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - decay), decay)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """[count, rows, columns], with every singular value brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
