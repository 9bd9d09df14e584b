"""The optimizer. The loop sets each group's "lr", and checkpoints every tensor of its state."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from lrmt.neural.muon import Muon
from lrmt.training.loop.settings import LoopSettings


def new_optimizer(weights: Mapping[str, nn.Parameter], settings: LoopSettings) -> torch.optim.Optimizer:
    """For the `weights` that are trained, by their names in the network."""
    embeddings = [weight for name, weight in weights.items() if name.startswith("embedding.")]
    matrices = [one for name, one in weights.items() if one.ndim > 1 and not name.startswith("embedding.")]
    biases_and_norms = [weight for weight in weights.values() if weight.ndim <= 1]
    groups: list[dict[str, Any]] = [
        {"params": embeddings},
        {"params": matrices, "is_orthogonal": True},
        {"params": biases_and_norms, "weight_decay": 0.0},
    ]
    return (Muon if settings.optimizer == "muon" else torch.optim.AdamW)(
        groups, betas=settings.betas, eps=settings.epsilon, weight_decay=settings.weight_decay, fused=True
    )
