"""Attention for one forward pass: own tokens and shared segments apart, merged by log-sum-exp.

Tokens are packed, with no padding. Queries and outputs are [KV heads, tokens, group, head size], so
that all the queries of one KV head are the rows of a single matrix product with a shared segment.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from lrmt.engines.shared_prefix.cache import KVCache, Segment, Tails
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.kernels import MASKED, attend, attend_to_shared, merge, rotate

Queries = Mapping[int, Tensor]
"""The queries, rotated for keys 0, 1 or 2 chunks back."""
Attended = tuple[Tensor, Tensor]
Rotary = Callable[[Tensor], Sequence[Tensor]]
"""From positions to their cosines and sines, each [tokens, 1, head size]."""
NewColumns = tuple[KVCache, np.ndarray, np.ndarray]
"""Where a pass writes: a cache, and for each of its rows the first column and how many."""


class SegmentPiece:
    """The next tokens of a segment, all in one chunk."""

    chunks_back = (0,)

    def __init__(self, segment: Segment, num_tokens: int) -> None:
        self.shared = segment
        self.first_own = len(segment.ids)
        self.columns = slice(self.first_own, self.first_own + num_tokens)
        self.stop = segment.stop + num_tokens
        self.positions = torch.arange(num_tokens, device=segment.cache.layers[0].device) + segment.stop

    def new_columns(self) -> NewColumns:
        return self.shared.cache, np.array([self.first_own]), np.array([len(self.positions)])

    def store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        cache = self.shared.cache.layers[layer]
        cache[0, 0, :, self.columns], cache[1, 0, :, self.columns] = (
            keys.transpose(0, 1),
            values.transpose(0, 1),
        )

    def attend(self, layer: int, queries: Queries) -> Attended:
        keys, values = self.shared.cache.layers[layer][:, 0, :, None, self.columns]
        output, lse = attend(queries[0].transpose(1, 2), keys, values, self.shared.scale, is_causal=True)
        return output.transpose(1, 2), lse.transpose(1, 2)


class _TailPass:
    """What prefilling and decoding tails have in common."""

    first_own = 0

    def __init__(self, tails: Tails, chunks: DualChunk, dtype: torch.dtype, is_prefill: bool) -> None:
        self.tails, self.shared, self.stop = tails, tails.shared, tails.shared.stop + tails.width
        self.key_positions, self.is_token = tails.layout()
        query_positions = self.key_positions if is_prefill else self.shared.stop - 1 + tails.lengths[:, None]
        is_visible = self.is_token[:, None, :]
        if self.shared.stop // chunks.period == (self.stop - 1) // chunks.period:
            # Padding follows the prompts, so in a prefill causality alone hides it.
            visible = {0: None if is_prefill else is_visible}
        else:
            ours, theirs = query_positions[:, :, None], self.key_positions[:, None, :]
            gap = (ours // chunks.period - theirs // chunks.period).clamp(max=2)
            visible = {back: is_visible & (theirs <= ours) & (gap == back) for back in range(3)}
        self.masks = {
            back: None
            if seen is None
            else torch.where(seen, 0.0, max(MASKED, torch.finfo(dtype).min)).to(dtype)[:, None]
            for back, seen in visible.items()
        }
        self.chunks_back = tuple(self.masks)

    def _attend(self, layer: int, queries: Queries, arrange: Callable[[Tensor], Tensor]) -> Attended:
        keys, values = self.tails.cache.layers[layer][:, :, :, : self.tails.width]
        result, *others = (
            attend(arrange(queries[back]), keys, values, self.shared.scale, mask is None, mask)
            for back, mask in self.masks.items()
        )
        for other in others:
            result = merge(*result, *other)
        return result


class TailPrefill(_TailPass):
    def __init__(self, tails: Tails, chunks: DualChunk, dtype: torch.dtype) -> None:
        super().__init__(tails, chunks, dtype, is_prefill=True)
        self.rows, self.columns = self.is_token.nonzero(as_tuple=True)
        self.positions = self.key_positions[self.rows, self.columns]
        # Padding repeats a real token: whatever is masked must still be finite.
        self.padded = self.is_token.flatten().cumsum(0) - 1

    def new_columns(self) -> NewColumns:
        lengths = self.tails.lengths.numpy()
        return self.tails.cache, np.zeros_like(lengths), lengths

    def store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        cache = self.tails.cache.layers[layer][:, :, :, : self.tails.width]
        for kind, packed in enumerate((keys, values)):
            cache[kind] = (
                packed.index_select(0, self.padded).unflatten(0, self.is_token.shape).transpose(1, 2)
            )

    def attend(self, layer: int, queries: Queries) -> Attended:
        def pad(query: Tensor) -> Tensor:
            padded = query.transpose(0, 1).index_select(0, self.padded)
            return padded.flatten(1, 2).unflatten(0, self.is_token.shape).transpose(1, 2)

        output, lse = self._attend(layer, queries, pad)
        heads = (queries[0].shape[0], -1)
        return (
            output[self.rows, :, self.columns].unflatten(1, heads).transpose(0, 1),
            lse[self.rows, :, self.columns].unflatten(1, heads).transpose(0, 1),
        )


class TailDecode(_TailPass):
    def __init__(self, tails: Tails, chunks: DualChunk, dtype: torch.dtype) -> None:
        tails.grow()
        super().__init__(tails, chunks, dtype, is_prefill=False)
        self.rows, self.columns = torch.arange(len(tails), device=tails.lengths.device), tails.lengths - 1
        self.positions = self.shared.stop + self.columns

    def new_columns(self) -> NewColumns:
        return self.tails.cache, self.columns.numpy(), np.ones(len(self.columns), np.int64)

    def store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        cache = self.tails.cache.layers[layer]
        cache[0][self.rows, :, self.columns], cache[1][self.rows, :, self.columns] = keys, values

    def attend(self, layer: int, queries: Queries) -> Attended:
        output, lse = self._attend(layer, queries, lambda query: query.transpose(0, 1))
        return output.transpose(0, 1), lse.transpose(0, 1)


Part = SegmentPiece | TailPrefill | TailDecode


@dataclass(frozen=True)
class _SharedSpan:
    """Tokens that attend to the same columns of a segment, rotated alike."""

    tokens: slice | Tensor
    segment: Segment
    columns: slice
    chunks_back: int


class Attention:
    """The plan of one pass, made once and used by every layer."""

    def __init__(self, parts: Sequence[Part], chunks: DualChunk, rotary: Rotary) -> None:
        self.positions = torch.cat([part.positions for part in parts])
        self.num_heads = parts[0].shared.cache.layers[0].shape[2]
        self.parts, start = [], 0
        for part in parts:
            self.parts.append((part, slice(start, start := start + len(part.positions))))
        self.spans = self._plan_spans(chunks)
        used = {span.chunks_back for span in self.spans} | {
            back for part in parts for back in part.chunks_back
        }
        self.angles = {back: rotary(chunks.rotary_positions(self.positions, back)) for back in used}

    def _plan_spans(self, chunks: DualChunk) -> list[_SharedSpan]:
        runs: list[tuple[Segment, slice]] = []
        lineages = [(list(part.shared.lineage()), tokens) for part, tokens in self.parts]
        for depth in range(max(len(lineage) for lineage, _ in lineages)):
            at_depth = [(lineage[depth] if lineage[depth:] else None, tokens) for lineage, tokens in lineages]
            for segment, neighbours in groupby(at_depth, key=lambda pair: pair[0]):
                slices = [tokens for _, tokens in neighbours]
                if segment:
                    runs.append((segment, slice(slices[0].start, slices[-1].stop)))
        spans = []
        chunk_of = self.positions // chunks.period
        for segment, run in runs:
            query_chunks = chunk_of[run].unique().tolist()
            for chunk in query_chunks:
                tokens = (chunk_of[run] == chunk).nonzero()[:, 0] + run.start if query_chunks[1:] else run
                for back, start, stop in chunks.spans(chunk, segment.start, segment.stop):
                    spans.append(
                        _SharedSpan(tokens, segment, slice(start - segment.start, stop - segment.start), back)
                    )
        return spans

    def store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        """Rotate the new keys, and keep them and the values, each [tokens, KV heads, head size]."""
        keys = rotate(keys, *self.angles[0])
        for part, tokens in self.parts:
            part.store(layer, keys[tokens], values[tokens])

    def __call__(self, layer: int, unrotated: Tensor) -> Tensor:
        """From queries [tokens, heads, head size] to the output [tokens, all heads side by side]."""
        grouped = unrotated.unflatten(1, (self.num_heads, -1)).transpose(0, 1)
        queries = {back: rotate(grouped, *angle) for back, angle in self.angles.items()}
        num_heads, num_tokens, group, head_size = queries[0].shape
        result = queries[0].new_empty(num_tokens, num_heads, group, head_size)
        output = result.transpose(0, 1)
        lse = torch.empty(output.shape[:3], device=output.device)
        for part, tokens in self.parts:
            own = {back: queries[back][:, tokens] for back in part.chunks_back}
            output[:, tokens], lse[:, tokens] = part.attend(layer, own)
        for span in self.spans:
            keys, values = span.segment.cache.layers[layer][:, :, :, span.columns]
            query = queries[span.chunks_back][:, span.tokens].flatten(1, 2)[None]
            shared = (
                part[0].unflatten(1, (-1, group))
                for part in attend_to_shared(query, keys, values, span.segment.scale)
            )
            output[:, span.tokens], lse[:, span.tokens] = merge(
                output[:, span.tokens], lse[:, span.tokens], *shared
            )
        return result.flatten(1)
