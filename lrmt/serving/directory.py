"""The served languages under LibreTranslate's codes, and which of them a text is in."""

from collections import defaultdict
from collections.abc import Sequence

import regex
from starlette.exceptions import HTTPException

from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.serving.catalog import Offer
from lrmt.serving.protocol import Detection, Listing
from lrmt.workbench.language_id import LanguageIdentifier

_CODES = {"zho": "zh-Hans"}
_OLDER_CODES = {"zt": "zh-Hant", "pb": "pt"}
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")


def code_of(language: Language) -> str:
    """BCP 47: two letters where a language has them, and a script where it is not the usual one."""
    script = language.code.partition("_")[2]
    return _CODES.get(language.code) or "-".join(filter(None, [language.short_code, script]))


class Directory:
    def __init__(self, offers: Sequence[Offer]) -> None:
        self.offers = {(offer.source, offer.target): offer for offer in offers}
        self._languages = list(dict.fromkeys(language for pair in self.offers for language in pair))
        self._by_code = {code_of(language).lower(): language for language in self._languages}
        samples: dict[Language, dict[str, None]] = defaultdict(dict)
        for offer in offers:
            for source, target in offer.samples:
                samples[offer.source][source] = samples[offer.target][target] = None
        whole = LanguageIdentifier.train({code_of(one): list(samples[one]) for one in self._languages})
        self._identifiers: dict[Language | None, LanguageIdentifier] = {None: whole}
        for goal in self._languages:
            rows = [
                row for row, one in enumerate(self._languages) if one == goal or (one, goal) in self.offers
            ]
            part = tuple(whole.languages[row] for row in rows)
            is_whole = part == whole.languages
            self._identifiers[goal] = whole if is_whole else LanguageIdentifier(part, whole.weights[rows])

    def listings(self) -> list[Listing]:
        return [
            Listing(
                code=code_of(language),
                name=language.name,
                targets=sorted(code_of(target) for source, target in self.offers if source == language),
            )
            for language in self._languages
        ]

    def find(self, code: str) -> Language:
        """By its listed code, or under any spelling that lrmt knows."""
        try:
            language = self._by_code.get(code.lower()) or resolve_language(_OLDER_CODES.get(code, code))
        except InputError:
            language = None
        if language is None or language not in self._languages:
            raise HTTPException(400, f"{code[:80]} is not supported")
        return language

    def detect(self, text: str, target: Language | None = None) -> Detection:
        """Among the languages that lead to `target`. The confidence is the share of letters that agree."""
        identifier, words = self._identifiers[target], _WORD.findall(text)
        if not words:
            return Detection(confidence=0, language=identifier.languages[0])
        code, *votes = identifier.identify([text, *(f"{word} " for word in words)]).tolist()
        agreeing = sum(len(word) for word, vote in zip(words, votes, strict=True) if vote == code)
        return Detection(confidence=round(100 * agreeing / sum(map(len, words))), language=code)
