"""Plain text as the lines to translate and all that stays around them."""

from collections.abc import Mapping
from typing import Protocol

import regex

_LETTER = regex.compile(r"\p{L}")


class Document(Protocol):
    def lines(self) -> list[str]:
        """What a translator must be asked for."""

    def translated(self, translations: Mapping[str, str]) -> str: ...


class PlainText:
    """Line ends, blank lines, indentation and lines without a letter stay as they are."""

    def __init__(self, text: str) -> None:
        self._lines = [split_margins(line) for line in text.split("\n")]

    def lines(self) -> list[str]:
        return [line for _, line, _ in self._lines if has_letter(line)]

    def translated(self, translations: Mapping[str, str]) -> str:
        return "\n".join(before + translations.get(line, line) + after for before, line, after in self._lines)


def has_letter(text: str) -> bool:
    return _LETTER.search(text) is not None


def split_margins(text: str) -> tuple[str, str, str]:
    """The white space before a text, the text, and the white space after it."""
    start = len(text) - len(text.lstrip())
    end = start + len(text.strip())
    return text[:start], text[start:end], text[end:]
