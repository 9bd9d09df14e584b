"""A text in pieces, for a model that takes only so much at once."""

from collections.abc import Callable

import regex

_BREAKS = (regex.compile(r"\n|\p{Sentence_Terminal}\s|[。！？]"), regex.compile(r"\s"))


def halves(text: str) -> tuple[str, str]:
    """Cut in its middle third: after a sentence if one ends there, else after a word."""
    middle, third = len(text) // 2, len(text) // 3
    cuts = ([match.end() for match in one.finditer(text, third, 2 * third)] for one in _BREAKS)
    cut = min(next(filter(None, cuts), [middle]), key=lambda at: abs(at - middle))
    return text[:cut], text[cut:]


def pieces(text: str, fits: Callable[[str], bool]) -> list[str]:
    if len(text) < 2 or fits(text):
        return [text]
    return [piece for half in halves(text) for piece in pieces(half, fits)]


def token_limit(tokenizer: Callable[..., dict], max_tokens: int) -> Callable[[str], bool]:
    """Whether a text fits, for a tokenizer of transformers."""
    return lambda text: (
        len(tokenizer(text, truncation=True, max_length=max_tokens + 1)["input_ids"]) <= max_tokens
    )
