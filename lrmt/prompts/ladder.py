"""Examples tokenised once, so that each token budget is a slice of one array.

Tokens merge where texts join. A prefix therefore stops a few tokens short of its last example, and
each query is tokenised together with the text before it: the result equals the whole prompt's ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from lrmt.engines.base import Prefix, TokenIds, common_length
from lrmt.prompts.templates import SEPARATOR
from lrmt.prompts.tokenizer import ChatTokenizer, plain

HELD_BACK = 2
AGREEMENT = 6  # tokens that an excerpt must share with the whole text before its later tokens are trusted


@dataclass(frozen=True)
class Ladder:
    text: str
    """The chat template's head, then each example and a separator."""
    ids: TokenIds
    text_ends: TokenIds
    """For each number of examples from 0, where the text ends."""
    token_ends: TokenIds
    """The same in tokens."""

    @classmethod
    def tokenise(cls, tokenizer: ChatTokenizer, examples: Sequence[str]) -> "Ladder":
        pieces = [tokenizer.head, *(plain(example) + SEPARATOR for example in examples)]
        text, text_ends = "".join(pieces), np.array(list(accumulate(map(len, pieces))), np.int32)
        ids, starts = tokenizer.encode_with_offsets(text + "A")  # a query follows, never the end of the text
        return cls(text, ids, text_ends, np.searchsorted(starts, text_ends).astype(np.int32))

    def __len__(self) -> int:
        return len(self.text_ends) - 1

    def first(self, num_examples: int) -> "Ladder":
        text_ends, token_ends = self.text_ends[: num_examples + 1], self.token_ends[: num_examples + 1]
        return Ladder(self.text[: text_ends[-1]], self.ids[: token_ends[-1]], text_ends, token_ends)

    def examples(self, num_examples: int) -> list[str]:
        return [
            self.text[start : stop - len(SEPARATOR)]
            for start, stop in pairwise(self.text_ends[: num_examples + 1])
        ]

    def num_tokens(self, num_examples: int) -> int:
        return int(self.token_ends[num_examples] - self.token_ends[0])

    def num_examples_within(self, num_tokens: int) -> int:
        return (
            int(np.searchsorted(self.token_ends - self.token_ends[0], max(num_tokens, 0), side="right")) - 1
        )

    def prefix_ids(self, num_examples: int) -> TokenIds:
        return self.ids[: max(0, self.token_ends[num_examples] - HELD_BACK)]

    def demonstrations(self, num_examples: int) -> str:
        return self.text[self.text_ends[0] : self.text_ends[num_examples]]


class Rung:
    """The prompts that begin with a ladder's first `num_examples`."""

    def __init__(self, tokenizer: ChatTokenizer, ladder: Ladder, num_examples: int) -> None:
        self.tokenizer = tokenizer
        self.prefix = Prefix(ladder.prefix_ids(num_examples))
        self._text = ladder.text[: ladder.text_ends[num_examples]]
        self._excerpt, self._excerpt_ids = self._find_excerpt()

    def _find_excerpt(self) -> tuple[str, TokenIds]:
        """A short end of the text, and its tokens up to where the prefix stops."""
        size = 64
        while size < len(self._text):
            excerpt = self._text[-size:]
            ids, starts = self.tokenizer.encode_with_offsets(excerpt + "A")
            ids = ids[: max(0, np.searchsorted(starts, size) - HELD_BACK)]
            if len(ids) > AGREEMENT and np.array_equal(ids[-AGREEMENT:], self.prefix.ids[-AGREEMENT:]):
                return excerpt, ids
            size *= 4
        return self._text, self.prefix.ids

    def prompts(self, questions: Sequence[str]) -> list[tuple[Prefix, tuple[int, ...]]]:
        """Each question's prompt as a prefix and a tail."""
        ends = [plain(question) + self.tokenizer.foot for question in questions]
        encoded = self.tokenizer.encode([self._excerpt + end for end in ends])
        return [self._split(ids, end) for ids, end in zip(encoded, ends, strict=True)]

    def _split(self, ids: TokenIds, end: str) -> tuple[Prefix, tuple[int, ...]]:
        if common_length(ids, self._excerpt_ids) == len(self._excerpt_ids):
            return self.prefix, tuple(ids[len(self._excerpt_ids) :].tolist())
        (whole,) = self.tokenizer.encode([self._text + end])  # the question changed tokens of the prefix
        shared = common_length(whole, self.prefix.ids)
        return Prefix(self.prefix.ids[:shared]), tuple(whole[shared:].tolist())
