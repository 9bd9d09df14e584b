"""Languages, under any of their usual spellings. One that no list knows keeps its own name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

from lrmt.errors import InputError

MAX_NAME_LENGTH = 80

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
_WITH_SCRIPT = re.compile(r"(.+)_([A-Z][a-z]{3})")
_WORD_FOR_LANGUAGE = re.compile(r"^(?:bahasa|basa) | language$")
_OLD_CODES = {"in": "id", "iw": "he", "ji": "yi", "jw": "jv", "fil": "tl"}
_OTHER_NAMES = {"makassarese": "mak", "makassar": "mak", "sunda": "su", "madura": "mad", "bugis": "bug"}
_OTHER_NAMES |= {"ambonese": "abs", "dari": "prs", "farsi": "fa", "ligurian": "lij", "waray": "war"}
_NOT_LANGUAGES = {"und", "mul", "mis", "zxx"}
_SEPARATE_VARIETIES = {"tw", "fat", "ajp"}  # corpora keep these apart from Akan and Levantine Arabic
# Where the registry's first name is not the one in common use.
_COMMON_NAMES = {"ace": "Acehnese", "bjn": "Banjarese", "el": "Greek", "pa": "Punjabi", "ps": "Pashto"}


@dataclass(frozen=True)
class Language:
    """Two spellings of one language are equal."""

    code: str
    """ISO 639-3, with `_Script` where the script is not the usual one; or a name of the user's own."""
    name: str = field(compare=False)
    """The English name, for prompts."""
    script: str | None = field(default=None, compare=False)
    """ISO 15924, where it is given or known."""

    def __str__(self) -> str:
        return self.code

    @property
    def base(self) -> str:
        """The code without a script."""
        return self.code.partition("_")[0]

    @property
    def is_listed(self) -> bool:
        return _subtag(self.base) is not None

    @property
    def is_family(self) -> bool:
        """Whether the code stands for a group of languages, as `btk` does."""
        return _registry().get(_subtag(self.base) or "", {}).get("Scope") == "collection"

    @property
    def short_code(self) -> str:
        """The two-letter code where there is one, as BCP 47 asks."""
        return _subtag(self.base) or self.base


Languages = str | Language | Sequence[str | Language | None] | None


def resolve_languages(languages: Languages) -> tuple[Language, ...]:
    """None, one or several."""
    given = [languages] if isinstance(languages, str | Language) else languages or []
    return tuple(resolve_language(language) for language in given if language is not None)


def resolve_language(language: str | Language) -> Language:
    """The language of a code (`jv`, `jav`, `jav_Latn`, `id-ID`) or a name (`Javanese`, `toba_batak`)."""
    if isinstance(language, Language):
        return language
    if not isinstance(language, str):  # YAML reads a bare `no` as False
        raise InputError(f"a language is a code or a name in quotes, not {language!r}")
    return _resolve(unicodedata.normalize("NFKC", language).strip())


def readings(text: str) -> list[Language]:
    """Each listed language that a header or a part of a file's name can stand for, likeliest first."""
    if len(text) > MAX_NAME_LENGTH:
        return []
    found = (
        [_by_code(text), *namesakes] if (namesakes := _namesakes(text)) else [_by_code(text), _by_name(text)]
    )
    return list(dict.fromkeys(language for language in found if language))


def is_name_for(text: str, language: Language) -> bool:
    """Whether `text` can stand for `language`, be it in another tongue (`Inggris`) or with no script."""
    if not language.is_listed:
        return _slug(text) in (_slug(language.code), _slug(language.name))
    for reading in readings(text):
        states_script = (tag := _TAG.fullmatch(text)) is not None and tag[2] is not None
        if reading == language or (reading.base == language.base and not (states_script and language.script)):
            return True
    abroad = _look_up(_slug(text).replace("-", " "), "und") if len(text) > 3 else None
    return abroad is not None and not readings(text) and _by_code(abroad) == language


@lru_cache(maxsize=4096)
def _resolve(text: str) -> Language:
    if len(text) > MAX_NAME_LENGTH or not any(character.isalpha() for character in text):
        raise InputError(f"'{text[:MAX_NAME_LENGTH]}' is not a language; give a code or a name")
    coded = _by_code(text)
    if coded and len(text) <= 3 and text.istitle():
        # Mon is not Mongolian, and a short name that no list knows may well be some other language's code.
        named = _by_name(text)
        if named != coded and (named or len(coded.short_code) == 3):
            other = named.code if named else f"x-{text.lower()}"
            raise InputError(
                f"'{text}' is ambiguous: write {text.lower()} for {coded.name}, "
                f"or {other} for the language named {text}"
            )
    if not coded and (namesakes := _namesakes(text)):
        choices = " or ".join(
            f"{x.code} for {_registry()[x.short_code]['Description'][0]}" for x in namesakes
        )
        raise InputError(f"several languages are named '{text}': write {choices}")
    return coded or _by_name(text) or _unlisted(text)


def _unlisted(text: str) -> Language:
    from langcodes.data_dicts import ALL_SCRIPTS

    script = None
    if (parts := _WITH_SCRIPT.fullmatch(text)) and parts[2] in ALL_SCRIPTS:
        text, script = parts[1], parts[2]
        if named := _by_name(text):
            return _listed(named.short_code, script)
    slug = re.sub(r"^(x-)+", "", _slug(text))
    if not any(character.isalpha() for character in slug):
        raise InputError(f"'{text}' is not a language; give a code or a name")
    code = f"x-{slug}" if readings(slug) else slug  # BCP 47's mark of a private name
    name = " ".join(word.capitalize() for word in slug.split("-"))
    return Language(code if script in (None, "Latn") else f"{code}_{script}", name, script)


def _slug(text: str) -> str:
    letters = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    return "-".join(unicodedata.normalize("NFKC", "".join(kept)).split())


def _by_code(text: str) -> Language | None:
    from langcodes.data_dicts import ALL_SCRIPTS, LIKELY_SUBTAGS

    tag = _TAG.fullmatch(text)
    subtag = _subtag(tag[1].lower()) if tag else None
    if not tag or not subtag:
        return None
    script, region = tag[2] and tag[2].title(), tag[3] and tag[3].upper()
    if (script and script not in ALL_SCRIPTS) or (region and region not in _registry("region")):
        return None
    if not script and (likely := LIKELY_SUBTAGS.get(f"{subtag}-{region}")):
        script = likely.split("-")[1]  # zh-TW is written in Hant
    return _listed(subtag, script)


def _by_name(text: str) -> Language | None:
    """Whole names only: the library's own search takes Tamilish for Tamil."""
    name = _WORD_FOR_LANGUAGE.sub("", _slug(text).replace("-", " "))
    turned = " ".join(reversed(name.split()))
    code = _OTHER_NAMES.get(name) or _look_up(name, "en") or _look_up(turned, "en")
    if code is None and len(name) > 3 and (guess := _look_up(name, "und")):
        code = guess if _look_up(name, guess.partition("-")[0]) == guess else None  # its speakers' name
    language = _by_code(code) if code else None
    family = _by_code(_look_up(f"{name} languages", "en") or "")
    # To most people Batak is the Sumatran family, and not the small Philippine language of that name.
    return family if family and language and len(language.short_code) == 3 else language


def _namesakes(text: str) -> list[Language]:
    """The languages that share a name, as Bali of Indonesia and Bali of Nigeria do; else none."""
    codes = _codes_by_name().get(_slug(text), []) if len(text) > 3 and _slug(text) not in _OTHER_NAMES else []
    found = list(dict.fromkeys(language for code in codes if (language := _by_code(code))))
    return found if len(found) > 1 and all(len(language.short_code) == 3 for language in found) else []


@cache
def _codes_by_name() -> dict[str, list[str]]:
    codes = {
        "bali": ["ban"],
        "toba": ["bbc"],
        "minang": ["min"],
    }  # everyday names that the registry gives to others
    for code, entry in _registry().items():
        for name in entry["Description"] if "Deprecated" not in entry else ():
            codes.setdefault(name.partition(" (")[0].casefold().replace(" ", "-"), []).append(code)
    return codes


def _look_up(name: str, tongue: str) -> str | None:
    from language_data import names, util

    key = f"{tongue}/name_to_language"
    if key not in names.TRIES:
        try:
            names.TRIES[key] = names.load_trie(util.data_filename(f"trie/{key}.marisa"))
        except (OSError, RuntimeError):  # the library has no names in that tongue
            return None
    return names.get_trie_value(names.TRIES[key], name) if name in names.TRIES[key] else None


def _subtag(code: str) -> str | None:
    """The registry's code for a language. A macrolanguage and its standard variety share one."""
    from langcodes.data_dicts import NORMALIZED_MACROLANGUAGES

    code = _OLD_CODES.get(code) or _two_letter_codes().get(code, code)
    if code not in _SEPARATE_VARIETIES:
        code = _registry().get(code, {}).get("Preferred-Value", code)
        code = NORMALIZED_MACROLANGUAGES.get(code, code)
    return code if code in _registry() and code not in _NOT_LANGUAGES else None


def _listed(subtag: str, script: str | None) -> Language:
    from langcodes.data_dicts import LANGUAGE_ALPHA3, LIKELY_SUBTAGS

    entry = _registry()[subtag]
    likely = LIKELY_SUBTAGS.get(subtag) or LIKELY_SUBTAGS.get(entry.get("Macrolanguage", ""))
    usual = likely.split("-")[1] if likely else entry.get("Suppress-Script")
    if script is None or (usual, script) == ("Kore", "Hang"):
        script = usual
    code = LANGUAGE_ALPHA3.get(subtag, subtag)
    name = _COMMON_NAMES.get(subtag) or re.sub(r" \(.*\)| languages$", "", entry["Description"][0])
    if script in (None, usual or "Latn"):
        return Language(code, name, script)
    script_name = _registry("script")[script]["Description"][0].partition(" (")[0]
    in_script = {"Hant": "Traditional", "Hans": "Simplified"}.get(script or "", f"{script_name} script")
    return Language(f"{code}_{script}", f"{name} ({in_script})", script)


@cache
def _entries() -> list[dict]:
    # IANA's registry loads many times faster than the library's table of names in all languages.
    from language_data.registry_parser import parse_registry

    return list(parse_registry())


@cache
def _registry(kind: str = "language") -> dict[str, dict]:
    return {entry["Subtag"]: entry for entry in _entries() if entry.get("Type") == kind}


@cache
def _two_letter_codes() -> dict[str, str]:
    from langcodes.data_dicts import LANGUAGE_ALPHA3, LANGUAGE_ALPHA3_BIBLIOGRAPHIC

    codes = (*LANGUAGE_ALPHA3_BIBLIOGRAPHIC.items(), *LANGUAGE_ALPHA3.items())
    return {three: two for two, three in codes if two in _registry() and "Deprecated" not in _registry()[two]}
