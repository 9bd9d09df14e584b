"""Finding the translation in what a model wrote."""

import re
from functools import lru_cache

from lrmt.languages import Language

_THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


def without_thoughts(reply: str) -> str:
    return _THOUGHT.sub("", reply)


def extract_translation(reply: str, text: str, source: Language, target: Language) -> str:
    """The reply without labels, preamble or what follows; as many lines as the `text` that it translates."""
    lines = _lines(without_thoughts(reply))
    num_lines = max(1, len(_lines(text)))
    if len(lines) > num_lines and _label(source.name).match(lines[0]):  # it repeated the question first
        lines = next((lines[at:] for at, line in enumerate(lines) if _label(target.name).match(line)), lines)
    if len(lines) > num_lines and _is_preamble(lines[0], text):
        lines = lines[1:]
    if lines and not _label(source.name).match(text):
        lines[0] = _label(source.name).sub("", _label(target.name).sub("", lines[0]))
    kept: list[str] = []
    for line in filter(None, lines):
        if len(kept) == num_lines or (kept and _label(source.name).match(line)):
            break
        kept.append(line)
    return "\n".join(kept)


def _lines(text: str) -> list[str]:
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def _is_preamble(line: str, text: str) -> bool:
    """As in `Here is the translation:`, unless the text itself has a line that ends so."""
    return line.rstrip("*").endswith(":") and not text.partition("\n")[0].rstrip().endswith((":", "："))


@lru_cache(maxsize=256)
def _label(name: str) -> re.Pattern[str]:
    label = rf"(?:{re.escape(name)}(?: (?:translation|sentence))?|translation)"
    return re.compile(rf"\A\**{label}\**\s*[:：]\**\s*", re.IGNORECASE)
