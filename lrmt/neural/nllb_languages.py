"""Which of NLLB's language tokens a language has, or starts from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language, resolve_languages

_TAG = re.compile(r"\S+_[A-Z][a-z]{3}")
# Languages that NLLB has under the code of one of their varieties.
_VARIETIES = {"ful": "fuv", "nor": "nob", "pus": "pbt", "que": "quy", "sat": "sat_Beng"}


class Tags:
    """The language tokens of a checkpoint."""

    def __init__(self, special_tokens: Iterable[str]) -> None:
        self.tokens = [token for token in special_tokens if _TAG.fullmatch(token)]
        self._by_code = {resolve_language(token).code: token for token in self.tokens}

    def find(self, language: Language) -> str | None:
        """By its script first: `kas` in Devanagari is kas_Deva, and not the usual kas_Arab."""
        if (own := new_tag(language)) in self.tokens:
            return own
        in_script = self._by_code.get(resolve_language(own).code)
        return in_script or self._by_code.get(language.code)

    def nearest(self, language: Language, others: Sequence[Language]) -> str:
        """For a language with no token. A guess from public tables, which a speaker can often better."""
        for guess in _relatives(language, others):
            if tag := self.find(guess):
                return tag
        return self.tokens[0]

    def starts(
        self, languages: Sequence[Language], related: str | Mapping[str, str] | None
    ) -> dict[str, str]:
        """The token that stands in for each code that has none."""
        new = [language for language in languages if not self.find(language)]
        given = dict.fromkeys(new, related) if isinstance(related, str) else related or {}
        chosen = {resolve_language(language): resolve_language(other) for language, other in given.items()}
        for other in chosen.values():
            if not self.find(other):
                raise InputError(f"related: the model has no token for {other}; name a language that it has")
        return {one.code: self.nearest(one, languages) for one in new} | {
            one.code: str(self.find(chosen[one])) for one in new if one in chosen
        }


def new_tag(language: Language) -> str:
    return f"{language.base}_{language.script or 'Latn'}"


def _relatives(language: Language, others: Sequence[Language]) -> Iterator[Language]:
    """Its own variety, the main language of its country, its partner, the main language of its script."""
    from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

    def main_language(of: str | None) -> str:
        return LIKELY_SUBTAGS.get(f"und-{of}", "en").partition("-")[0]

    country = LIKELY_SUBTAGS.get(language.short_code, "").rpartition("-")[2]
    kin = [language.base, _VARIETIES.get(language.base), MACROLANGUAGES.get(language.short_code)]
    near = [*resolve_languages([*kin, main_language(country) if country else None]), *others]
    yield from (one for one in near if one.script == language.script)
    yield from resolve_languages([*kin, main_language(language.script), *others, "eng"])
