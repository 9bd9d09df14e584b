"""What a tone sweep will ask, worked out without a model."""

from collections.abc import Iterable
from typing import Any

from lrmt.sweep.config import Recipe
from lrmt.sweep.tone.config import load_tone_config
from lrmt.sweep.tone.data import read_directions


def describe_tone_sweep(recipe: Recipe, overrides: Iterable[str] = (), **data: Any) -> str:
    config, notes = load_tone_config(recipe, overrides, **data), list[str]()
    prompts = len(config.prompts) + bool(config.copro)
    systems = len(config.models) * prompts * len(config.k)
    lines = [
        f"Systems: {systems:,} (models × prompts × k: {len(config.models)} × {prompts} × {len(config.k)})."
    ]
    for direction in read_directions(config, notes):
        sizes = ", ".join(f"{len(one.sources):,} {one.split}" for one in direction.sets)
        requests = 2 * systems * sum(len(one.sources) for one in direction.sets)
        if copro := config.copro:
            requests += len(config.models) * copro.breadth * copro.depth * (2 * len(direction.practice) + 1)
        lines.append(
            f"{direction.source.name} → {direction.target.name}: {sizes} sentences and a pool of "
            f"{len(direction.pool):,}; at most {requests:,} requests, back-translations included."
        )
    return "\n".join([*lines, *notes])
