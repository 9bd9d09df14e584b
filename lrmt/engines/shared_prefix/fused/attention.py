"""A pass's attention as two kernel calls a layer, with no tensor in between."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lrmt.engines.shared_prefix.attention import Attention, Part, Rotary
from lrmt.engines.shared_prefix.cache import KVCache
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.fused import flash


class FusedAttention(Attention):
    """For bfloat16 on a CPU, with every token in the first chunk."""

    def __init__(self, parts: Sequence[Part], chunks: DualChunk, rotary: Rotary) -> None:
        super().__init__(parts, chunks, rotary)
        self.scale = parts[0].shared.scale * math.log2(math.e)
        self.cos, self.sin = (angle.contiguous() for angle in self.angles[0])
        head_size = self.cos.shape[-1]
        caches: list[KVCache] = []
        spans: list[ArrayLike] = []
        for span in self.spans:
            assert isinstance(span.tokens, slice)
            spans.append([[span.tokens.start, span.tokens.stop, len(caches), 0, span.columns.stop, 0]])
            caches.append(span.segment.cache)
        for part, tokens in self.parts:
            cache, first_columns, counts = part.new_columns()
            stops, ones = tokens.start + counts.cumsum(), np.ones_like(counts)
            skipped = 2 * (np.arange(len(counts)) * cache.layers[0].stride(1) + part.first_own * head_size)
            seen = first_columns - part.first_own + 1
            spans.append(np.stack([stops - counts, stops, ones * len(caches), skipped, seen, ones], 1))
            caches.append(cache)
        self.table = np.concatenate(spans)
        layers = zip(*(cache.layers for cache in caches), strict=True)
        self.caches = np.array(
            [[(one.data_ptr(), 2 * one.stride(2), 2 * one.stride(0)) for one in layer] for layer in layers]
        )
        fixed = self.table.ctypes.data, len(self.table), self.cos.data_ptr(), self.sin.data_ptr()
        self.layouts = [(layer.ctypes.data, *fixed, self.num_heads, head_size) for layer in self.caches]

    def store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        flash.store(*self.layouts[layer], *_rows(keys), *_rows(values))

    def __call__(self, layer: int, queries: Tensor) -> Tensor:
        num_tokens, group = len(queries), queries.shape[1] // self.num_heads
        outputs = queries.new_empty(queries.shape)
        task_tokens = _task_tokens(num_tokens, self.num_heads, group, torch.get_num_threads())
        sizes = group, num_tokens, task_tokens
        flash.attend(*self.layouts[layer], *_rows(queries), *sizes, outputs.data_ptr(), self.scale)
        return outputs.flatten(1)


def _rows(x: Tensor) -> tuple[int, int]:
    """The address of [tokens, heads, head size], and the bytes from a token to the next."""
    assert x.dtype == torch.bfloat16 and x[0].is_contiguous()
    return x.data_ptr(), 2 * x.stride(0)


@lru_cache
def _task_tokens(num_tokens: int, num_heads: int, group: int, num_threads: int) -> int:
    """The size with which the busiest thread ends first. Packing keys costs as much as about 11 rows."""

    def cost(size: int) -> float:
        num_tasks = num_heads * -(-num_tokens // size)
        return -(-num_tasks // num_threads) * (-(-size * group // 16) + 0.7)

    return min(range(1, min(flash.MAX_ROWS // group, num_tokens) + 1), key=cost)
