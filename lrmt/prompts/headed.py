"""Finding the translation in a reply that was asked for `Analysis:` and then `Translation:`."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from lrmt.languages import Language
from lrmt.prompts.refusals import is_refusal
from lrmt.prompts.replies import extract_translation, has_colons_left, without_thoughts

# Models often write the headings in the language that they translate into.
_TRANSLATION = (
    "translation|translated (?:sentence|text)|terjemahan(?:nya)?|翻译|翻譯|译文|譯文|மொழிபெயர்ப்பு|अनुवाद|"
    "الترجمة|перевод|traduction|traducción|tradução|übersetzung"
)
_ANALYSIS = (
    "(?:tone )?analysis|explanation|reasoning|analisis|analisa|penjelasan|分析|解释|解釋|விளக்கம்|பகுப்பாய்வு"
)
_REMARK = (
    r"notes?|alternative(?:ly|s)?|(?:back|literal|english)[- ]translation|literally|meaning|nota|catatan|注"
)
_TAG = re.compile(r"<(/?)(translation|analysis|explanation)>", re.IGNORECASE)
# The prompt names the headings in quotes, which models copy, and do not always close.
_QUOTED = re.compile(
    r'^[ *]*["“](analysis|translation)(?::["”]|["”]:|:(.*?)["”]?[ *]*$)', re.IGNORECASE | re.MULTILINE
)
_NOISE = re.compile(r"```\w*|[-*_=]{3,}|[<\[(](?:your|the) [^<>\[\]()]{0,60}[>\])]", re.IGNORECASE)
_COMMENTARY = re.compile(
    r"\b(?:(?:the|this|original) (?:sentence|phrase|speaker|text|tone|translation|word)|slang|particle)\b",
    re.IGNORECASE,
)
# As in "Here is the translation:" and "In Malay, this translates to:".
_LEAD_IN = re.compile(
    r"(?![^:]*\b(?:literal|back)(?:ly)?\b)[^:]{0,120}\btranslat\w+[^:.]{0,60}:(?!\")[*_]*\s*", re.IGNORECASE
)
_WRAPPERS = [("**", "**"), *zip("*`\"“'‘«「<", "*`\"”'’»」>", strict=True)]


class Reply(NamedTuple):
    translation: str
    is_refusal: bool = False


def read_headed(reply: str, text: str, source: Language, target: Language, is_cut: bool = False) -> Reply:
    """The translation of `text`, or "" where there is none: an analysis never stands in for it."""
    reply = without_thoughts(reply)
    reply = _TAG.sub(lambda tag: "\n\n" if tag[1] else f"\n{tag[2]}: ", _from_json(reply) or reply)
    lines = [line.strip() for line in _QUOTED.sub(r"\1:\2", reply).split("\n")]
    lines = [line for line in lines if not _NOISE.fullmatch(line) or line in text]
    body = _under_heading(lines, text, target)
    if body is None and is_refusal(reply, text, is_headed=False):
        return Reply("", True)
    if body is None:
        body = _unheaded(lines, text, is_cut)
    found = _unwrapped(extract_translation("\n".join(body), text, source, target), text)
    if _ANALYSIS_HEADING.match(found.lstrip('"“')) and not _may_be_heading(text):
        return Reply("")
    return Reply("", True) if is_refusal(found, text, is_headed=True) else Reply(found)


def _may_be_heading(text: str) -> bool:
    """In any language: a word or two, alone or before a colon."""
    return len(re.split("[:：]", text)[0].split()) <= 2


def _from_json(reply: str) -> str | None:
    with suppress(ValueError, RecursionError):
        fields = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
        for key, value in fields.items():
            if re.fullmatch(_TRANSLATION, key.replace("_", " "), re.IGNORECASE) and isinstance(value, str):
                return f"Translation: {value.encode(errors='replace').decode()}"  # as half an emoji
    return None


def _heading(words: str, start: str = r"[#*_ ]{0,12}(?:\d[.)] )?") -> re.Pattern[str]:
    """`words` and a colon, or alone on their line, in any markdown."""
    end = r"(?: \([^()]{1,40}\))?[*_ ]{0,4}(?:[:：]|\s[-–—]\s|$)[*_]{0,3}\s*"
    return re.compile(rf"{start}[*_]{{0,3}}(?:{words}){end}", re.IGNORECASE)


_ANALYSIS_HEADING, _OTHER_HEADING = _heading(_ANALYSIS), _heading(f"{_ANALYSIS}|{_REMARK}|{_TRANSLATION}")


@lru_cache(maxsize=256)
def _headings(language: str) -> list[re.Pattern[str]]:
    """From the surest sign of the answer to the least sure."""
    name = re.escape(language)
    named = rf"(?:{name} )?(?:{_TRANSLATION})(?: (?:in|into|to) {name})?"
    return [
        _heading(rf"final (?:{named}|answer)"),
        _heading(named),
        _heading(named, r"[-•>*] "),
        _heading(rf"{named}(?=[*_]*[:：])", r".*?[.!?。] ?"),
        _heading(rf"(?:in )?{name}(?: sentence)?|answer|output"),
        _LEAD_IN,
    ]


def _under_heading(lines: list[str], text: str, target: Language) -> list[str] | None:
    """The lines under the first best heading that has any; [] if all are bare, None if there is none."""
    is_found = False
    for heading in _headings(target.name):
        for at, line in enumerate(lines):
            match = heading.match(line)
            if match and not (heading is _LEAD_IN and is_refusal(match[0], "", is_headed=False)):
                is_found, rest = True, line[match.end() :]
                body = _up_to_heading("" if _NOISE.fullmatch(rest) else rest, lines[at + 1 :], text)
                if any(body):
                    return body
    return [] if is_found else None


def _up_to_heading(first: str, below: list[str], text: str) -> list[str]:
    body = [first]
    for line in below:
        if _is_heading(line, "\n".join(body), text):
            break
        body.append(line.removeprefix("> "))
    return body


def _is_heading(line: str, found: str, text: str) -> bool:
    """Whether the model wrote it of its own accord. The text may hold a `Note:` too."""
    kind = _ANALYSIS_HEADING if _ANALYSIS_HEADING.match(line) else _OTHER_HEADING
    if not kind.match(line):
        return False
    own = sum(bool(kind.match(one.strip())) for one in text.split("\n"))
    if own > sum(bool(kind.match(one)) for one in found.split("\n")):
        return False
    return kind is _ANALYSIS_HEADING or not has_colons_left(found, text)


def _unheaded(lines: list[str], text: str, is_cut: bool) -> list[str]:
    """The first paragraphs that are no commentary. After an analysis, only the last of a finished reply."""
    start = next((at for at, line in enumerate(lines) if _ANALYSIS_HEADING.match(line)), len(lines))
    before, after = _paragraphs(lines[:start]), _paragraphs(lines[start:])
    size = len(_paragraphs([line.strip() for line in text.split("\n")]))
    analysis = 2 if after and _ANALYSIS_HEADING.fullmatch("\n".join(after[0])) else 1
    closing = [] if is_cut else after[analysis:][-size:]
    is_one_line = "\n" not in text.strip()
    if not (after or is_cut) and (sum(map(len, before)) == 1 if is_one_line else len(before) <= size):
        return lines  # all that it said
    for paragraphs, is_by_line in ((closing, False), (before, is_one_line)):
        said, kept = [line for paragraph in paragraphs for line in (*paragraph, "")], list[str]()
        for part in [[line] for line in said] if is_by_line else [[*one, ""] for one in paragraphs]:
            words = " ".join(part).strip()
            is_remark = _is_heading(part[0], "\n".join(kept), text) or (
                words.endswith(":") and not has_colons_left("\n".join(kept), text)
            )
            if not (is_remark or (_COMMENTARY.search(words) and not _COMMENTARY.search(text))):
                kept += part
            elif any(kept):
                break
        if any(kept):
            return kept
    return []


def _paragraphs(lines: list[str]) -> list[list[str]]:
    return [block.split("\n") for block in re.split(r"\n{2,}", "\n".join(lines).strip()) if block]


def _unwrapped(found: str, text: str) -> str:
    """Without the quotes or emphasis that the model put around it, and a gloss after them."""
    for opening, closing in _WRAPPERS:
        is_own = text.lstrip().startswith(opening if opening in "**`<" else tuple("\"“'‘«「"))
        inner, has_end, rest = found.removeprefix(opening).partition(closing)
        is_whole = not rest.strip(" .") or (rest.lstrip().startswith(("(", "（")) and "(" not in text)
        if found.startswith(opening) and has_end and is_whole and not is_own:
            found = inner.strip()
    return found
