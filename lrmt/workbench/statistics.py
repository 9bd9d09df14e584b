"""Sentence length, vocabulary, readability and entropy (section 5 of the Bhinneka Korpus paper)."""

import math
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

import regex

from lrmt.corpus.files import File, Location
from lrmt.corpus.read import Columns, corpus_languages
from lrmt.corpus.words import words
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.workbench.sides import Sides

_VOWELS = regex.compile(r"[aeiouyæøœəɛɔɨʉıаеиоуыэюяіїєәөүұαεηιουω]+")
_ALPHABETIC = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Common}\p{Inherited}]+")


@dataclass(frozen=True)
class TextStatistics:
    label: str
    language: str | None
    corpus: str
    sentences: int
    words: int
    words_per_sentence: float
    vocabulary: int
    """Distinct words in lower case."""
    flesch_kincaid_mean: float | None
    flesch_kincaid_median: float | None
    """Grade levels; None for a script whose syllables cannot be counted by its vowel letters."""
    entropy: float
    """Of the distribution of words, in bits."""


@dataclass(frozen=True)
class CorpusStatistics:
    languages: list[TextStatistics]
    entropy_differences: list[list[float]]
    """Absolute, between each two of `languages`."""


def corpus_statistics(
    corpora: Location | Sequence[Location],
    languages: Sequence[str | Language] = (),
    *,
    pair: tuple[str | Language, str | Language] | None = None,
    columns: Columns = None,
) -> CorpusStatistics:
    """Statistics of `languages` in each corpus, or of its complete `pair`s, or of each language it names."""
    if languages and pair:
        raise InputError("give --language, or --source and --target, not both")
    wanted = [resolve_language(language) for language in languages]
    found = [
        statistics
        for corpus in ([corpora] if isinstance(corpora, str | os.PathLike) else corpora)
        for sides in ([Sides.of(pair)] if pair else _each_side(corpus, wanted, columns))
        for statistics in _measure(corpus, sides, columns)
    ]
    uses = Counter(row.label for row in found)
    found = [
        replace(r, label=f"{r.label} ({File(r.corpus).name})") if uses[r.label] > 1 else r for r in found
    ]
    return CorpusStatistics(found, [[abs(a.entropy - b.entropy) for b in found] for a in found])


def _each_side(corpus: Location, wanted: list[Language], columns: Columns) -> list[Sides]:
    if columns and len(wanted) > 1:
        raise InputError("--columns goes with one --language, or with --source and --target")
    languages = wanted or ([] if columns else corpus_languages(corpus))
    return [Sides((language,)) for language in languages] or [Sides(())]


def _measure(corpus: Location, sides: Sides, columns: Columns) -> Iterator[TextStatistics]:
    tallies = [_Tally() for _ in sides.fields]
    for batch in sides.stream(corpus, columns):
        for tally, column in zip(tallies, batch.columns, strict=True):
            tally.add(column.to_pylist())
    for tally, language in zip(tallies, sides.languages or (None,), strict=True):
        yield tally.statistics(language, File(str(corpus)))


class _Syllables(dict[str, int]):
    """Runs of vowel letters in a word, and at least one."""

    def __missing__(self, word: str) -> int:
        bare = "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
        self[word] = max(1, len(_VOWELS.findall(bare)))
        return self[word]


class _Tally:
    def __init__(self) -> None:
        self._sentences = 0
        self._words: Counter[str] = Counter()
        self._shapes: Counter[tuple[int, int]] = Counter()  # words and syllables of a sentence
        self._syllables = _Syllables()

    def add(self, texts: list[str]) -> None:
        self._sentences += len(texts)
        for text in texts:
            if found := words(unicodedata.normalize("NFC", text).lower().replace("’", "'")):
                self._words.update(found)
                self._shapes[len(found), sum(map(self._syllables.__getitem__, found))] += 1

    def statistics(self, language: Language | None, corpus: File) -> TextStatistics:
        total = self._words.total()
        alphabetic = sum(count for word, count in self._words.items() if _ALPHABETIC.fullmatch(word))
        shapes = self._shapes.elements() if alphabetic > total / 2 else ()
        grades = [0.39 * size + 11.8 * syllables / size - 15.59 for size, syllables in shapes]
        return TextStatistics(
            label=language.name if language else corpus.name,
            language=language.code if language else None,
            corpus=str(corpus),
            sentences=self._sentences,
            words=total,
            words_per_sentence=total / self._sentences,
            vocabulary=len(self._words),
            flesch_kincaid_mean=fmean(grades) if grades else None,
            flesch_kincaid_median=median(grades) if grades else None,
            entropy=math.fsum(count / total * math.log2(total / count) for count in self._words.values()),
        )
