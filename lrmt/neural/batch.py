"""Examples packed end to end, so that no matrix product is spent on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lrmt.neural.examples import Example


@dataclass(frozen=True)
class Side:
    """The sources or the targets of a batch."""

    ids: Tensor
    """[tokens]"""
    positions: Tensor
    """[tokens]: of each in its sentence."""
    slots: Tensor
    """[tokens]: of each in the flattened `is_token`."""
    is_token: Tensor
    """[sentences, longest]: the padded layout, which only attention uses."""

    @classmethod
    def of(cls, sentences: Sequence[np.ndarray], device: torch.device | str) -> "Side":
        lengths = np.array([len(sentence) for sentence in sentences])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        slots = np.flatnonzero(is_token)
        arrays = np.concatenate(sentences).astype(np.int64), slots % lengths.max(), slots, is_token
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))

    def pad(self, packed: Tensor) -> Tensor:
        """[tokens, ...] to [sentences, longest, ...]"""
        padded = packed.new_zeros(self.is_token.numel(), *packed.shape[1:]).index_copy_(0, self.slots, packed)
        return padded.unflatten(0, self.is_token.shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)


@dataclass(frozen=True)
class Batch:
    source: Side
    target: Side
    links: Tensor | None
    """[target tokens], as in `Example`."""

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device | str = "cpu") -> "Batch":
        links = None
        if any(example.links is not None for example in examples):
            each = [np.full(len(one.target), -1) if one.links is None else one.links for one in examples]
            links = torch.from_numpy(np.concatenate(each).astype(np.int64)).to(device)
        sources, targets = [one.source for one in examples], [one.target for one in examples]
        return cls(Side.of(sources, device), Side.of(targets, device), links)
