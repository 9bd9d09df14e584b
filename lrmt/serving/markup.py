"""HTML as the lines to translate. Its markup stays as written, and a translation is always escaped.

A sentence with inline elements is translated whole, and each element is put back around the translation of
its own words. Where those cannot be found in the sentence, the pieces are translated one by one.
"""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import accumulate, groupby

from starlette.exceptions import HTTPException

from lrmt.serving.text import has_letter, split_margins


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


INLINE = _names(
    "a abbr b bdi bdo cite code del dfn em font i ins kbd mark q s samp small span strong sub sup u var"
)
VOID = _names("area base br col embed hr img input link meta source track wbr")
UNTRANSLATED = _names("code kbd math pre samp script style svg textarea var")


@dataclass
class _Token:
    start: int
    tag: str = ""
    depth_change: int = 0
    is_text: bool = False
    is_kept: bool = False
    raw: str = ""

    @property
    def text(self) -> str:
        return re.sub(r"[ \t\n\r\f]+", " ", html.unescape(self.raw)) if self.is_text else ""

    @property
    def words(self) -> str:
        return self.text.strip()

    def translated(self, translations: Mapping[str, str]) -> str:
        if self.is_kept or self.words not in translations:
            return self.raw
        before, words, after = split_margins(self.text)
        return before + html.escape(translations[words], quote=False) + after


class _Tokenizer(HTMLParser):
    """Notes where each token starts, so that the tokens together are exactly the source."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.tokens = [_Token(0)]
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
        self._open: list[str] = []
        self._kept_from: int | None = None  # the depth of the element that must not be translated
        self.feed(source)
        self.close()
        for token, end in zip(
            self.tokens, [*(one.start for one in self.tokens[1:]), len(source)], strict=True
        ):
            token.raw = source[token.start : end]

    def _add(self, tag: str = "", depth_change: int = 0, is_text: bool = False) -> None:
        line, column = self.getpos()
        start = self._line_starts[line - 1] + column
        self.tokens.append(_Token(start, tag, depth_change, is_text, self._kept_from is not None))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(tag, 1)
        if tag in VOID:
            return
        values = {name: (value or "").lower() for name, value in attrs}
        is_marked = values.get("translate") == "no" or "notranslate" in values.get("class", "").split()
        if self._kept_from is None and (tag in UNTRANSLATED or is_marked):
            self._kept_from = len(self._open)
        self._open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        self._add(tag, -1)
        if tag in self._open:
            while self._open.pop() != tag:
                pass
        if self._kept_from is not None and len(self._open) <= self._kept_from:
            self._kept_from = None

    def handle_data(self, data: str) -> None:
        if not self.tokens[-1].is_text:
            self._add(is_text=True)

    def _handle_other(self, *_: object, **__: object) -> None:
        self._add()

    handle_startendtag = handle_comment = handle_decl = handle_pi = unknown_decl = _handle_other


class _Stretch:
    """Text and inline tags with no other markup between them, or the other markup."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens = tokens
        self._pieces = [one.words for one in tokens if not one.is_kept and has_letter(one.words)]
        self._elements = _elements(tokens) if self._pieces else None
        self._before, self._sentence, self._after = split_margins("".join(one.text for one in tokens))

    def lines(self) -> list[str]:
        return [*self._pieces, self._sentence] if self._elements else self._pieces

    def translated(self, translations: Mapping[str, str]) -> str:
        if self._elements and (whole := self._whole(self._elements, translations)) is not None:
            return self._before + whole + self._after
        return "".join(token.translated(translations) for token in self._tokens)

    def _whole(self, elements: list[list[_Token]], translations: Mapping[str, str]) -> str | None:
        sentence, places = translations[self._sentence], []
        for element in elements:
            (inner,) = (token for token in element if token.words)
            words = inner.words if inner.is_kept else translations.get(inner.words, inner.words)
            found = list(re.finditer(rf"(?<!\w){re.escape(words)}(?!\w)", sentence, re.IGNORECASE))
            if len(found) != 1:
                return None
            text = inner.raw.strip() if inner.is_kept else html.escape(found[0][0], quote=False)
            tagged = (text if token is inner else "" if token.is_text else token.raw for token in element)
            places.append((*found[0].span(), "".join(tagged)))
        parts, done = [], 0
        for start, end, markup in sorted(places):
            if start < done:
                return None
            parts += [html.escape(sentence[done:start], quote=False), markup]
            done = end
        return "".join(parts) + html.escape(sentence[done:], quote=False)


def _elements(tokens: list[_Token]) -> list[list[_Token]] | None:
    """The outermost elements of a sentence, if each is closed and holds one piece of text."""
    if sum(bool(token.words) for token in tokens) < 2:
        return None
    elements: list[list[_Token]] = []
    depth = 0
    for token in tokens:
        if not depth and not token.is_text:
            elements.append([])
        if depth or not token.is_text:
            elements[-1].append(token)
        if (depth := depth + token.depth_change) < 0 or (not depth and token.is_text and token.is_kept):
            return None
    is_simple = all(sum(bool(token.words) for token in element) == 1 for element in elements)
    return elements if is_simple and not depth else None


class Markup:
    def __init__(self, source: str) -> None:
        try:
            tokens = _Tokenizer(source).tokens
        except (AssertionError, ValueError):  # how the parser refuses `<![x[`, and a code of 5,000 digits
            raise HTTPException(400, "Invalid request: q is not valid HTML") from None
        self._stretches = list(_stretches(tokens))

    def lines(self) -> list[str]:
        return [line for stretch in self._stretches for line in stretch.lines()]

    def translated(self, translations: Mapping[str, str]) -> str:
        return "".join(stretch.translated(translations) for stretch in self._stretches)


def _stretches(tokens: list[_Token]) -> Iterator[_Stretch]:
    for _, group in groupby(tokens, key=lambda token: token.is_text or token.tag in INLINE):
        yield _Stretch(list(group))
