"""Learning-rate schedules, as shares of the peak. `step` counts the updates already made."""

import math


def inverse_sqrt(step: int, warmup_steps: int) -> float:
    ratio = (step + 1) / max(warmup_steps, 1)
    return min(ratio, 1 / math.sqrt(ratio))


def linear(step: int, warmup_steps: int, steps: int | None, time_left: float = 1.0) -> float:
    """`time_left` is the share that remains of the time that remained after the warm-up."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    steps_left = (steps - step) / max(steps - warmup_steps, 1) if steps else 1.0
    return max(0.0, min(steps_left, time_left))
