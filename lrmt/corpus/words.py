"""Words, in any script."""

import regex

# These are written without spaces, and no dictionary is at hand: each character, with its marks, is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Javanese}\p{Balinese}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_RUN = rf"{_LETTER}[{_LETTER}\p{{M}}]*+"
_JOINER = r"(?:['’\-‐‑·\u00ad]|[\u200c\u200d]\p{M}*|(?<=\d)[.,:](?=\d))"
_WORD = regex.compile(rf"{_RUN}(?:{_JOINER}{_RUN})*+|[\p{{L}}\p{{N}}]\p{{M}}*+", regex.V1)


def words(text: str) -> list[str]:
    """The words of a text, without punctuation. Vowel signs, inner apostrophes and hyphens stay in."""
    return _WORD.findall(text)
