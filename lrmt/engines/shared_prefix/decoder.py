"""The forward pass of a Llama-style model over packed tokens, on the modules that transformers loaded."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lrmt.engines.shared_prefix.attention import Attention, Part
from lrmt.engines.shared_prefix.cache import CacheShape
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.operations import Operations, choose_operations


class _Layer:
    def __init__(self, layer: Any, ops: Operations) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.input_norm, self.mlp_norm = layer.input_layernorm, layer.post_attention_layernorm
        self.query_norm, self.key_norm = (
            getattr(attention, "q_norm", None),
            getattr(attention, "k_norm", None),
        )
        self.qkv = ops.linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output = ops.linear(attention.o_proj)
        self.up, self.down = ops.gated_linear(mlp.gate_proj, mlp.up_proj), ops.linear(mlp.down_proj)


class Decoder:
    @torch.inference_mode()
    def __init__(self, model: Any, chunks: DualChunk) -> None:
        """Takes `model` apart layer by layer, so that its weights never exist twice."""
        body, config = model.model, model.config
        self.embed, self.rotary, self.final_norm = body.embed_tokens, body.rotary_emb, body.norm
        self.chunks = chunks
        self.scale: float = body.layers[0].self_attn.scaling
        head_size = body.layers[0].self_attn.head_dim
        self.shape = CacheShape(
            len(body.layers), config.num_key_value_heads, head_size, model.dtype, model.device
        )
        self.ops = choose_operations(model)
        self.head = self.ops.linear(model.lm_head)
        self.layers = []
        while len(body.layers):
            self.layers.append(_Layer(body.layers.pop(0), self.ops))

    def __call__(self, tokens: Tensor, parts: Sequence[Part], wanted: Tensor | slice | None) -> Tensor | None:
        """Store the keys and values of `tokens`, and return the logits after the `wanted` ones."""
        hidden = self.embed(tokens)

        def rotary(positions: Tensor) -> list[Tensor]:
            return [angle[0, :, None] for angle in self.rotary(hidden, positions[None])]

        is_plain = all(part.stop <= self.chunks.period and part.shared.scale == self.scale for part in parts)
        attention = (self.ops.attention if is_plain else Attention)(parts, self.chunks, rotary)
        num_heads = self.shape.num_heads
        for index, layer in enumerate(self.layers):
            heads = layer.qkv(self._norm(layer.input_norm, hidden)).unflatten(1, (-1, self.shape.head_size))
            query, key, value = heads.tensor_split((-2 * num_heads, -num_heads), dim=1)
            attention.store(index, self._norm(layer.key_norm, key), value)
            is_last = layer is self.layers[-1]
            if is_last and wanted is None:
                return None
            attended = attention(index, self._norm(layer.query_norm, query))
            if is_last:
                hidden, attended = hidden[wanted], attended[wanted]
            hidden = layer.output(attended, hidden)
            hidden = layer.down(layer.up(self._norm(layer.mlp_norm, hidden)), hidden)
        return self.head(self._norm(self.final_norm, hidden))

    def _norm(self, module: Any, x: Tensor) -> Tensor:
        return x if module is None else self.ops.rms_norm(x, module.weight, module.variance_epsilon)
