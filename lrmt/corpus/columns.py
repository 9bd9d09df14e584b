"""Finds a table's header, and the columns that hold the languages asked for."""

from collections import Counter
from dataclasses import dataclass

from lrmt.corpus import headers
from lrmt.corpus.heading import ID, Heading, headings, looks_like_header
from lrmt.corpus.table import Layout, Table
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language

FIELDS = {
    "parallel": ("source", "target"),
    "monolingual": ("text",),
    "instruction": ("instruction", "input", "output"),
}

_SIDES = (("source", "src"), ("target", "tgt", "trg"))
_INSTRUCTION_HEADERS = (
    ("instruction", "instructions", "inputs", "prompt", "question"),
    ("input", "context"),
    ("output", "targets", "response", "completion", "answer"),
)


class NoColumnError(InputError):
    """The table does not hold what was asked for, though another sheet may."""


@dataclass(frozen=True)
class Request:
    kind: str
    languages: tuple[Language, ...]
    columns: tuple[str, ...] | None = None
    has_header: bool | None = None


def find_layout(table: Table, request: Request) -> Layout:
    numbers = _column_numbers(table, request)
    if numbers is None and (request.has_header is not False or table.is_keyed):
        candidates = headings(table)
        widest = max(len([cell for cell in heading.cells if cell]) for heading in candidates)
        # A title may name a language too, so a row of one cell is tried last.
        for heading in sorted(candidates, key=lambda heading: sum(map(bool, heading.cells)) < min(2, widest)):
            if indices := _match(heading, request):
                return Layout(indices, heading.cells, heading.row + 1, len(heading.cells))
    return _by_position(table, request, numbers)


def _match(heading: Heading, request: Request) -> list[int | None] | None:
    if request.columns:
        found = [heading.named([name]) for name in request.columns]
        return None if None in found else _with_input(found, request)
    if request.kind == "instruction":
        instruction, given, output = (heading.named(names) for names in _INSTRUCTION_HEADERS)
        if instruction is None:
            instruction, given = given, None
        return None if instruction is None or output is None else [instruction, given, output]
    found = [heading.of_language(language) for language in request.languages]
    if request.kind == "monolingual":
        index = found[0] if found and found[0] is not None else _monolingual_column(heading, request)
        return None if index is None else [index]
    if found == [None, None] or request.languages[0] == request.languages[1]:
        source = heading.of_role(headers.SOURCE, "the source")
        target = heading.of_role(headers.TARGET, "the target")
        plain = [i for i in heading.text_columns if set(headers.parts(heading.cells[i])) <= headers.TEXT]
        found = [plain[0] if source is None and len(plain) == 1 else source, target]
        found = _as_stated(heading, found, request)
    elif None in found:
        missing = found.index(None)
        found[missing] = _remaining_column(heading, found[1 - missing], request.languages[missing])
    return None if None in found or found[0] == found[1] else found


def _as_stated(heading: Heading, found: list[int | None], request: Request) -> list[int | None]:
    """`source` and `target`, turned round if columns such as `src_lang` say that they run the other way."""
    names = [[f"{role}_{word}" for role in roles for word in ("lang", "language")] for roles in _SIDES]
    indices = [index for side in names if (index := heading.named(side)) is not None]
    if len(indices) < 2 or None in found:
        return found
    stated = [{resolve_language(value) for value in heading.values(index)} for index in indices]
    asked = [{language} for language in request.languages]
    if stated in (asked, asked[::-1]) or not any(stated):
        return found[::-1] if stated == asked[::-1] != asked else found
    direction = " to ".join("/".join(sorted(map(str, side))) for side in stated)
    raise InputError(f"{heading.name} says that its pairs are {direction}; to read it anyway, give --columns")


def _monolingual_column(heading: Heading, request: Request) -> int | None:
    plain = [
        i for i, cell in enumerate(heading.cells) if cell and set(headers.parts(cell) or "?") <= headers.TEXT
    ]
    if plain:
        return heading.only(plain, "the text")
    if request.languages:
        return _remaining_column(heading, None, request.languages[0]) if heading.row == 0 else None
    named = [i for i in range(len(heading.cells)) if heading.languages(i)]
    return (
        named[0] if len(named) == 1 and heading.row == 0 and set(heading.text_columns) <= set(named) else None
    )


def _remaining_column(heading: Heading, taken: int | None, language: Language) -> int | None:
    """The column left for a language that no header names: `tgt_text`, or `day` for Beaye."""
    others = [i for i in heading.text_columns if i != taken and not heading.holds_ids(i)]
    generic = [i for i in others if headers.is_generic(heading.cells[i])]
    if len(generic) == 1:
        return generic[0] if taken is not None or len(others) == 1 else None
    if len(others) != 1 or (taken is None and len(heading.cells) == 1):
        return None
    named = heading.languages(others[0])
    if not named:
        return others[0] if taken is not None and (language.is_family or not language.is_listed) else None
    family, member = (language, named[0]) if language.is_family else (named[0], language)
    return others[0] if family.is_family and (not member.is_listed or family.name in member.name) else None


def _column_numbers(table: Table, request: Request) -> list[int | None] | None:
    names = request.columns or ()
    if not names or not all(name.isdecimal() for name in names) or set(names) <= set(table.head[0]):
        return None
    width = max(map(len, table.head))
    if not all(1 <= int(name) <= width for name in names):
        raise NoColumnError(f"{table.name} has columns 1 to {width}, not {','.join(names)}")
    return _with_input([int(name) - 1 for name in names], request)


def _with_input(indices: list[int | None], request: Request) -> list[int | None]:
    return [indices[0], None, indices[1]] if request.kind == "instruction" and len(indices) == 2 else indices


def _by_position(table: Table, request: Request, numbers: list[int | None] | None) -> Layout:
    """A table with no header, or with columns chosen by number."""
    candidates = headings(table)
    first = next((heading for heading in candidates if sum(map(bool, heading.cells)) > 1), candidates[0])
    is_header = table.is_keyed or (
        looks_like_header(first) if request.has_header is None else request.has_header
    )
    shown = ", ".join(f"'{cell[:30]}'" for cell in first.cells[:15])
    if is_header is None:
        raise NoColumnError(
            f"{table.name}: cannot tell whether the first row ({shown}) is a header; "
            f"if so, name its columns with --columns, and if not, write {table.name}#header=no"
        )
    widths = Counter(len(row) for row in table.head if sum(map(bool, row)) > 1).most_common(1)
    width = widths[0][0] if widths else max(map(len, table.head))
    rows = table.head[first.row + 1 :] if is_header else table.head
    if numbers is None and not request.columns and request.kind != "instruction":
        texts = [
            i
            for i in range(width)
            if any(i < len(r) and r[i].strip() and not ID.fullmatch(r[i].strip()) for r in rows)
        ]
        wanted = len(FIELDS[request.kind])
        is_told = request.has_header and not any(first.languages(i) for i in texts if i < len(first.cells))
        if not is_header or is_told:
            numbers = list(range(width)) if width == wanted else [*texts] if len(texts) == wanted else None
    if numbers is not None:
        width = len(first.cells) if is_header else width
        return Layout(numbers, first.cells if is_header else [], first.row + 1 if is_header else 0, width)
    if not is_header and width == 1 and request.kind == "parallel":
        raise NoColumnError(f"{table.name} has one column; pairs need a table, or two files as a.ind,a.jav")
    if is_header:
        may_be_data = not table.is_keyed and not request.columns and width == len(FIELDS[request.kind])
        advice = f"its columns are {shown}. Choose with --columns"
        advice += f", or write {table.name}#header=no if that row is data" if may_be_data else ""
    else:
        advice = f"its first row is {shown}. Add a header, or give the columns' numbers with --columns"
    raise NoColumnError(f"{table.name} has no {_lacking(first, request)}; {advice}")


def _lacking(heading: Heading, request: Request) -> str:
    if request.columns:
        absent = [name for name in request.columns if heading.named([name]) is None] or request.columns
        return "column " + " or ".join(f"'{name}'" for name in absent)
    if request.kind == "instruction":
        return "columns instruction and output"
    lost = [language for language in request.languages if heading.of_language(language) is None]
    names = " or ".join(f"{language.name} ({language.code})" for language in lost or request.languages)
    return f"column for {names}" if names else "single column of text"
