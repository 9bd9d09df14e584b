"""Dictionary entries for the words of a sentence, as a hint in its prompt."""

from collections.abc import Iterable

from lrmt.corpus.words import words

MAX_MEANINGS = 4
MAX_ENTRY_WORDS = 8


class Dictionary:
    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._entries: dict[tuple[str, ...], tuple[str, dict[str, None]]] = {}
        for term, meaning in entries:
            self._entries.setdefault(_key(term), (term, {}))[1][meaning] = None
        self._longest = min(max(map(len, self._entries), default=0), MAX_ENTRY_WORDS)

    def look_up(self, text: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """Each word or phrase of `text` that has an entry, in order, with its first meanings."""
        tokens = _key(text)
        phrases = (
            tokens[at : at + size] for at in range(len(tokens)) for size in range(self._longest, 0, -1)
        )
        found = (self._entries[phrase] for phrase in dict.fromkeys(phrases) if phrase in self._entries)
        return tuple((term, tuple(meanings)[:MAX_MEANINGS]) for term, meanings in found)


def _key(text: str) -> tuple[str, ...]:
    return tuple(words(text.casefold()))
