"""Two files with a sentence a line, in which line n translates line n."""

import re
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from lrmt.corpus.columns import Request
from lrmt.corpus.files import File
from lrmt.corpus.headers import file_names_language, is_generic
from lrmt.corpus.table import strings
from lrmt.errors import InputError
from lrmt.languages import Language, readings

# Usual parts of a file's name that look like a language's code. `en-id` is a direction.
_NO_LANGUAGE = re.compile(r"dev|tok|hyp|out|raw|csv|tsv|sl|tl|mt|[a-z]{2,3}[-_][a-z]{2}")

Side = Callable[[], Iterator[list[str]]]
"""Gives a file's lines in blocks, from the start each time."""


def language_of(file: File) -> Language | None:
    """The language of `a.jv`, `a.jav.txt` or `jav_Latn.dev`."""
    for piece in reversed(file.name.split(".")):
        if not _NO_LANGUAGE.fullmatch(piece) and not is_generic(piece) and (found := readings(piece)):
            return found[0] if len(piece) > 3 or not file.name.startswith(piece) else None
    return None


def in_order(files: Sequence[File], languages: Sequence[Language]) -> list[File]:
    """The source's file and the target's: by their names where those tell, else as given."""

    def agreement(order: Sequence[File]) -> int:
        return sum(
            file_names_language(f.name, language) for f, language in zip(order, languages, strict=True)
        )

    ordered = list(max((files, files[::-1]), key=agreement))
    for file, language in zip(ordered, languages, strict=True):
        named = language_of(file)
        # Any three letters may be some language's code, so only a well-known one is held against the user.
        is_sure = (
            named and language.is_listed and (len(named.short_code) == 2 or f"{named.base}_" in file.name)
        )
        if named and is_sure and named.base != language.base and not file_names_language(file.name, language):
            raise InputError(
                f"{file} is {named.name} by its name, not {language.name}; rename it if it is not"
            )
    return ordered


def pick(files: Sequence[File], request: Request) -> File:
    """The one of two files that is in the language asked for."""
    found = [f for f in files for language in request.languages if file_names_language(f.name, language)]
    if request.kind != "monolingual" or len(found) != 1:
        raise InputError(f"{request.kind} data is one file, not two: {files[0]} and {files[1]}")
    return found[0]


def side_by_side(files: Sequence[File], sides: Sequence[Side]) -> Iterator[list[pa.Array]]:
    # Counted first: a caller that stops early would never learn that the lines are out of step.
    counts, filled = zip(*map(_count, sides), strict=True)
    if max(filled) > min(counts):
        raise InputError(
            f"the files are not aligned: {files[0]} has {counts[0]} lines and {files[1]} has {counts[1]}"
        )
    targets = sides[1]()
    waiting: list[str] = []
    for sources in sides[0]():
        while sources:
            waiting = waiting or next(targets, [])
            if not (size := min(len(sources), len(waiting))):
                return  # only empty lines are left
            yield [strings(sources[:size], str(files[0])), strings(waiting[:size], str(files[1]))]
            sources, waiting = sources[size:], waiting[size:]


def _count(side: Side) -> tuple[int, int]:
    """The number of lines, with and without the empty ones at the end."""
    count = filled = 0
    for lines in side():
        last = next((i for i in range(len(lines), 0, -1) if lines[i - 1].strip()), 0)
        filled = count + last if last else filled
        count += len(lines)
    return count, filled
