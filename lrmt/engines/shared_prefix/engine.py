"""Scheduling: which prefixes are held, which requests run, and when they leave."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import numpy as np
import torch

from lrmt.engines.base import Completion, Engine, Prefix, Request, TokenIds, common_length, refuse_overlong
from lrmt.engines.shared_prefix.attention import SegmentPiece, TailDecode, TailPrefill
from lrmt.engines.shared_prefix.cache import KVCache, Segment, Tails
from lrmt.engines.shared_prefix.decoder import Decoder
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.sampling import Generation, sample

Finished = list[tuple[Request, Completion]]


@dataclass(eq=False)
class _Group:
    """Waiting requests with one prefix. The instruction that starts their tails is held once too."""

    prefix: Prefix
    requests: deque[Request]
    shared: Segment | None = None


@dataclass(eq=False)
class _Cohort:
    """Sequences that started together, in the order of their rows."""

    tails: Tails
    generations: list[Generation]


class SharedPrefixEngine(Engine):
    def __init__(
        self,
        model: Any,
        stop_ids: Collection[int],
        window: int,
        chunks: DualChunk | None = None,
        max_batch: int = 256,
        max_prefixes: int = 1,
    ) -> None:
        """`model` is a transformers causal language model, which the engine takes apart."""
        self.stop_ids, self.window, self.chunks = frozenset(stop_ids), window, chunks or DualChunk()
        self.decoder = Decoder(model, self.chunks)
        self.max_batch, self.max_prefixes = max_batch, max_prefixes
        # A CPU wants its working set in cache; a GPU wants few, large launches.
        is_cuda = self.decoder.shape.device.type == "cuda"
        self.cohort_size, self.prefill_tokens = (128, 8192) if is_cuda else (64, 1024)
        self._held: dict[Segment, Prefix | None] = {}
        self._waiting: deque[_Group] = deque()
        self._running: list[_Cohort] = []
        self._refused: Finished = []
        self._num_computed = 0  # shared tokens that no request has been charged for yet

    def settings(self) -> dict[str, object]:
        shape = self.decoder.shape
        return {"device": shape.device.type, "dtype": str(shape.dtype), "max_batch": self.max_batch}

    def submit(self, requests: Sequence[Request]) -> None:
        by_prefix: dict[Prefix, list[Request]] = {}
        for request in requests:
            if not request.tail:
                raise ValueError("a request needs at least one token after its prefix")
            if refusal := refuse_overlong(request, self.window):
                self._refused.append((request, refusal))
            else:
                by_prefix.setdefault(request.prefix, []).append(request)
        for prefix, members in by_prefix.items():
            members.sort(key=lambda request: (-len(request.tail), request.tail))
            self._waiting.append(_Group(prefix, deque(members)))

    @torch.inference_mode()
    def step(self) -> Finished:
        finished, self._refused = self._refused, []
        try:
            return finished + (self._admit() if self._can_admit() else self._decode())
        except torch.OutOfMemoryError as error:
            return finished + self._shrink(str(error))

    def _can_admit(self) -> bool:
        if not self._waiting:
            return False
        group, num_running = self._waiting[0], sum(len(cohort.tails) for cohort in self._running)
        has_room = num_running + min(len(group.requests), self.cohort_size) <= self.max_batch
        return not self._running or (has_room and self._place_for(group.prefix) is not None)

    def _place_for(self, prefix: Prefix) -> Segment | None:
        """The segment that holds `prefix`, a new one, or the idle one nearest to it."""
        for segment, held in self._held.items():
            if held is prefix:
                return segment
        if len(self._held) < self.max_prefixes:
            return Segment(KVCache(self.decoder.shape, 1), self.decoder.scale)
        busy = {next(cohort.tails.shared.lineage()) for cohort in self._running}
        idle = (segment for segment in self._held if segment not in busy)
        return max(idle, key=lambda segment: common_length(segment.ids, prefix.ids), default=None)

    def _hold(self, prefix: Prefix) -> Segment:
        segment = self._place_for(prefix)
        assert segment is not None
        if self._held.get(segment) is not prefix:
            self._held[segment] = None  # until it is whole
            scale = self.decoder.scale * self.chunks.score_factor(len(prefix))
            num_kept = common_length(segment.ids, prefix.ids) if scale == segment.scale else 0
            segment.scale = scale
            self._fill(segment, prefix.ids, num_kept)
            self._held[segment] = prefix
        return segment

    def _fill(self, segment: Segment, ids: TokenIds, num_kept: int = 0) -> None:
        """Roll `segment` back to its first `num_kept` tokens and extend it to `ids`."""
        segment.ids = ids[:num_kept]
        if segment.cache.capacity < len(ids):
            segment.cache.resize(len(ids), keep=num_kept)
        while (done := len(segment.ids)) < len(ids):
            room_in_chunk = self.chunks.period - segment.stop % self.chunks.period
            piece = ids[done : done + min(self.prefill_tokens, room_in_chunk)]
            self.decoder(self._tensor(piece.tolist()), [SegmentPiece(segment, len(piece))], None)
            segment.ids = ids[: done + len(piece)]
            self._num_computed += len(piece)

    def _share(self, group: _Group) -> Segment:
        prefix = self._hold(group.prefix)
        tails = [request.tail[:-1] for request in group.requests]
        first, last = (np.array(pick(tails), np.int32) for pick in (min, max))
        stem = first[: common_length(first, last)]
        if len(stem) * (len(group.requests) - 1) < 32:  # too little saved to pay for a pass
            return prefix
        segment = Segment(KVCache(self.decoder.shape, 1), prefix.scale, parent=prefix)
        self._fill(segment, stem)
        return segment

    def _admit(self) -> Finished:
        group = self._waiting[0]
        shared = group.shared = group.shared or self._share(group)
        skip = shared.stop - len(group.prefix)
        # Longest first, so the first tail sets the width. Repeats of a prompt are prefilled once.
        max_prompts = max(1, 2 * self.prefill_tokens // (len(group.requests[0].tail) - skip))
        requests: list[Request] = []
        prompts: dict[tuple[int, ...], int] = {}
        for request in group.requests:
            is_full = request.tail not in prompts and len(prompts) == max_prompts
            if is_full or len(requests) == min(self.cohort_size, self.max_batch):
                break
            prompts.setdefault(request.tail, len(prompts))
            requests.append(request)
        tails = Tails(self.decoder.shape, shared, [len(prompt) - skip for prompt in prompts])
        part = TailPrefill(tails, self.chunks, self.decoder.shape.dtype)
        tokens = self._tensor([token for prompt in prompts for token in prompt[skip:]])
        logits = self.decoder(tokens, [part], tails.lengths.cumsum(0) - 1)
        assert logits is not None
        if len(prompts) < len(requests):
            rows = [prompts[request.tail] for request in requests]
            tails.repeat_rows(rows)
            logits = logits[rows]
        cohort = _Cohort(tails, [Generation(request, shared.stop) for request in requests])
        cohort.generations[0].cached_tokens -= min(self._num_computed, shared.stop)
        self._num_computed = 0
        for _ in requests:
            group.requests.popleft()
        if not group.requests:
            self._waiting.popleft()
        self._running.append(cohort)
        return self._advance([cohort], logits)

    def _decode(self) -> Finished:
        if not self._running:
            return []
        # Neighbours with the same segments attend to them in one call.
        self._running.sort(key=lambda cohort: [id(segment) for segment in cohort.tails.shared.lineage()])
        parts = [TailDecode(cohort.tails, self.chunks, self.decoder.shape.dtype) for cohort in self._running]
        tokens = [generation.token_ids[-1] for cohort in self._running for generation in cohort.generations]
        logits = self.decoder(self._tensor(tokens), parts, slice(None))
        assert logits is not None
        return self._advance(self._running, logits)

    def _advance(self, cohorts: list[_Cohort], logits: torch.Tensor) -> Finished:
        """Give each sequence its next token; those that end leave the batch."""
        generations = [generation for cohort in cohorts for generation in cohort.generations]
        finished = {}
        for generation, token in zip(generations, sample(logits, generations), strict=True):
            generation.token_ids.append(token)
            if completion := generation.completion(self.stop_ids):
                finished[generation.request] = completion
        orders = []
        for cohort in cohorts:
            is_kept = [generation.request not in finished for generation in cohort.generations]
            if not all(is_kept):
                orders.append((cohort, cohort.tails.keep_rows(is_kept)))
        for cohort, order in orders:  # only now, so that running out of memory above loses no request
            cohort.generations = [cohort.generations[row] for row in order]
        self._running = [cohort for cohort in self._running if cohort.generations]
        return list(finished.items())

    def _shrink(self, error: str) -> Finished:
        """After running out of memory, start the unfinished requests again in batches of half the size."""
        running = [generation.request for cohort in self._running for generation in cohort.generations]
        groups = [list(members) for _, members in groupby(running, key=lambda request: request.prefix)]
        groups += [list(group.requests) for group in self._waiting]
        self._running, self._waiting = [], deque()
        if self.max_batch == 1:
            failure = Completion("error", error=f"out of memory: {error}", is_retryable=True)
            return [(request, failure) for request in chain(*groups)]
        self.max_batch //= 2
        self.prefill_tokens = max(self.prefill_tokens // 2, 256)
        for members in groups:
            self.submit(members)
        return []

    def _tensor(self, ids: list[int]) -> torch.Tensor:
        return torch.tensor(ids, device=self.decoder.shape.device)
