"""The two failures that lrmt reports in one line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user gave is wrong. Exit status 2."""


class RunError(RuntimeError):
    """The input was fine but the work could not be finished. Exit status 1."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest choice, or all of them."""
    known = sorted(choices)
    nearest = get_close_matches(word, known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"
