"""The optimizer. The loop sets each group's "lr", and checkpoints every tensor of its state."""

from collections.abc import Mapping

import torch
from torch import nn

from lrmt.training.loop.settings import LoopSettings


def new_optimizer(weights: Mapping[str, nn.Parameter], settings: LoopSettings) -> torch.optim.Optimizer:
    """For the `weights` that are trained, by their names in the network."""
    matrices = [weight for weight in weights.values() if weight.ndim > 1]
    biases_and_norms = [weight for weight in weights.values() if weight.ndim <= 1]
    groups = [{"params": matrices}, {"params": biases_and_norms, "weight_decay": 0.0}]
    return torch.optim.AdamW(
        groups, betas=settings.betas, eps=settings.epsilon, weight_decay=settings.weight_decay, fused=True
    )
