"""What volunteers are told alike on a page, on paper and in a workbook, and which way text runs."""

import unicodedata
from collections import Counter
from sqlite3 import Row

from lrmt.languages import resolve_language

WARNING = (
    "This project holds offensive language: it may include insults, hate, threats or sexual content. "
    "You may skip any sentence, and leave at any time, without giving a reason."
)


def instructions(project: Row, step: str) -> str:
    target = resolve_language(project["target"]).name
    if step == "evaluate":
        return (
            f"Say whether each {target} translation is good, needs a fix, or is wrong. Correct it if you can."
        )
    if project["kind"] == "lexicon":
        return f"Give every {target} word for each entry, one a line or with ; between them."
    return f"Translate into {target}, in your own words and without a machine translator."


def direction(text: str) -> str:
    """That of most letters. Browsers go by the first, which in mixed text is often a foreign name."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def is_right_to_left(language: str) -> bool:
    from fontTools.unicodedata import script_horizontal_direction

    return script_horizontal_direction(resolve_language(language).script or "Latn", "LTR") == "RTL"
