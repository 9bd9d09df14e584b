"""Finding the translation in what a model wrote."""

import re
import unicodedata
from functools import lru_cache

import regex

from lrmt.languages import Language

_THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
_SENTENCE_BREAK = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*\s+(?=\S)|[。！？]\s*(?=\w)")
_LABELLED = re.compile(r"[^:：.!?]{1,30}[:：]")
MIN_LENGTH_SHARE = 0.6  # of its source; a translation is seldom shorter


def without_thoughts(reply: str) -> str:
    return _THOUGHT.sub("", reply)


def extract_translation(reply: str, text: str, source: Language, target: Language) -> str:
    """The reply without labels, preamble or what follows, in no more lines than its source `text`."""
    lines = _stripped(without_thoughts(reply))
    num_lines = max(1, _count(_stripped(text)))
    if _count(lines) > num_lines and _label(source.name).match(lines[0]):  # it repeated the question first
        lines = next((lines[at:] for at, line in enumerate(lines) if _label(target.name).match(line)), lines)
    if _count(lines) > num_lines and _is_preamble(lines[0], text):
        lines = _stripped("\n".join(lines[1:]))
    if not _label(source.name).match(text):
        lines[0] = _label(source.name).sub("", _label(target.name).sub("", lines[0]))
    found, *rest = _stripped("\n".join(lines))
    blanks, is_apart = _stripped(text).count(""), False
    for line in rest:
        if not line:
            is_apart = True
            continue
        is_own = has_colons_left(found, text)
        if _label(source.name).match(line) and not is_own:  # it goes on to a question of its own
            break
        is_remark = (_LABELLED.match(line) and not is_own) or (line[0] in "(（" and line[0] not in text)
        is_needed = _is_unfinished(found, text) and not is_remark
        if _count(found.split("\n")) < num_lines and (not is_apart or blanks or is_needed):
            found += ("\n\n" if is_apart and blanks else "\n") + line
        elif is_needed and not is_apart:  # it broke a line of the text in two
            found += " " + line
        else:
            break
        blanks, is_apart = max(0, blanks - is_apart), False
    return found


def has_colons_left(found: str, text: str) -> bool:
    """Whether the next line that looks like a heading may be the text's own, as in `Note: bring cash`."""
    return found.count(":") + found.count("：") < text.count(":") + text.count("：")


def _is_unfinished(found: str, text: str) -> bool:
    lacks_sentences = len(_SENTENCE_BREAK.findall(found)) < len(_SENTENCE_BREAK.findall(text))
    return _length(found) < _length(text) * (1 if lacks_sentences else MIN_LENGTH_SHARE)


def _length(text: str) -> int:
    """Alike across scripts: a Chinese character says about as much as three letters."""
    return sum(3 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _stripped(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def _count(lines: list[str]) -> int:
    return len(lines) - lines.count("")


def _is_preamble(line: str, text: str) -> bool:
    """As in `Here is the translation:`, unless the text itself has a line that ends so."""
    return line.rstrip("*").endswith(":") and not text.partition("\n")[0].rstrip().endswith((":", "："))


@lru_cache(maxsize=256)
def _label(name: str) -> re.Pattern[str]:
    label = rf"(?:{re.escape(name)}(?: (?:translation|sentence))?|translation)"
    return re.compile(rf"\A\**{label}\**\s*[:：]\**\s*", re.IGNORECASE)
