"""From texts to the decoder's sentences and back, for any model that can chart them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, NamedTuple, Protocol, TypeVar

import regex

from lrmt.statistical.arrays import in_threads
from lrmt.statistical.decoder import Chart, Search
from lrmt.statistical.tokens import SENTENCE_ENDS, Token
from lrmt.statistical.vocabulary import Vocabulary
from lrmt.statistical.writing import Renderer, Writing

MAX_SEGMENT_TOKENS = 200
BATCH_TOKENS = 3_000
_LINE_BREAK = regex.compile(r"[\n\r\v\f\x85\u2028\u2029]")

Segment = Sequence[Token]


class Candidate(NamedTuple):
    text: str
    score: float
    """The model's score less that of the best translation."""


class OutputWords:
    """A vocabulary and the words beyond it that one batch needs."""

    def __init__(self, known: Vocabulary) -> None:
        self.known = known
        self.new: dict[str, int] = {}

    def id(self, word: str) -> int:
        index = self.known.ids.get(word)
        return self.new.setdefault(word, len(self.known) + len(self.new)) if index is None else index

    def listed(self) -> list[str]:
        return self.known.words + list(self.new)


class Model(Protocol):
    @property
    def weights(self) -> Mapping[str, float]: ...

    @property
    def search(self) -> Search: ...

    def chart(self, segments: Sequence[Segment]) -> tuple[Chart, OutputWords]: ...


M = TypeVar("M", bound=Model)


def batches(segments: Sequence[Segment]) -> Iterator[slice]:
    start = size = 0
    for end, segment in enumerate(segments, 1):
        size += len(segment)
        if size >= BATCH_TOKENS or end == len(segments):
            yield slice(start, end)
            start, size = end, 0


@dataclass(frozen=True)
class System(Generic[M]):
    """All that translates one direction."""

    source: Writing
    target: Writing
    model: M

    def translate(self, texts: Sequence[str], count: int = 1) -> list[list[Candidate]]:
        """Up to `count` distinct translations of each text, the best first."""
        cut = [list(_segments(self.source.tokenize(text))) for text in texts]
        segments = [segment for parts in cut for segment in parts]
        results = in_threads(
            lambda batch: _translate_segments(self, segments[batch], count), list(batches(segments))
        )
        found = chain.from_iterable(results)
        return [
            _join(text, parts, list(islice(found, len(parts))), count)
            for text, parts in zip(texts, cut, strict=True)
        ]


def _segments(tokens: list[Token]) -> Iterator[Segment]:
    """Lines; a very long one is cut after a sentence if it can be."""
    start = sentence_end = 0
    for at, token in enumerate(tokens):
        if at > start and token.space not in ("", " ") and _LINE_BREAK.search(token.space):
            yield tokens[start:at]
            start = at
        elif at - start == MAX_SEGMENT_TOKENS:
            end = sentence_end if sentence_end > start else at
            yield tokens[start:end]
            start = end
        sentence_end = at + 1 if token.key in SENTENCE_ENDS else sentence_end
    if tokens:
        yield tokens[start:]


def _translate_segments(system: System, segments: Sequence[Segment], count: int) -> list[list[Candidate]]:
    source, target, model = system.source, system.target, system.model
    chart, output_words = model.chart(segments)
    # Spare paths make up for those that are empty or differ only in their phrases.
    found = chart.decode(model.weights, model.search, 2 * count)
    positions = chart.positions(found)
    links = chart.options.links[positions.values] - chart.source.offsets[found.sentence][positions.rows]
    words, renderers = output_words.listed(), [Renderer(segment, source, target) for segment in segments]
    scores: list[dict[str, float]] = [{} for _ in segments]
    for row, ids, linked, score in zip(
        found.sentence.tolist(),
        chart.words(found).lists(),
        positions.holding(links.clip(-1)).lists(),
        found.scores.tolist(),
        strict=True,
    ):
        if ids and len(scores[row]) < count:
            scores[row].setdefault(renderers[row].render([words[index] for index in ids], linked), score)
    for row, segment in enumerate(segments):
        if not scores[row]:
            scores[row]["".join(token.space + token.text for token in segment).lstrip()] = 0
    return [[Candidate(text, score - max(row.values())) for text, score in row.items()] for row in scores]


def _join(text: str, segments: list[Segment], found: list[list[Candidate]], count: int) -> list[Candidate]:
    """The best combinations of the segments' translations, with the white space around them."""
    best: list[tuple[float, tuple]] = [(0.0, ())]  # chains of (earlier, text), so that joining stays linear
    for segment, candidates in zip(segments, found, strict=True):
        joined = [
            (total + score, (earlier, segment[0].space + part))
            for total, earlier in best
            for part, score in candidates
        ]
        best = sorted(joined, key=lambda item: -item[0])[:count]
    results = []
    for total, link in best:
        parts = [text[len(text.rstrip()) :]]
        while link:
            link, part = link
            parts.append(part)
        results.append(Candidate("".join(reversed(parts)), total))
    return results
