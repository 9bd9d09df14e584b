"""Which kernels a model runs on: torch's, or lrmt's own where those are faster."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lrmt.engines.shared_prefix import kernels
from lrmt.engines.shared_prefix.attention import Attention

MakeProjection = Callable[..., Callable[..., Tensor]]


@dataclass(frozen=True)
class Operations:
    linear: MakeProjection = kernels.Linear
    gated_linear: MakeProjection = kernels.GatedLinear
    rms_norm: Callable[[Tensor, Tensor, float], Tensor] = kernels.rms_norm
    attention: type[Attention] = Attention
    """For passes that Dual Chunk Attention does not change."""


def cpu_gains_from_fusing() -> bool:
    """With AMX, torch has matrix units that the fused kernels do not use."""
    features = torch.cpu.get_capabilities()
    return sys.platform == "linux" and bool(features.get("avx512_bf16")) and not features.get("amx_bf16")


def choose_operations(model: Any) -> Operations:
    config, head_size = model.config, model.model.layers[0].self_attn.head_dim
    fits = head_size in (64, 128) and config.hidden_size % 64 == config.intermediate_size % 32 == 0
    if not (
        model.device.type == "cpu" and model.dtype == torch.bfloat16 and fits and cpu_gains_from_fusing()
    ):
        return Operations()
    from lrmt.engines.shared_prefix.fused.attention import FusedAttention
    from lrmt.engines.shared_prefix.fused.norm import rms_norm
    from lrmt.engines.shared_prefix.fused.projection import Linear

    return Operations(Linear, partial(Linear, is_gated=True), rms_norm, FusedAttention)
