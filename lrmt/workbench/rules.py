"""What makes a row unfit, judged from the row alone."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from lrmt.config import Config
from lrmt.workbench.characters import CAPITAL, DIGIT, PUNCTUATION, Characters

# A row that breaks several rules is rejected for the first.
Reason = Literal[
    "test-overlap",
    "email",
    "url",
    "html",
    "code",
    "foreign-script",
    "too-short",
    "too-long",
    "digits",
    "punctuation",
    "capitals",
    "sentence-start",
    "sentence-end",
    "length-ratio",
    "untranslated",
    "language",
    "duplicate",
    "near-duplicate",
]
REASONS: tuple[Reason, ...] = get_args(Reason)
KEPT = len(REASONS)


class Rules(Config):
    """The defaults are those for monolingual text, after appendix A of the many-shot paper."""

    split: bool = True
    """Cut each row into sentences first."""
    min_words: int = Field(5, ge=0)
    max_words: int = Field(60, ge=1)
    max_foreign: float = Field(0.3, ge=0, le=1)
    """Letters of other scripts, as a share of all letters."""
    max_digits: float = Field(0.25, ge=0, le=1)
    max_punctuation: float = Field(0.25, ge=0, le=1)
    """Both as a share of the characters that are not spaces. Symbols count as punctuation."""
    max_capitals: float = Field(0.4, ge=0, le=1)
    boundaries: bool = True
    """Require the start and the end of a sentence."""
    max_length_ratio: float = Field(3.0, ge=1)
    min_copied_words: int = Field(3, ge=0)
    """A pair with equal sides is untranslated from this length on; related languages share short ones."""
    near_duplicate_similarity: float = Field(0.8, ge=0.5, le=1)
    """The share of word pairs in common. At 1, only rows with the same letters and digits match."""
    skip: frozenset[Reason] = frozenset()

    @model_validator(mode="after")
    def _check_lengths(self) -> "Rules":
        if self.min_words > self.max_words:
            raise ValueError(f"min_words ({self.min_words}) is above max_words ({self.max_words})")
        return self


# The paper picks sentences worth translating. A pair is already translated, so "Run!" is worth keeping.
PAIR_DEFAULTS = {
    "split": False,
    "min_words": 1,
    "max_words": 250,
    "max_digits": 0.6,
    "max_punctuation": 0.6,
    "max_capitals": 1.0,
    "boundaries": False,
}

# RE2, whose time is linear in the text. In it \w, \d and \s are ASCII.
ARTIFACTS: dict[Reason, str] = {
    "email": r"\w@[\w-]+\.[A-Za-z]{2}",
    "url": r"(?i:https?://|ftp://|www\.\w)|\w\.(?:com|org|net|gov|edu|co\.[a-z]{2})(?:\W|$)",
    "html": r"</?[A-Za-z][A-Za-z0-9]*(?:\s[^<>]*)?/?>|<!--|&(?:[a-z]{2,8}|#\d+|#x[0-9A-Fa-f]+);",
    "code": r"[{}]|\w\(\)|[=!+]=|=>|&&|/\*|\*/|```|\);\s*$",
}
# Georgian letters count as lower case, but no Georgian sentence starts with a capital.
SENTENCE_START = r"""^[\s\p{Pi}\p{Pf}\p{Ps}\p{Pd}\p{Cf}"'¿¡]*[\p{Lu}\p{Lt}\p{Lo}\p{Lm}\p{Nd}\p{Georgian}]"""
_TERMINALS = ".!?…。．！？｡।॥|؟۔։።፧။។៕།༎᱾᱿᠃᙮꓿꘎꧉᭞᭟᯿᨞߹"
SENTENCE_END = rf"""[{_TERMINALS}][\s\p{{Zs}}\p{{Pi}}\p{{Pf}}\p{{Pe}}\p{{Cf}}"']*$"""
_ENDS_OF_SCRIPT = {"Thai": "", "Laoo": "", "Grek": f"{SENTENCE_END}|;$"}  # Thai and Lao mark no end


def broken_text_rules(texts: pa.Array, script: str, rules: Rules) -> Iterator[tuple[Reason, np.ndarray]]:
    """For each rule about patterns, which texts break it."""
    suspects = np.flatnonzero(_matches(texts, "|".join(ARTIFACTS.values())))
    for reason, pattern in ARTIFACTS.items():
        is_broken = np.zeros(len(texts), bool)
        if len(suspects):
            is_broken[suspects] = _matches(texts.take(suspects), pattern)
        yield reason, is_broken
    if rules.boundaries:
        yield "sentence-start", ~_matches(texts, SENTENCE_START)
        yield "sentence-end", ~_matches(texts, _ENDS_OF_SCRIPT.get(script, SENTENCE_END))


def broken_character_rules(sides: Sequence[Characters], rules: Rules) -> Iterator[tuple[Reason, np.ndarray]]:
    """For each rule about counts, which rows break it."""
    for side in sides:
        letters, length, words = side.letters(), side.length(), side.word_counts()
        yield "foreign-script", side.letters(foreign_only=True) > rules.max_foreign * letters
        yield "too-short", words < rules.min_words
        yield "too-long", words > rules.max_words
        yield "digits", side.count(DIGIT) > rules.max_digits * length
        yield "punctuation", side.count(PUNCTUATION) > rules.max_punctuation * length
        yield "capitals", side.count(CAPITAL) > rules.max_capitals * letters
    if len(sides) == 2:
        shorter, longer = np.sort([side.length() for side in sides], axis=0)
        yield "length-ratio", longer > rules.max_length_ratio * np.maximum(shorter, _SHORT_LENGTH)


_SHORT_LENGTH = 8  # "No." may need three words in another language


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
