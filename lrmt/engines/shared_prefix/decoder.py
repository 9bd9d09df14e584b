"""The forward pass of a Llama-style model over packed tokens, on the modules that transformers loaded."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lrmt.engines.shared_prefix.attention import Attention
from lrmt.engines.shared_prefix.cache import CacheShape
from lrmt.engines.shared_prefix.kernels import Linear, rms_norm, rotate


def _norm(module: Any, x: Tensor) -> Tensor:
    return x if module is None else rms_norm(x, module.weight, module.variance_epsilon)


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.input_norm, self.mlp_norm = layer.input_layernorm, layer.post_attention_layernorm
        self.query_norm, self.key_norm = (
            getattr(attention, "q_norm", None),
            getattr(attention, "k_norm", None),
        )
        self.qkv = Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output = Linear(attention.o_proj)
        self.gate, self.up, self.down = Linear(mlp.gate_proj), Linear(mlp.up_proj), Linear(mlp.down_proj)

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self.output(attended, "add", hidden)
        normed = _norm(self.mlp_norm, hidden)
        gate = F.silu(self.gate(normed), inplace=True)  # oneDNN's fused form is a third slower with AVX2
        return self.down(self.up(normed, "mul", gate), "add", hidden)


class Decoder:
    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        """Takes `model` apart layer by layer, so that its weights never exist twice."""
        body, config = model.model, model.config
        self.embed, self.rotary, self.final_norm = body.embed_tokens, body.rotary_emb, body.norm
        self.scale: float = body.layers[0].self_attn.scaling
        head_size = body.layers[0].self_attn.head_dim
        self.shape = CacheShape(
            len(body.layers), config.num_key_value_heads, head_size, model.dtype, model.device
        )
        self.head = Linear(model.lm_head)
        self.layers = []
        while len(body.layers):
            self.layers.append(_Layer(body.layers.pop(0)))

    def __call__(self, tokens: Tensor, attention: Attention, wanted: Tensor | slice | None) -> Tensor | None:
        """Store the keys and values of `tokens`, and return the logits after the `wanted` ones."""
        hidden = self.embed(tokens)
        angles = {
            back: [angle[0, :, None] for angle in self.rotary(hidden, positions[None])]
            for back, positions in attention.rotary_positions.items()
        }
        num_heads = self.shape.num_heads
        for index, layer in enumerate(self.layers):
            heads = layer.qkv(_norm(layer.input_norm, hidden)).unflatten(1, (-1, self.shape.head_size))
            query, key, value = heads.tensor_split((-2 * num_heads, -num_heads), dim=1)
            attention.store(index, rotate(_norm(layer.key_norm, key), *angles[0]), value)
            is_last = layer is self.layers[-1]
            if is_last and wanted is None:
                return None
            query = _norm(layer.query_norm, query).unflatten(1, (num_heads, -1)).transpose(0, 1)
            attended = attention(index, {back: rotate(query, *angle) for back, angle in angles.items()})
            hidden = (
                layer.finish(hidden[wanted], attended[wanted]) if is_last else layer.finish(hidden, attended)
            )
        return self.head(_norm(self.final_norm, hidden))
