"""What a bilingual lexicon shows about two languages (sections 5.5 and 5.6 of the Bhinneka Korpus paper)."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from lrmt.corpus.files import Location
from lrmt.corpus.read import Columns
from lrmt.corpus.words import words
from lrmt.corpus.write import write_corpus
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.workbench.sides import Sides, check_table_out

SIMILAR_SPELLING = 0.75  # of the letters, as in yakin and yaken
_TRAINING_WORDS = 400_000  # a smaller corpus gets more epochs
Entry = tuple[str, str]


@dataclass(frozen=True)
class Polyseme:
    """A target word that translates several source words."""

    word: str
    meanings: list[str]
    monolingual: float | None
    crosslingual: float | None
    """Both are means over its meanings."""


@dataclass(frozen=True)
class Homonym:
    """A spelling that is a word of both languages, and never its own translation."""

    word: str
    translations: list[str]
    """Of the source word."""
    meanings: list[str]
    """Of the target word."""


@dataclass(frozen=True)
class LexiconReport:
    source: str
    target: str
    entries: int
    source_words: int
    target_words: int
    identical: int
    similar: int
    polysemous: list[Polyseme]
    homonyms: list[Homonym]
    similarity: dict[str, float] | None
    """Mean cosines of the entries, and of the same words paired at random."""


def analyze_lexicon(
    lexicon: Location,
    source: str | Language,
    target: str | Language,
    pairs: Location | None = None,
    *,
    columns: Columns = None,
    pairs_columns: Columns = None,
) -> LexiconReport:
    """Overlap, polysemy and homonyms; with `pairs` to train fastText on, the similarities too."""
    sides = Sides.of((source, target))
    entries = list(dict.fromkeys(zip(*_folded(sides.read(lexicon, columns)), strict=True)))
    translations, meanings = _grouped(entries), _grouped((b, a) for a, b in entries)
    cosines = _cosines(entries, *_folded(sides.read(pairs, pairs_columns))) if pairs else {}
    place = {entry: index for index, entry in enumerate(entries)}

    def mean(name: str, word: str) -> float | None:
        return float(cosines[name][[place[m, word] for m in meanings[word]]].mean()) if cosines else None

    polysemous = [
        Polyseme(word, senses, mean("monolingual", word), mean("crosslingual", word))
        for word, senses in meanings.items()
        if len(senses) > 1
    ]
    return LexiconReport(
        source=sides.languages[0].name,
        target=sides.languages[1].name,
        entries=len(entries),
        source_words=len(translations),
        target_words=len(meanings),
        identical=sum(a == b for a, b in entries),
        similar=sum(SIMILAR_SPELLING <= Levenshtein.normalized_similarity(a, b) < 1 for a, b in entries),
        polysemous=sorted(polysemous, key=lambda row: -len(row.meanings)),
        homonyms=[
            Homonym(word, translations[word], meanings[word])
            for word in translations
            if word in meanings and (word, word) not in place
        ],
        similarity={name: float(values.mean()) for name, values in cosines.items()} or None,
    )


def write_induced_lexicon(
    pairs: Location,
    out: Location,
    source: str | Language,
    target: str | Language,
    *,
    columns: Columns = None,
    min_count: int = 2,
    overwrite: bool = False,
) -> int:
    """Aligns the words of `pairs`, writes each word's likeliest translations, and returns their number."""
    from lrmt.statistical.lexicon import induce_lexicon

    sides = Sides.of((source, target))
    check_table_out(out, overwrite)
    rows = sides.read(pairs, columns)
    entries = induce_lexicon(rows["source"].to_pylist(), rows["target"].to_pylist(), min_count)
    if not entries:
        raise InputError(f"no two words of {pairs} are linked {min_count} times; lower --min-count")
    return write_corpus(out, pa.Table.from_pylist([e._asdict() for e in entries]), sides.languages, overwrite)


def _folded(rows: pa.Table) -> list[list[str]]:
    return [
        [
            " ".join(unicodedata.normalize("NFC", t).lower().replace("’", "'").split())
            for t in side.to_pylist()
        ]
        for side in rows.columns
    ]


def _grouped(entries: Iterable[Entry]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in entries:
        groups[key].append(value)
    return dict(groups)


def _cosines(entries: Sequence[Entry], sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
    """Monolingual: both words in the source's model. Cross-lingual: each in its own, with no alignment."""
    source_words, target_words = zip(*entries, strict=True)
    in_source = _embed(sources, [*source_words, *target_words])
    anchors = in_source[: len(entries)]
    others = {"monolingual": in_source[len(entries) :], "crosslingual": _embed(targets, target_words)}
    shuffled = np.random.default_rng(0).permutation(len(entries))
    return {
        name + suffix: (anchors * vectors[order]).sum(axis=1)
        for name, vectors in others.items()
        for suffix, order in (("", slice(None)), ("_chance", shuffled))
    }


def _embed(texts: list[str], phrases: Sequence[str]) -> np.ndarray:
    """[phrase, dimension]: unit vectors from a fastText model of `texts`; one worker makes it repeatable."""
    from gensim.models import FastText

    sentences = [found for found in map(words, texts) if found]
    if not sentences:
        raise InputError("the pairs hold no words to train fastText on")
    epochs = min(max(_TRAINING_WORDS // sum(map(len, sentences)), 5), 20)
    model = FastText(sentences, sg=1, epochs=epochs, min_count=1, bucket=200_000, workers=1, seed=1)
    vectors = [np.mean([model.wv[word] for word in words(phrase) or [phrase]], axis=0) for phrase in phrases]
    # On little text all vectors point one way, and every cosine would be 0.99: take that direction out.
    return _unit(_unit(np.array(vectors)) - model.wv.get_normed_vectors().mean(axis=0))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
