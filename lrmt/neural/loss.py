"""Label-smoothed cross-entropy that never holds all the logits.

With NLLB's 256,206 tokens they would take a megabyte for each target token, several times over. The gradients
are therefore worked out chunk by chunk, along with the loss.
"""

from typing import Any

import torch
from torch import Tensor

CHUNK_LOGITS = 1 << 26


def vocabulary_loss(
    hidden: Tensor, weight: Tensor, labels: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """The smoothed loss and the negative log-likelihood, summed, of hidden [tokens, width] @ weight.T"""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    with torch.autocast(device, enabled=False):
        return _ChunkedLoss.apply(hidden, weight, labels, smoothing, dtype, torch.is_grad_enabled())


class _ChunkedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        labels: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        is_training: bool,
    ) -> tuple[Tensor, Tensor]:
        size, rows = len(weight), weight.to(dtype)
        loss, nll = torch.zeros(2, device=hidden.device).unbind()
        hidden_grads, weight_grad = [], None
        step = max(1, CHUNK_LOGITS // size)
        for chunk, wanted in zip(hidden.to(dtype).split(step), labels[:, None].split(step), strict=True):
            log_probs = (chunk @ rows.T).log_softmax(-1, dtype=torch.float32)
            missed = -log_probs.gather(1, wanted).sum()
            nll = nll + missed
            loss = loss + (1 - smoothing) * missed - (smoothing / size * log_probs.sum() if smoothing else 0)
            if not is_training:
                continue
            errors = log_probs.exp_().sub_(smoothing / size) if smoothing else log_probs.exp_()
            errors = errors.scatter_(1, wanted, errors.gather(1, wanted) - (1 - smoothing)).to(dtype)
            hidden_grads.append(errors @ rows)
            if not ctx.needs_input_grad[1]:
                continue
            if weight_grad is None:
                weight_grad = (errors.T @ chunk).to(weight.dtype)
            elif dtype == weight.dtype:
                weight_grad.addmm_(errors.T, chunk)
            else:
                weight_grad += errors.T @ chunk
        if is_training:
            ctx.grads = torch.cat(hidden_grads).to(hidden.dtype), weight_grad
        ctx.mark_non_differentiable(nll)
        return loss, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grads, ctx.grads = ctx.grads, None
        return *(grad if grad is None else grad.mul_(scale) for grad in grads), None, None, None, None
