"""Translating a word from its relatives: if `rumah` is `bagas` and `-nya` is `-na`, `rumahnya` follows."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from os.path import commonprefix

Translations = Mapping[str, Mapping[str, float]]
Rules = dict[str, dict[str, float]]
"""From a change of ending in the source, written `old>new`, to the probability of each in the target."""

MIN_STEM, MAX_ENDING = 3, 5
NEIGHBOURS = 2
MAX_EXAMPLES = 20_000


def mirrored(translations: Translations) -> Translations:
    """Every word backwards, so that what handles endings handles beginnings."""
    return {
        word[::-1]: {other[::-1]: share for other, share in others.items()}
        for word, others in translations.items()
    }


class Relatives:
    def __init__(self, translations: Translations) -> None:
        self.translations = translations

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.translations)

    def learn_rules(self) -> Rules:
        tried: Counter[str] = Counter()
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for word in list(self.translations)[-MAX_EXAMPLES:]:  # the rarest are most like unknown words
            translation = next(iter(self.translations[word]))
            for relative, change in self._relatives(word):
                tried[change] += 1
                for other in self.translations[relative]:
                    if target_change := _change(other, translation):
                        seen[change][target_change] += 1
        return {
            change: {other: round(count / (tried[change] + 3), 3) for other, count in common}
            for change, others in seen.items()
            if (common := [(other, count) for other, count in others.most_common(6) if count > 1])
        }

    def translate(self, word: str, rules: Rules) -> Iterator[tuple[str, float]]:
        for relative, change in self._relatives(word):
            for target_change, probability in rules.get(change, {}).items():
                old, _, new = target_change.partition(">")
                for other, share in self.translations[relative].items():
                    if other.endswith(old) and len(other) - len(old) >= MIN_STEM:
                        yield other[: len(other) - len(old)] + new, probability * share

    def _relatives(self, word: str) -> Iterator[tuple[str, str]]:
        at = bisect_left(self._sorted, word)
        stems = [word[:-cut] for cut in range(1, MAX_ENDING + 1) if word[:-cut] in self.translations]
        for other in dict.fromkeys(stems + self._sorted[max(at - NEIGHBOURS, 0) : at + NEIGHBOURS + 1]):
            if other != word and (change := _change(other, word)):
                yield other, change


def _change(old: str, new: str) -> str | None:
    if old[:MIN_STEM] != new[:MIN_STEM]:
        return None
    stem = len(commonprefix((old, new)))  # noqa: RUF071
    is_related = stem >= MIN_STEM and max(len(old), len(new)) - stem <= MAX_ENDING
    return f"{old[stem:]}>{new[stem:]}" if is_related else None
