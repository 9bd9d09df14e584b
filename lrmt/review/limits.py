"""How much a project, a field and an upload may hold."""

import re
import unicodedata

from lrmt.errors import InputError

MAX_TEXT = 4_000
MAX_NAME = 80
MAX_GUIDELINES = 20_000
MAX_ROWS = 200_000
MAX_COLUMNS = 100
MAX_SENTENCES = {"curation": 5_000, "rating": 5_000, "circle": 50_000, "lexicon": 50_000}
MAX_SYSTEMS = 12
MAX_CHUNK = 500
MAX_PEOPLE = 500
MAX_FORM_BYTES = 1 << 20
MAX_WORKBOOK_BYTES = 5 << 20
MAX_CORPUS_BYTES = 20 << 20

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")  # no spreadsheet holds these


def tidy(text: str) -> str:
    return _CONTROL.sub(" ", text.replace("\r\n", "\n")).strip()


def field(text: str, what: str, limit: int = MAX_TEXT) -> str:
    """What someone typed, as it is stored."""
    text = tidy(text)
    if len(text) > limit:
        raise InputError(f"{what} has {len(text):,} characters, and the limit is {limit:,}.")
    return text


def likeness(text: str) -> str:
    """Equal for texts that look the same, however their accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", tidy(text)).split())
