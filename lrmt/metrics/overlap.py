"""chrF++ and BLEU: sacrebleu's tokenizers, formulas and signatures, over n-grams counted in bulk.

A sentence's statistics are sacrebleu's own: 24 numbers for chrF++ (hypothesis, reference and matching
n-grams of each order), then 10 for BLEU (both lengths, four matches, four totals).
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.metrics.ngrams import NgramIndex, Sentences

CHRF_COLUMNS, BLEU_COLUMNS, WIDTH = slice(0, 24), slice(24, 34), 34
REFERENCE_COLUMNS = [*range(1, 24, 3), 25]
"""The statistics that depend on the reference alone: all that an empty hypothesis has."""

CHUNK_SENTENCES = 4096
HAN_SCRIPTS = {"Hans", "Hant", "Hani"}
UNSPACED_SCRIPTS = {"Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Java", "Bali", "Lana", "Talu", "Yiii"}

_CHRF = CHRF(word_order=2, references=[[""]])  # a signature needs the number of references


def tokenizer_for(target: Language) -> str:
    """sacrebleu's `13a` splits at spaces, so scripts without them need another."""
    return "zh" if target.script in HAN_SCRIPTS else "char" if target.script in UNSPACED_SCRIPTS else "13a"


@cache
def signatures(tokenizer: str) -> dict[str, str]:
    return {
        "bleu_signature": _bleu(tokenizer).get_signature().format(),
        "chrf++_signature": _CHRF.get_signature().format(),
    }


def sentence_statistics(hypotheses: Sequence[str], references: Sequence[str], tokenizer: str) -> np.ndarray:
    """An array of (sentences, WIDTH), whose column sums give the corpus scores."""
    if len(hypotheses) != len(references):
        raise InputError(f"there are {len(hypotheses):,} hypotheses but {len(references):,} references")
    statistics = np.zeros((len(references), WIDTH), np.int32)
    prepare = _prepared if len(references) <= CHUNK_SENTENCES else _References
    for start in range(0, len(references), CHUNK_SENTENCES):
        chunk = slice(start, start + CHUNK_SENTENCES)
        statistics[chunk] = prepare(tuple(references[chunk]), tokenizer).statistics(hypotheses[chunk])
    return statistics


def corpus_scores(statistics: np.ndarray) -> tuple[float, float]:
    """chrF++ and BLEU, from 0 to 100."""
    sums = statistics.sum(0, dtype=np.int64).tolist()
    chrf = _CHRF._compute_score_from_stats(sums[CHRF_COLUMNS]).score
    return chrf, min(_bleu("13a")._compute_score_from_stats(sums[BLEU_COLUMNS]).score, 100.0)


def length_ratio(statistics: np.ndarray) -> float:
    """Characters written for each character of the references, whitespace aside."""
    return float(statistics[:, 0].sum() / max(statistics[:, 1].sum(), 1))


def chrf_of_sums(sums: np.ndarray) -> np.ndarray:
    """sacrebleu's formula for many resampled corpora at once: (corpora, WIDTH) to (corpora,)."""
    written, expected, matched = sums[:, CHRF_COLUMNS].reshape(len(sums), -1, 3).transpose(2, 0, 1)
    orders = np.maximum(((written > 0) & (expected > 0)).sum(1), 1)
    precision = (matched / np.maximum(written, 1)).sum(1) / orders
    recall = (matched / np.maximum(expected, 1)).sum(1) / orders
    weight = _CHRF.beta**2
    return 100 * (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-30)


def bleu_of_sums(sums: np.ndarray) -> np.ndarray:
    """As `chrf_of_sums`, with sacrebleu's default `exp` smoothing."""
    lengths, matched, totals = np.split(sums[:, BLEU_COLUMNS], [2, 6], axis=1)
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=1))
    precision = np.log(smoothed / np.maximum(totals, 1)).mean(1)
    brevity = np.minimum(1 - lengths[:, 1] / np.maximum(lengths[:, 0], 1), 0)
    return np.where(matched.any(1) & totals.all(1), 100 * np.exp(precision + brevity), 0)


class _WordIndex:
    def __init__(self, references: Sequence[str], split: Callable[[str], list[str]], orders: int) -> None:
        self._split, self._orders = split, orders
        words = list(map(split, references))
        self._vocabulary = {word: n for n, word in enumerate(dict.fromkeys(chain.from_iterable(words)))}
        self._index = NgramIndex(Sentences.of_words(words, self._vocabulary), orders)

    def count(self, hypotheses: Sequence[str]) -> np.ndarray:
        words = Sentences.of_words(list(map(self._split, hypotheses)), self._vocabulary)
        return _count(self._index, words)


class _References:
    def __init__(self, references: tuple[str, ...], tokenizer: str) -> None:
        self._characters = NgramIndex(Sentences.of_characters(references), _CHRF.char_order)
        self._chrf_words = _WordIndex(references, _split_for_chrf, _CHRF.word_order)
        self._bleu_words = _WordIndex(references, _bleu_splitter(tokenizer), 4)

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        characters = _count(self._characters, Sentences.of_characters(hypotheses))
        chrf = np.concatenate([characters, self._chrf_words.count(hypotheses)], axis=1)
        chrf[:, :, 0] *= chrf[:, :, 1] > 0  # sacrebleu ignores an order that the reference is too short for
        bleu = self._bleu_words.count(hypotheses)
        return np.hstack([chrf.reshape(len(chrf), -1), bleu[:, 0, :2], bleu[:, :, 2], bleu[:, :, 0]])


_prepared = lru_cache(maxsize=32)(_References)  # every cell of a direction and split has the same ones


def _count(index: NgramIndex, hypotheses: Sentences) -> np.ndarray:
    """Hypothesis, reference and matching n-grams: (sentences, orders, 3)."""
    totals = hypotheses.totals(index.totals.shape[1])
    return np.stack([totals, index.totals, index.matches(hypotheses)], axis=2)


def _word_by_word(split: Callable[[str], list[str]]) -> Callable[[str], list[str]]:
    """A faster `split`, for one that acts only on punctuation and never across whitespace."""
    split_word = lru_cache(maxsize=1 << 16)(split)

    def split_text(text: str) -> list[str]:
        tokens = []
        for word in text.split():
            if word.isalnum():
                tokens.append(word)
            else:
                tokens += split_word(word)
        return tokens

    return split_text


_split_for_chrf = _word_by_word(_CHRF._remove_punctuation)


@cache
def _bleu(tokenizer: str) -> BLEU:
    return BLEU(tokenize=tokenizer, references=[[""]])


@cache
def _bleu_splitter(tokenizer: str) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        return _bleu(tokenizer).tokenizer(text.rstrip()).split()

    if tokenizer != "13a":
        return split
    by_word = _word_by_word(split)
    return lambda text: split(text) if "\n" in text else by_word(text)  # 13a joins hyphenated lines
