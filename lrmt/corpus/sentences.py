"""Cutting text into sentences, in any script and with no model of the language."""

from itertools import pairwise

import regex

_ABBREVIATIONS = (
    "Bpk|Capt|Col|[Dd]r|Dra|Drs|Fig|Gen|Gov|Hj|Ir|Jl|Jln|Jr|Kab|Kec|Lt|Mme|Mr|Mrs|Ms|Mt|Prof|Rev|Rp|Sdr|Sen|Sgt|"
    "Sig|Sr|Sra|St|Yth|cf|vs|डॉ"
)
_CLOSERS = r"""[\p{Pf}\p{Pe}"']*+"""
_WORD = regex.compile(r"[\p{L}\p{N}]")
_END = regex.compile(
    rf"""
    [\p{{STerm}}…།\n]
    (?: (?<=\n)
      | (?<=[。！？।॥។။።]) (?<![。！？।॥។။።]{{2}})
        \p{{STerm}}*+ [\p{{Pf}}\p{{Pe}}]*+ (?:["'](?=\s|$))? (?![,，、])
      | (?<! (?:^|[\s(.]) (?:\p{{Lu}}|{_ABBREVIATIONS}) \.                # a title or an initial
           | \.\p{{L}}\p{{M}}*\. | (?:^|\n)\d{{1,2}}\. )                  # e.g., or the number of an item
        {_CLOSERS} (?=\s++ (?:[^\p{{Ll}}\p{{STerm}},;:]|\p{{Georgian}}))
        (?! (?<=\b[Nn]o\.) \s\d)
    )""",
    regex.VERBOSE,
)


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, without the spaces around them. A line break always ends one."""
    ends = [end.end() for end in _END.finditer(text)]
    if not ends:
        return [text.strip()] if text.strip() else []
    # What holds no word, such as a quotation mark after a space, stays with the sentence before it.
    cuts = [a for a, b in pairwise([*ends, len(text)]) if text[a - 1] == "\n" or _WORD.search(text, a, b)]
    pieces = (text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)]))
    return [piece for piece in pieces if piece]
