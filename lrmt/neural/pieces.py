"""Text to token ids and back, in which no text can pass for a language tag or a special token."""

from collections.abc import Iterable, Sequence
from typing import Any

END, UNKNOWN = "</s>", "<unk>"


class Pieces:
    def __init__(self, tokenizer: Any, tags: Iterable[str] = ()) -> None:
        """Takes a `tokenizers.Tokenizer` for its own."""
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        self.unknown: int = tokenizer.token_to_id(UNKNOWN)
        special = (id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special)
        self._reserved = {*special, *map(tokenizer.token_to_id, (END, *tags))} - {self.unknown}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """With no tag and no end token."""
        encodings = self.tokenizer.encode_batch_fast(
            [text.strip() for text in texts], add_special_tokens=False
        )
        return [self._spelt_out(encoding.ids) for encoding in encodings]

    def decode(self, ids: Iterable[int]) -> str:
        return self.tokenizer.decode([id for id in ids if id not in self._reserved]).strip()

    def _spelt_out(self, ids: list[int]) -> list[int]:
        """A unigram model finds `</s>` in a text as it finds any other piece."""
        if self._reserved.isdisjoint(ids):
            return ids
        spelt: list[int] = []
        for id in ids:
            letters = map(self.tokenizer.token_to_id, self.tokenizer.id_to_token(id))
            spelt += [letter or self.unknown for letter in letters] if id in self._reserved else [id]
        return spelt
