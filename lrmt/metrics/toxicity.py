"""Which texts are toxic, by a word list or a classifier that the user supplies."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from ahocorasick_rs import AhoCorasick

from lrmt.corpus.words import words
from lrmt.errors import InputError, suggest
from lrmt.metrics.pieces import pieces, token_limit

TOXIC_LABELS = ("toxic", "toxicity", "offensive", "hate", "unsafe")


class WordList:
    """Whole words and phrases, in any case. An entry with no letters, such as an emoji, matches anywhere."""

    def __init__(self, entries: Iterable[str]) -> None:
        folded = list(map(_folded, entries))
        self._phrases = AhoCorasick([_spaced(entry) for entry in folded if words(entry)])
        self._signs = AhoCorasick([entry for entry in folded if entry and not words(entry)])

    def are_toxic(self, texts: Sequence[str]) -> np.ndarray:
        found = (
            self._phrases.find_matches_as_indexes(_spaced(text)) or self._signs.find_matches_as_indexes(text)
            for text in map(_folded, texts)
        )
        return np.array(list(map(bool, found)), bool)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\ufe0f", "")


def _spaced(text: str) -> str:
    """Hyphens and apostrophes part words here, so that `idiot's` and `bodoh-bodoh` hold an entry."""
    return f" {' '.join(words(text.translate(_JOINERS)))} "


_JOINERS = str.maketrans("'’-‐", "    ")


def toxic_label(labels: Mapping[int, str], asked: str | None) -> str:
    """The name of a classifier's toxic class."""
    names = list(labels.values())
    if asked in names:
        return asked
    if asked:
        raise InputError(f"the toxicity classifier has no label '{asked}'; {suggest(asked, names)}")
    for name in (name for usual in TOXIC_LABELS for name in names if name.casefold() == usual):
        return name
    raise InputError(
        f"say which of the classifier's labels is toxic: toxicity.label={' or '.join(names[:8])}"
    )


class Classifier:
    def __init__(self, name: str, options: Mapping[str, Any], label: str, threshold: float) -> None:
        from transformers import pipeline

        self._classify: Any = pipeline(
            "text-classification", name, model_kwargs={"use_safetensors": True}, **options
        )
        self._label, self._threshold = label, threshold
        positions = getattr(self._classify.model.config, "max_position_embeddings", 512)
        assert self._classify.tokenizer is not None
        self._max_tokens = min(self._classify.tokenizer.model_max_length, positions - 2)
        self._pieces = cache(partial(pieces, fits=token_limit(self._classify.tokenizer, self._max_tokens)))
        self._verdicts: dict[str, bool] = {}

    def are_toxic(self, texts: Sequence[str]) -> np.ndarray:
        """A text that is too long for the model is toxic if any piece of it is."""
        parts = list(map(self._pieces, texts))
        if new := sorted({piece for one in parts for piece in one} - self._verdicts.keys(), key=len):
            rankings = self._classify(
                new, top_k=None, batch_size=16, truncation=True, max_length=self._max_tokens
            )
            for text, ranking in zip(new, rankings, strict=True):
                self._verdicts[text] = any(
                    one["label"] == self._label and one["score"] >= self._threshold for one in ranking
                )
        return np.array([any(map(self._verdicts.get, one)) for one in parts], bool)
