"""New language tokens and characters for NLLB's tokenizer."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from anyascii import anyascii
from tokenizers import Tokenizer

from lrmt.errors import InputError
from lrmt.neural.pieces import END, UNKNOWN


class Vocabulary:
    """The content of a tokenizer.json.

    Every token goes into the BPE model itself, under its id. `add_tokens` would not do: added tokens are
    numbered anew on loading, after the model's own, and one in the middle of a word gains a space after it.
    """

    def __init__(self, stored: dict[str, Any], origin: str) -> None:
        if "merges" not in stored.get("model", {}):
            raise InputError(f"{origin} does not have NLLB's kind of tokenizer (BPE)")
        self._stored = stored
        self.ids: dict[str, int] = stored["model"]["vocab"]
        self.ids |= {token["content"]: token["id"] for token in stored["added_tokens"]}
        if not {END, UNKNOWN} <= self.ids.keys():
            raise InputError(f"the tokenizer of {origin} lacks {END} or {UNKNOWN}")
        self.size = max(self.ids.values()) + 1
        self.origins: dict[int, list[int]] = {}
        """For each new id, the old ones from whose rows it starts."""

    @property
    def special_tokens(self) -> list[str]:
        return [token["content"] for token in self._stored["added_tokens"] if token["special"]]

    def add_language(self, tag: str, like: str) -> None:
        if tag not in self.ids:
            flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
            added = {"id": self._add(tag, [like]), "content": tag, "special": True, **flags}
            self._stored["added_tokens"].append(added)

    def add_characters(self, texts: Iterable[str]) -> dict[str, int]:
        """Those that would become <unk>, with their counts, the commonest first."""
        bare = self._stored | {"added_tokens": [], "model": {"type": "BPE", "vocab": {}, "merges": []}}
        normalizer = Tokenizer.from_str(json.dumps(bare)).normalizer
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(normalizer.normalize_str(text) if normalizer else text)
        missing = sorted(counts.keys() - self.ids.keys() - {" "}, key=lambda one: (-counts[one], one))
        for character in missing:
            # The model has so far read and written <unk> in its place.
            self._add(character, [UNKNOWN, *anyascii(character).lower()[:1]])
        return {character: counts[character] for character in missing}

    def _add(self, token: str, like: Sequence[str]) -> int:
        id, self.size = self.size, self.size + 1
        self.origins[id] = [self.ids[one] for one in like if one in self.ids]
        self.ids[token] = id
        return id

    def to_json(self) -> str:
        return json.dumps(self._stored, ensure_ascii=False)


def tokenizer_config(all_tags: Sequence[str], tags: Mapping[str, str]) -> dict[str, Any]:
    source, target, *_ = *tags.values(), None
    return {
        "tokenizer_class": "NllbTokenizer",
        "additional_special_tokens": list(all_tags),
        "src_lang": source,
        "tgt_lang": target,
        "legacy_behaviour": False,
        "clean_up_tokenization_spaces": False,
        "model_max_length": 1024,
    }
