"""A request in progress, and the choice of its next token."""

import random
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from lrmt.engines.base import Completion, Request

BLOCK = 128
CACHED_LOGITS = 400_000
"""A CPU weighs so many at a time, to keep them in its cache between passes."""


class Generation:
    def __init__(self, request: Request, cached_tokens: int) -> None:
        self.request, self.cached_tokens = request, cached_tokens
        self.token_ids: list[int] = []
        self.draws = random.Random(request.seed)  # its own, so that the batch around it changes nothing

    def completion(self, stop_ids: Collection[int]) -> Completion | None:
        """The result, once the last token has ended the output."""
        has_stopped = self.token_ids[-1] in stop_ids and not self.request.ignore_eos
        if not has_stopped and len(self.token_ids) < self.request.max_tokens:
            return None
        return Completion(
            "stop" if has_stopped else "length",
            self.token_ids[:-1] if has_stopped else self.token_ids,
            prompt_tokens=self.request.num_prompt_tokens,
            cached_tokens=self.cached_tokens,
            output_tokens=len(self.token_ids),
        )


def sample(logits: Tensor, generations: Sequence[Generation]) -> list[int]:
    """A token for each row of `logits` [sequences, vocabulary].

    It finds a block of the vocabulary, then a token in it: maxima and sums are vectorised on a CPU,
    where argmax and cumulative sums over a whole row are not.
    """
    if short := -logits.shape[1] % BLOCK:
        logits = torch.nn.functional.pad(logits, (0, short), value=-torch.inf)
    blocks, rows = logits.unflatten(1, (-1, BLOCK)), torch.arange(len(logits), device=logits.device)
    peak, block = blocks.amax(2).max(1)
    tokens = block * BLOCK + blocks[rows, block].argmax(1)
    temperatures = [generation.request.temperature or 0.0 for generation in generations]
    if any(temperatures):
        temperature = torch.tensor(temperatures, device=logits.device)
        draws = [[generation.draws.random(), generation.draws.random()] for generation in generations]
        first, second = torch.tensor(draws, device=logits.device).unbind(1)
        top, scale = peak.float()[:, None, None], 1 / temperature.clamp(min=1e-6)[:, None, None]
        at_once = len(logits) if logits.is_cuda else max(1, CACHED_LOGITS // logits.shape[1])
        pieces = zip(*(part.split(at_once) for part in (blocks, top, scale)), strict=True)
        block = _draw(torch.cat([_weights(*piece).sum(2) for piece in pieces]), first)
        within = _draw(_weights(blocks[rows, block], top[:, 0], scale[:, 0]), second)
        tokens = torch.where(temperature > 0, block * BLOCK + within, tokens)
    return tokens.tolist()


def _weights(logits: Tensor, top: Tensor, scale: Tensor) -> Tensor:
    return logits.to(torch.float32, copy=True).sub_(top).mul_(scale).exp_()


def _draw(weights: Tensor, uniform: Tensor) -> Tensor:
    totals = weights.cumsum(1)
    # The first place whose total reaches a point in (0, sum] never has weight 0.
    point = (1 - uniform).clamp(min=1e-9) * totals[:, -1]
    return torch.searchsorted(totals, point[:, None])[:, 0].clamp(max=weights.shape[1] - 1)
