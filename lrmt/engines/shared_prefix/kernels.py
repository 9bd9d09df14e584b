"""The fastest form on each device of the few operations that the engine spends its time in."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten
MASKED = -1e30  # finite, so that a row with no visible key gets no weight in a merge rather than NaN


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Linear:
    """A projection, with the activation or the elementwise product or sum after it fused on x86."""

    def __init__(self, *modules: torch.nn.Linear) -> None:
        """Several modules become one, their outputs side by side."""
        weight = torch.cat([module.weight for module in modules]) if modules[1:] else modules[0].weight
        self.bias = None if modules[0].bias is None else torch.cat([module.bias for module in modules])
        self.is_packed = weight.device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))
        # Without bf16 instructions, widening gives the same products eight times as fast.
        self.is_widened = weight.device.type == "cpu" and not (
            weight.dtype == torch.float32
            or (weight.dtype == torch.bfloat16 and has_fast_bfloat16(weight.device))
        )
        if self.is_widened:
            weight, self.bias = weight.float(), None if self.bias is None else self.bias.float()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256) if self.is_packed else weight

    def __call__(
        self, x: Tensor, then: Literal["none", "swish", "mul", "add"] = "none", other: Tensor | None = None
    ) -> Tensor:
        if self.is_widened:
            return self._apply(x.float(), then, None if other is None else other.float()).to(x.dtype)
        return self._apply(x, then, other)

    def _apply(self, x: Tensor, then: str, other: Tensor | None) -> Tensor:
        if self.is_packed and other is None:
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, then, [], "")
        if self.is_packed:
            return torch.ops.mkldnn._linear_pointwise.binary(x, other, self.weight, self.bias, then)
        y = F.linear(x, self.weight, self.bias)
        if other is not None:
            return y.mul_(other) if then == "mul" else y.add_(other)
        return F.silu(y, inplace=True) if then == "swish" else y


def rms_norm(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if x.is_cuda:
        return F.rms_norm(x, weight.shape, weight, epsilon)
    # On a CPU, torch's own makes twice as many passes over x.
    scale = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    scale.square_().div_(x.shape[-1]).add_(epsilon).rsqrt_()
    return (x * scale.to(x.dtype)).mul_(weight)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary embedding of `x` [..., head size], as a new contiguous tensor."""
    half = x.shape[-1] // 2
    rotated = torch.mul(x, cos, out=x.new_empty(x.shape))
    rotated[..., :half].addcmul_(x[..., half:], sin[..., :half], value=-1)
    rotated[..., half:].addcmul_(x[..., :half], sin[..., half:])
    return rotated


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    is_causal: bool = False,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The output [batch, heads, queries, head size] and the log-sum-exp [batch, heads, queries].

    Keys and values may have fewer heads than the query. `mask` is added to the scores.
    """
    if not query.is_cuda:
        return aten._scaled_dot_product_flash_attention_for_cpu(
            query, key, value, is_causal=is_causal, attn_mask=mask, scale=scale
        )
    if (
        mask is None
        and query.dtype != torch.float32
        and torch.cuda.get_device_capability(query.device)[0] >= 8
    ):
        return aten._scaled_dot_product_flash_attention(query, key, value, is_causal=is_causal, scale=scale)[
            :2
        ]
    if (groups := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    if mask is not None:  # only tails are masked, and they are short
        return attend_densely(query, key, value, scale, mask)
    output, lse = aten._scaled_dot_product_efficient_attention(
        query, key, value, None, True, is_causal=is_causal, scale=scale
    )[:2]
    return output, lse[..., : query.shape[2]]  # the kernel pads it


def attend_densely(
    query: Tensor, key: Tensor, value: Tensor, scale: float, mask: Tensor
) -> tuple[Tensor, Tensor]:
    scores = (query @ key.transpose(2, 3)).float().mul_(scale).add_(mask)
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def merge(output: Tensor, lse: Tensor, other_output: Tensor, other_lse: Tensor) -> tuple[Tensor, Tensor]:
    """Attention over the union of two sets of keys, from that over each. Overwrites `output`."""
    share = torch.sigmoid(other_lse - lse).unsqueeze(-1).to(output.dtype)
    return output.lerp_(other_output, share), torch.logaddexp(lse, other_lse)
