"""How a language is written: its tokens, their usual case and the spaces between them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from lrmt.statistical.tokens import (
    HYPHEN,
    LITERAL,
    NUMBER,
    SENTENCE_ENDS,
    Token,
    Tokenizer,
    is_unspaced,
    is_word,
)

SPACED_WORD, UNSPACED_WORD = "<word>", "<unspaced>"


def sentence_starts(keys: Sequence[str]) -> Iterator[bool]:
    """Whether each token is the first word or number of a sentence."""
    is_due = True
    for key in keys:
        is_content = key == NUMBER or is_word(key)
        yield is_due and is_content
        is_due = key in SENTENCE_ENDS or (is_due and not is_content)


def is_capitalised(text: str) -> bool:
    return text[0] != text[0].lower()


def _is_capitals(text: str) -> bool:
    return len(text) > 1 and text.isupper()


@lru_cache(maxsize=1 << 17)
def _kind(key: str) -> str:
    return key if not is_word(key) else UNSPACED_WORD if is_unspaced(key) else SPACED_WORD


@dataclass(frozen=True)
class Writing:
    tokenize: Tokenizer
    forms: dict[str, str]
    """How each key is usually written inside a sentence."""
    is_joined: dict[str, bool]
    """Whether two kinds of token, written `left right`, usually have no space between them."""
    starts_with_capital: bool

    @classmethod
    def learn(cls, texts: Sequence[str]) -> tuple["Writing", list[list[str]]]:
        """Also gives the keys of each text."""
        tokenize = Tokenizer.learn(texts)
        inside: Counter[tuple[str, str]] = Counter()
        joints: Counter[tuple[str, str, bool]] = Counter()
        capitals, sentences = 0, []
        for text in texts:
            tokens = tokenize(text)
            keys = [token.key for token in tokens]
            sentences.append(keys)
            starts = list(sentence_starts(keys))
            inside.update([token[:2] for token, is_start in zip(tokens, starts, strict=True) if not is_start])
            capitals += is_capitalised(tokens[starts.index(True)].text) if any(starts) else 0
            kinds = [key if key in tokenize.clitics else _kind(key) for key in keys]
            joints.update(zip(kinds, kinds[1:], [not token.space for token in tokens[1:]], strict=False))
        forms: dict[str, str] = {}
        for (text, key), _ in inside.most_common():
            forms.setdefault(key, text)
        votes: dict[str, int] = defaultdict(int)
        for (left, right, is_joined), count in joints.items():
            votes[f"{left} {right}"] += count if is_joined else -count
        writing = cls(
            tokenize,
            {key: text for key, text in forms.items() if key not in (NUMBER, LITERAL)},
            {pair: vote > 0 for pair, vote in votes.items()},
            2 * capitals > len(texts),
        )
        return writing, sentences

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(key for key, form in self.forms.items() if is_capitalised(form))

    def keys(self, text: str) -> list[str]:
        return [token.key for token in self.tokenize(text)]

    def kind(self, key: str) -> str:
        return key if key in self.tokenize.clitics else _kind(key)

    def usual_space(self, left: str, right: str) -> str:
        """Between two kinds of token."""
        word, known = SPACED_WORD, self.is_joined
        if (is_joined := known.get(f"{left} {right}")) is None:
            is_joined = known.get(f"{left} {word}", False) or known.get(f"{word} {right}", False)
            is_joined = is_joined or UNSPACED_WORD in (left, right) or HYPHEN in (left, right)
        return "" if is_joined else " "


class Renderer:
    """Writes the translations of one segment. What is unusual in its case and spacing carries over."""

    def __init__(self, tokens: Sequence[Token], source: Writing, target: Writing) -> None:
        self.tokens, self.source, self.target = tokens, source, target
        self.starts = list(sentence_starts([token.key for token in tokens]))
        self.kinds = [source.kind(token.key) for token in tokens]
        words = [token.text for token in tokens if is_word(token.key)]
        self.is_shouted = len(words) > 1 and "".join(words).isupper()
        # For each token, whether its sentence opens with a capital.
        self.opens_with_capital, is_open = [], False
        for token, is_start in zip(tokens, self.starts, strict=True):
            if is_start:
                has_case = token.text.lower() != token.text.upper()
                is_open = is_capitalised(token.text) if has_case else target.starts_with_capital
            self.opens_with_capital.append(is_open)

    def render(self, keys: Sequence[str], links: Sequence[int]) -> str:
        """`links` has, for each key, the number of the source token that it translates, or -1."""
        texts = [self._text(key, link) for key, link in zip(keys, links, strict=True)]
        for at, is_start in enumerate(sentence_starts(keys)):
            if is_start:
                nearest = next((link for link in links[at:] if link >= 0), -1)
                if self.opens_with_capital[nearest] and texts[at].islower():
                    texts[at] = _capitalise(texts[at])
        kinds = [self.target.kind(key) for key in keys]
        spaces = [self._space(*pair) for pair in zip(pairwise(kinds), pairwise(links), strict=True)]
        return "".join(space + text for space, text in zip(["", *spaces], texts, strict=False))

    def _text(self, key: str, link: int) -> str:
        usual = "-" if key == HYPHEN else self.target.forms.get(key, key)
        if link < 0:
            return usual.upper() if self.is_shouted else usual
        text, source_key, _ = self.tokens[link]
        source_usual = self.source.forms.get(source_key, source_key)
        if key == source_key:  # an opening capital stays with the sentence, unless the word may be a name
            is_common = self.source.forms.get(key) == key and self.starts[link] and not self.is_shouted
            return key if is_common and text == _capitalise(key) else text
        if self.is_shouted or (_is_capitals(text) and not _is_capitals(source_usual)):
            return usual.upper()
        if is_capitalised(text) and not is_capitalised(source_usual) and not self.starts[link]:
            return _capitalise(usual)
        return usual.lower() if text.islower() and is_capitalised(source_usual) else usual

    def _space(self, kinds: tuple[str, str], links: tuple[int, int]) -> str:
        """As in the source where that has the same two kinds side by side, else as usual."""
        (left, right), tokens = kinds, self.tokens
        if left == right == SPACED_WORD:
            return (tokens[links[1]].space or " ") if 0 < links[1] == links[0] + 1 else " "
        at_mark = (
            (links[0] + 1, links[1]) if right in (SPACED_WORD, UNSPACED_WORD) else (links[1], links[0] + 1)
        )
        for at in at_mark:
            if 0 < at < len(tokens) and (self.kinds[at - 1], self.kinds[at]) == kinds:
                return tokens[at].space
        return self.target.usual_space(left, right)


def _capitalise(text: str) -> str:
    return text[0].title() + text[1:]
