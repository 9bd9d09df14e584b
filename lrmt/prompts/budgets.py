"""Filling token budgets with whole examples."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lrmt.prompts.ladder import Ladder


@dataclass(frozen=True)
class Filling:
    budget: int
    """As asked, or where the corpus or the window gave out, the tokens that it held."""
    examples: int
    demonstration_tokens: int
    limited_by: Literal["corpus", "window"] | None = None


def fill_budgets(ladder: Ladder, budgets: Iterable[int], room: int) -> list[Filling]:
    """The rungs, up to the first that cannot be filled. `room` is what the window leaves for examples."""
    fillings: list[Filling] = []
    for budget in sorted(set(budgets)):
        examples = ladder.num_examples_within(min(budget, room))
        tokens = ladder.num_tokens(examples)
        limited_by: Literal["corpus", "window"] | None = None
        if examples == len(ladder) and tokens < budget:
            limited_by = "corpus"
        elif budget > max(room, 0):
            limited_by = "window"
        if not limited_by:
            fillings.append(Filling(budget, examples, tokens))
            continue
        if fillings and fillings[-1].examples == examples:  # nothing more fits, so the last rung is the top
            return [
                *fillings[:-1],
                Filling(tokens, examples, tokens, limited_by) if examples else fillings[-1],
            ]
        return [*fillings, Filling(tokens, examples, tokens, limited_by)]
    return fillings
