"""The fastest form on each device of the few operations that the engine spends its time in."""

import math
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
    """A projection. On x86 its weights are packed once, and a product or sum that follows it is fused."""

    def __init__(self, *modules: torch.nn.Linear) -> None:
        """Several modules become one, their outputs side by side."""
        weight = torch.cat([module.weight for module in modules]) if modules[1:] else modules[0].weight
        bias = None if modules[0].bias is None else torch.cat([module.bias for module in modules])
        if not weight.is_cuda and not (weight.dtype == torch.bfloat16 and has_fast_bfloat16(weight.device)):
            # Without 16-bit instructions, fp32 gives the same products eight times as fast.
            weight, bias = weight.float(), None if bias is None else bias.float()
        self.is_packed = not weight.is_cuda and bool(torch.cpu.get_capabilities().get("avx2"))
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256) if self.is_packed else weight
        self.bias = bias

    def __call__(self, x: Tensor, other: Tensor | None = None, then: Literal["mul", "add"] = "add") -> Tensor:
        wide = x.to(self.weight.dtype)
        if not self.is_packed:
            y = F.linear(wide, self.weight, self.bias)
            y = y if other is None else y.mul_(other) if then == "mul" else y.add_(other)
        elif other is None:
            y = torch.ops.mkldnn._linear_pointwise(wide, self.weight, self.bias, "none", [], "")
        else:
            y = torch.ops.mkldnn._linear_pointwise.binary(
                wide, other.to(wide.dtype), self.weight, self.bias, then
            )
        return y.to(x.dtype)


class GatedLinear:
    """SiLU of one projection times another."""

    def __init__(self, gate: torch.nn.Linear, up: torch.nn.Linear) -> None:
        self.gate, self.up = Linear(gate), Linear(up)

    def __call__(self, x: Tensor) -> Tensor:
        gate = F.silu(self.gate(x), inplace=True)  # oneDNN's fused form is a third slower with AVX2
        return self.up(x, gate, "mul")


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


def attend_to_shared(query: Tensor, key: Tensor, value: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """`attend` for a batch of one. With few queries, a CPU's threads share out the keys instead."""
    num_rows, num_keys, num_threads = query.shape[2], key.shape[2], torch.get_num_threads()
    num_tasks = query.shape[1] * -(-num_rows // (256 if num_rows >= 768 else 64 if num_rows >= 192 else 32))
    num_pieces = min(num_threads // math.gcd(num_tasks, num_threads), num_keys // 512)
    if query.is_cuda or num_pieces < 2 or num_tasks > 8 * num_threads:
        return attend(query, key, value, scale)
    even = num_keys - num_keys % num_pieces
    keys, values = (part[0, :, :even].unflatten(1, (num_pieces, -1)).transpose(0, 1) for part in (key, value))
    outputs, lses = attend(query.expand(num_pieces, -1, -1, -1), keys, values, scale)
    result, *others = zip(outputs.split(1), lses.split(1), strict=True)
    if even < num_keys:
        others.append(attend(query, key[:, :, even:], value[:, :, even:], scale))
    for other in others:
        result = merge(*result, *other)
    return result


def attend_densely(
    query: Tensor, key: Tensor, value: Tensor, scale: float, mask: Tensor
) -> tuple[Tensor, Tensor]:
    scores = (query @ key.transpose(2, 3)).float().mul_(scale).add_(mask)
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def merge(output: Tensor, lse: Tensor, other_output: Tensor, other_lse: Tensor) -> tuple[Tensor, Tensor]:
    """Attention over the union of two sets of keys, from that over each. Overwrites `output`."""
    share = torch.sigmoid(other_lse - lse).unsqueeze(-1).to(output.dtype)
    return output.lerp_(other_output, share), torch.logaddexp(lse, other_lse)
