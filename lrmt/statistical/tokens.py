"""Cutting text into tokens that remember their case and spacing."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import regex

# Keys that stand for many texts. No token has such a key otherwise.
NUMBER, LITERAL, HYPHEN = "<number>", "<literal>", "<hyphen>"
SENTENCE_ENDS = frozenset(
    [".", "..", "!", "!!", "?", "??", "…", "。", "！", "？", "।", "॥", "؟", "۔", "።", "။"]
)

MIN_COMPOUND_COUNT = 3
MIN_CLITIC_HOSTS = 8
MAX_SUBWORD_LENGTH = 8

_UNSPACED = r"[[\p{L}\p{M}]&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Yi}\p{Line_Break=SA}ー]]"
_LETTER = rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}]"
_STEM = rf"{_LETTER}[{_LETTER}\d\u200c\u200d\xad]*"
_ADDRESS_REST = r"""[^\s"<>，。、！？）]*[^\s"<>，。、！？）.,;:!?'’”)\]]"""
_LITERAL = (
    rf"(?i:https?://|www\.){_ADDRESS_REST}"
    r"|[A-Za-z0-9][A-Za-z0-9_.+\-]{0,63}+@[A-Za-z0-9\-]{1,63}+(?:\.[A-Za-z0-9\-]+)+"
    r"|(?:[A-Za-z0-9\-]{1,63}+\.){1,4}"
    rf"(?:[a-z]{{2,3}}/(?=[^\s/]*[\d.A-Z/]){_ADDRESS_REST}|(?:com|org|net|edu|gov|co\.[a-z]{{2}})\b(?:/{_ADDRESS_REST})?)"
    r"|\[[A-Z][A-Z_\d]{2,30}\]|\{\w{1,30}\}|</?[a-z][a-z\d]{0,9}/?>"  # masks, format fields and tags
    rf"|[@#][\w--{_UNSPACED}]+"
    r"|(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[0-9#*]\ufe0f?\u20e3)\X"
)


def _pattern(word_end: str) -> regex.Pattern[str]:
    word = rf"{_STEM}(?:['’\-]{_STEM})*{word_end}"
    kinds = rf"({_LITERAL})|(\d+(?:[.,:/\-]\d+)*)|({word})|({_UNSPACED}+)|((\S)\7*)"
    return regex.compile(rf"(\s*+)(?:{kinds})", regex.V1)


# A final apostrophe is a letter, often a glottal stop, unless the text opens a quotation with one.
_QUOTING, _PLAIN = _pattern(""), _pattern("['’]?")
_OPENING_QUOTE = regex.compile(r"(?<!\w)['‘]\w")
_JOINTS = regex.compile(r"(['’\-])(?=.)")
_GRAPHEME = regex.compile(r"\X")
_UNSPACED_RUN = regex.compile(rf"{_UNSPACED}+", regex.V1)


class Token(NamedTuple):
    text: str
    key: str
    """What the models see: lower case, or a placeholder."""
    space: str
    """The white space before it."""


@lru_cache(maxsize=1 << 17)
def key_of(word: str) -> str:
    return unicodedata.normalize("NFC", word.replace("İ", "i").lower()).replace("’", "'")


def is_word(key: str) -> bool:
    return key[0].isalpha() or key.startswith("'") and key[-1].isalpha()  # noqa: RUF021


@lru_cache(maxsize=1 << 17)
def is_unspaced(key: str) -> bool:
    return _UNSPACED_RUN.match(key) is not None


@dataclass(frozen=True)
class Tokenizer:
    compounds: frozenset[str] = field(default_factory=frozenset)
    """Hyphenated words that are frequent enough to stay whole."""
    clitics: frozenset[str] = field(default_factory=frozenset)
    """Such as `l'` and `'s`."""
    subwords: frozenset[str] = field(default_factory=frozenset)
    """The units of scripts without spaces."""

    @classmethod
    def learn(cls, texts: Sequence[str]) -> "Tokenizer":
        chunks = Counter(chunk for text in texts for chunk in text.split())
        words: Counter[str] = Counter()
        runs = []
        for chunk, count in chunks.items():
            for _, _, _, word, run, _, _ in _QUOTING.findall(chunk):
                words[key_of(word)] += count
                runs += [run] * count if run else []
        compounds = {word for word, count in words.items() if "-" in word and count >= MIN_COMPOUND_COUNT}
        return cls(frozenset(compounds), _learn_clitics(words), _learn_subwords(runs))

    def __call__(self, text: str) -> list[Token]:
        tokens = []
        pattern = _QUOTING if _OPENING_QUOTE.search(text) else _PLAIN
        for space, literal, number, word, run, marks, _ in pattern.findall(text.rstrip()):
            if word.isalpha():
                tokens.append(Token(word, key_of(word), space))
            elif word or run:
                for piece in self._split_word(word) if word else self._split_run(run):
                    tokens.append(Token(piece, HYPHEN if piece == "-" else key_of(piece), space))
                    space = ""
            else:
                key = LITERAL if literal else NUMBER if number else marks[:2]
                tokens.append(Token(literal or number or marks, key, space))
        return tokens

    def _split_word(self, word: str) -> Iterator[str]:
        if key_of(word) in self.compounds:
            yield word
            return
        piece, *rest = _JOINTS.split(word)
        for joint, following in zip(rest[::2], rest[1::2], strict=True):
            if joint == "-":
                yield from (piece, joint)
                piece = following
            elif key_of(piece + joint) in self.clitics:
                yield piece + joint
                piece = following
            elif key_of(joint + following) in self.clitics:
                yield piece
                piece = joint + following
            else:
                piece += joint + following
        yield piece

    def _split_run(self, run: str) -> Iterator[str]:
        graphemes, start = _GRAPHEME.findall(run), 0
        while start < len(graphemes):
            ends = range(min(start + MAX_SUBWORD_LENGTH, len(graphemes)), start + 1, -1)
            end = next((end for end in ends if "".join(graphemes[start:end]) in self.subwords), start + 1)
            yield "".join(graphemes[start:end])
            start = end


def _learn_clitics(words: Counter[str]) -> frozenset[str]:
    """The sides of apostrophes that mostly attach to words of their own, and to many."""
    hosts = defaultdict(list)
    for word in words:
        left, apostrophe, right = word.partition("'")
        if apostrophe:
            hosts[left + apostrophe].append(right)
            hosts[apostrophe + right].append(left)
    return frozenset(
        clitic
        for clitic, seen in hosts.items()
        if sum(len(host) > 2 and host in words for host in seen) >= max(MIN_CLITIC_HOSTS, len(seen) / 3)
    )


def _learn_subwords(runs: list[str]) -> frozenset[str]:
    if not runs:
        return frozenset()
    import tokenizers

    model = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=16_000, min_frequency=5, show_progress=False)
    model.train_from_iterator(runs, trainer)
    return frozenset(model.get_vocab())
