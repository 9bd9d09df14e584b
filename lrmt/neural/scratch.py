"""A transformer trained from scratch, as in Maillard et al. (2023)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator
from tokenizers import Tokenizer

from lrmt.config import Config
from lrmt.languages import Language
from lrmt.neural.augmentation import MASK, Words, fragments, masked, with_copies
from lrmt.neural.examples import Example, Row
from lrmt.neural.subwords import END, Segmenter, learn_tokenizer, split_words

if TYPE_CHECKING:
    from lrmt.neural.network import Network

MASK_TOKEN, BACK_TRANSLATED_TOKEN = "<mask>", "<back-translated>"
MAX_STRANGERS = 5000


class ScratchSettings(Config):
    encoder_layers: int = Field(6, ge=1)
    decoder_layers: int = Field(6, ge=1)
    width: int = Field(512, ge=8)
    ffn_width: int = Field(2048, ge=8)
    heads: int = Field(8, ge=1)
    dropout: float = Field(0.3, ge=0, le=0.9)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    vocabulary: int = Field(8000, ge=1)
    """The most pieces, beside the alphabet."""
    subword_dropout: float = Field(0.0, ge=0, le=1)
    """The chance that a piece is cut in two."""
    alignment_weight: float = Field(0.0, ge=0)
    """Of the loss that points one attention head at the aligned source word."""
    fragments: float = Field(0.0, ge=0, le=1)
    """The chance that a pair is cut into aligned fragments."""
    copies: float = Field(0.0, ge=0, le=1)
    """The chance that a word and its translation become one made-up word."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self


@dataclass(frozen=True)
class ScratchLearner:
    settings: ScratchSettings
    tokenizer_json: str
    tags: Mapping[str, str]
    """The token of each language code."""
    strangers: Sequence[str]
    """Rare words, from which made-up ones are put together."""

    def encode(self, rows: Sequence[Row], seed: int | None) -> list[Example]:
        random, (tokenizer, segmenter) = Random(seed or 0), _load(self.tokenizer_json)
        dropout = 0.0 if seed is None else self.settings.subword_dropout
        ids = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
        examples = []
        for row in rows:
            marks = [BACK_TRANSLATED_TOKEN] if row.kind == "back-translated" else []
            source_tags = [ids[tag] for tag in (self.tags[row.source_language], *marks)]
            target_tag = ids[self.tags[row.target_language]]
            for pair in self._vary(row, random, is_noisy=seed is not None):
                # A word is cut the same way on both sides, so that it can be copied piece by piece.
                pieces = {
                    word: [ids[MASK_TOKEN]] if word == MASK else segmenter.sample(word, dropout, random)
                    for word in dict.fromkeys(pair.source + pair.target)
                }
                source, target = ([pieces[word] for word in side] for side in (pair.source, pair.target))
                is_guided = pair.links and self.settings.alignment_weight
                examples.append(
                    Example(
                        np.array([*source_tags, *chain(*source), END], np.int32),
                        np.array([target_tag, *chain(*target), END], np.int32),
                        _piece_links(source, target, pair.links, len(source_tags)) if is_guided else None,
                    )
                )
        return examples

    def decode(self, ids: Sequence[int]) -> str:
        return _load(self.tokenizer_json)[0].decode(list(ids))

    def _vary(self, row: Row, random: Random, is_noisy: bool) -> list[Words]:
        if row.kind == "denoising":
            return [masked(split_words(row.target), random)]
        pair = Words(
            split_words(row.source), split_words(row.target), np.frombuffer(row.links, np.int16).tolist()
        )
        if not is_noisy:
            return [pair]
        if self.settings.copies and self.strangers:
            pair = with_copies(pair, self.settings.copies, self.strangers, random)
        return fragments(pair, random) if random.random() < self.settings.fragments else [pair]

    def build(self) -> "Network":
        from lrmt.neural.scratch_model import new_network

        return new_network(self.settings, _load(self.tokenizer_json)[0].get_vocab_size())

    def save(self, network: "Network", directory: Path) -> None:
        from lrmt.neural.scratch_model import save_pretrained

        save_pretrained(network.model, Tokenizer.from_str(self.tokenizer_json), directory)


def prepare(
    rows: Sequence[Row], languages: Sequence[Language], settings: ScratchSettings, seed: int
) -> tuple[ScratchLearner, list[Row]]:
    """Learn the vocabulary, and align the rows' words if the settings use that."""
    tags = {language.code: f"<lang:{language.code}>" for language in languages}
    texts = list(dict.fromkeys(text for row in rows for text in (row.source, row.target)))
    tokens = [MASK_TOKEN, BACK_TRANSLATED_TOKEN, *tags.values()]
    tokenizer = learn_tokenizer(texts, settings.vocabulary, tokens, seed)
    strangers = []
    if settings.copies:
        counts = Counter(word for text in texts for word in split_words(text))
        rare = [word for word, count in counts.items() if count <= 2 and word.isalpha() and len(word) <= 20]
        strangers = Random(seed).sample(rare, min(len(rare), MAX_STRANGERS))
    if settings.alignment_weight or settings.fragments or settings.copies:
        from lrmt.neural.links import with_links

        rows = with_links(rows)
    return ScratchLearner(settings, tokenizer.to_str(), tags, strangers), list(rows)


@lru_cache(4)
def _load(tokenizer_json: str) -> tuple[Tokenizer, Segmenter]:
    tokenizer = Tokenizer.from_str(tokenizer_json)
    return tokenizer, Segmenter(tokenizer)


def _piece_links(source: list[list[int]], target: list[list[int]], links: list[int], tags: int) -> np.ndarray:
    """A word's pieces are spread over its source word's. One with no link looks where the next does."""
    starts = list(accumulate(map(len, source), initial=tags))
    spread = [
        -1 if link < 0 else starts[link] + index * len(source[link]) // len(pieces)
        for pieces, link in zip(target, links, strict=True)
        for index in range(len(pieces))
    ]
    backwards = accumulate(
        reversed(spread), lambda after, link: after if link < 0 else link, initial=starts[-1]
    )
    return np.array([0, *reversed(list(backwards))], np.int32)
