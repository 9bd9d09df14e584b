"""A model's tokenizer and chat template, arranged so that users' text can never become a special token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError
from tokenizers import AddedToken, Encoding, Tokenizer, models

from lrmt.engines.base import TokenIds
from lrmt.errors import InputError
from lrmt.storage import fingerprint

# A noncharacter. Only a special token that follows it is recognised, and only the chat template gets any.
MARK = "\U0010fffe"
_USER_TURN = "\U0010ffff"
# Fixed, since a template that prints today's date would make every day's prompts new ones.
_TEMPLATE_OPTIONS = {"enable_thinking": False, "strftime_now": date(2024, 7, 26).strftime}


def plain(text: str) -> str:
    return text.replace(MARK, "\ufffd")


@dataclass(frozen=True)
class ChatTokenizer:
    """Small and picklable: workers use it without importing transformers."""

    definition: str
    """The JSON of a `tokenizers.Tokenizer`."""
    head: str
    """The chat template's text before the user's turn, with special tokens marked."""
    foot: str
    stop_ids: tuple[int, ...]

    @classmethod
    def from_transformers(cls, tokenizer: Any, system: str, stop_ids: Sequence[Any] = ()) -> "ChatTokenizer":
        if not tokenizer.chat_template:
            raise InputError(f"{tokenizer.name_or_path} has no chat template; use an instruction-tuned model")
        added = tokenizer.backend_tokenizer.get_added_tokens_decoder()
        specials = {token.content: token_id for token_id, token in added.items() if token.special}
        pattern = re.compile("|".join(map(re.escape, sorted(specials, key=len, reverse=True))) or "(?!)")
        head, foot = (pattern.sub(rf"{MARK}\g<0>", part) for part in _frame(tokenizer, system))
        end_of_turn = [specials[token] for token in pattern.findall(_end_of_reply(tokenizer))[:1]]
        stops = {*stop_ids, *end_of_turn, tokenizer.eos_token_id} - {None}
        return cls(tokenizer.backend_tokenizer.to_str(), head, foot, tuple(sorted(stops)))

    @classmethod
    def for_no_counting(cls) -> "ChatTokenizer":
        """Any text is one token: an API's model needs no tokenizer where no budget is filled."""
        return cls(Tokenizer(models.WordLevel({"?": 0}, "?")).to_str(), "", "", ())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self.head, self.foot, self.stop_ids)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.head, self.foot, self.stop_ids)

    @cached_property
    def _backend(self) -> tuple[Tokenizer, TokenIds]:
        """A tokenizer that knows marked special tokens only, and the model's id for each of its ids."""
        backend = Tokenizer.from_str(self.definition)
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        specials = {
            token_id: AddedToken(
                MARK + token.content, lstrip=token.lstrip, rstrip=token.rstrip, normalized=False
            )
            for token_id, token in backend.get_added_tokens_decoder().items()
            if token.special and MARK + token.content in self.head + self.foot
        }
        backend.add_tokens(list(specials.values()))
        model_ids = np.arange(max(backend.get_vocab().values()) + 1, dtype=np.int32)
        for token_id, token in specials.items():
            model_ids[backend.token_to_id(token.content)] = token_id
        return backend, model_ids

    def encode(self, texts: Sequence[str]) -> list[TokenIds]:
        return [
            self._ids(encoding)
            for encoding in self._backend[0].encode_batch_fast(texts, add_special_tokens=False)
        ]

    def encode_with_offsets(self, text: str) -> tuple[TokenIds, TokenIds]:
        """The ids, and the character at which each token starts."""
        encoding = self._backend[0].encode(text, add_special_tokens=False)
        return self._ids(encoding), np.array([start for start, _ in encoding.offsets], np.int32)

    def decode(self, token_ids: Sequence[int]) -> str:
        return self._backend[0].decode(list(token_ids), skip_special_tokens=True).replace(MARK, "")

    def _ids(self, encoding: Encoding) -> TokenIds:
        return self._backend[1][encoding.ids]


def _frame(tokenizer: Any, system: str) -> list[str]:
    def render(*turns: tuple[str, str]) -> str:
        messages = [{"role": role, "content": content} for role, content in turns if content]
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, **_TEMPLATE_OPTIONS
        )

    try:
        text = render(("system", system), ("user", _USER_TURN))
    except TemplateError:  # the model has no system role
        text = render(("user", f"{system}\n\n{_USER_TURN}"))
    if text.count(_USER_TURN) != 1:
        raise InputError(f"the chat template of {tokenizer.name_or_path} does not show the user's turn once")
    return text.split(_USER_TURN)


def _end_of_reply(tokenizer: Any) -> str:
    messages = [{"role": "user", "content": "-"}, {"role": "assistant", "content": _USER_TURN}]
    return tokenizer.apply_chat_template(messages, tokenize=False, **_TEMPLATE_OPTIONS).partition(_USER_TURN)[
        2
    ]
