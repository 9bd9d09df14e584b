"""Fine-tuning NLLB-200 (NLLB Team, 2022), as Samuel and Ali (2024) did for Batak Toba."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field
from tokenizers import Tokenizer

from lrmt.config import Config
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.neural.augmentation import MASK, masked
from lrmt.neural.examples import Example, Row
from lrmt.neural.nllb_languages import Tags, new_tag
from lrmt.neural.nllb_source import LICENCE, Source
from lrmt.neural.nllb_vocabulary import Vocabulary, tokenizer_config
from lrmt.neural.pieces import END, Pieces

if TYPE_CHECKING:
    from lrmt.neural.network import Network


class NllbSettings(Config):
    model: str = Field("facebook/nllb-200-distilled-600M", min_length=1)
    """A name on the hub, or a folder in the Hugging Face layout."""
    revision: str | None = None
    related: str | dict[str, str] | None = None
    """The language from whose token a new one starts, or one for each new language."""
    add_characters: bool = True
    max_tokens: int | None = Field(None, ge=3)
    """Training sentences are cut to this, with their tag and end token."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    lora_rank: int = Field(0, ge=0)
    """0 trains the whole model."""
    lora_alpha: float | None = Field(None, gt=0)
    """Without it, twice the rank."""

    @property
    def origin(self) -> Source:
        return Source.named(self.model, self.revision)


@dataclass(frozen=True)
class NllbLearner:
    settings: NllbSettings
    origin: Source
    packed_tokenizer: bytes
    """tokenizer.json, compressed: it has 17 MB."""
    tokenizer_config: Mapping[str, Any]
    tags: Mapping[str, str]
    """The token of each language code."""
    stand_ins: Mapping[str, str]
    """For each code whose token is new, the token from which it starts."""
    characters: Mapping[str, int]
    """Those added, with their counts."""
    new_rows: Mapping[int, Sequence[int]]
    """For each new id, the old ones whose mean it starts from."""

    @property
    def pieces(self) -> Pieces:
        return _load(self.packed_tokenizer)

    def encode(self, rows: Sequence[Row], seed: int | None) -> list[Example]:
        pieces, random = self.pieces, Random(seed or 0)
        sources, targets = (
            pieces.encode([row.source for row in rows]),
            pieces.encode([row.target for row in rows]),
        )
        return [
            Example(
                self._framed(
                    self._masked(row, random) if row.kind == "denoising" else source, row.source_language
                ),
                self._framed(target, row.target_language),
            )
            for row, source, target in zip(rows, sources, targets, strict=True)
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return self.pieces.decode(ids)

    def _framed(self, ids: list[int], language: str) -> np.ndarray:
        id_of, most = self.pieces.tokenizer.token_to_id, self.settings.max_tokens
        return np.array([id_of(self.tags[language]), *ids[: most and most - 2], id_of(END)], np.int32)

    def _masked(self, row: Row, random: Random) -> list[int]:
        words, pieces = masked(row.source.split(), random).source, self.pieces
        mask = [pieces.tokenizer.token_to_id("<mask>") or pieces.unknown]
        encoded = zip(words, pieces.encode(words), strict=True)
        return [id for word, ids in encoded for id in (mask if word == MASK else ids)]

    def build(self) -> "Network":
        from lrmt.neural.nllb_model import pretrained_network

        return pretrained_network(self.origin.checkpoint(), self.settings, self.new_rows)

    def save(self, network: "Network", directory: Path) -> None:
        from lrmt.neural.nllb_model import save_merged

        save_merged(network, directory)
        (directory / "tokenizer.json").write_bytes(zlib.decompress(self.packed_tokenizer))
        (directory / "tokenizer_config.json").write_text(json.dumps(self.tokenizer_config, indent=2))
        card = f"---\nlicense: cc-by-nc-4.0\n---\nFine-tuned for {', '.join(self.tags.values())}. {LICENCE}\n"
        (directory / "README.md").write_text(card, encoding="utf-8")


def prepare(rows: Sequence[Row], languages: Sequence[Language], settings: NllbSettings) -> NllbLearner:
    """Give the tokenizer the languages and characters that it lacks. No weights are read."""
    origin = settings.origin
    config, vocabulary = origin.config(), Vocabulary(origin.read("tokenizer.json"), origin.name)
    known = Tags(vocabulary.special_tokens)
    if not known.tokens:
        raise InputError(
            f"{origin.name} is not an NLLB checkpoint: it has no language token such as eng_Latn"
        )
    if vocabulary.size > config["vocab_size"]:
        raise InputError(
            f"{origin.name} has {vocabulary.size:,} tokens but only {config['vocab_size']:,} rows"
        )
    tags = {language.code: known.find(language) or new_tag(language) for language in languages}
    if len(set(tags.values())) < len(tags):
        raise InputError(
            f"two of {', '.join(tags)} are one language in one script, so they would share a token"
        )
    stand_ins = known.starts(languages, settings.related)
    for code, like in stand_ins.items():
        vocabulary.add_language(tags[code], like)
    texts = dict.fromkeys(text for row in rows for text in (row.source, row.target))
    characters = vocabulary.add_characters(texts) if settings.add_characters else {}
    return NllbLearner(
        settings,
        origin,
        zlib.compress(vocabulary.to_json().encode(), 1),
        tokenizer_config([*known.tokens, *(tags[code] for code in stand_ins)], tags),
        tags,
        stand_ins,
        characters,
        vocabulary.origins,
    )


@lru_cache(2)
def _load(packed_tokenizer: bytes) -> Pieces:
    return Pieces(Tokenizer.from_buffer(zlib.decompress(packed_tokenizer)))
