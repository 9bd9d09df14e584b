"""A corpus as a table whose columns can each be given a role."""

from collections import Counter
from dataclasses import dataclass, field

from lrmt.corpus import formats, headers
from lrmt.corpus.catalog import parse_name
from lrmt.corpus.columns import Request, find_layout
from lrmt.corpus.files import File, Location, files_of
from lrmt.corpus.heading import Heading, headings, looks_like_header
from lrmt.corpus.read import read_pairs, read_texts
from lrmt.corpus.reading import is_plain_text, read_files
from lrmt.corpus.table import Layout, Table
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, resolve_languages
from lrmt.review.limits import MAX_COLUMNS, MAX_ROWS, tidy

_HUMAN = {"reference", "ref", "gold", "human"}
_MACHINE = {"mt", "nmt", "smt", "llm", "gpt", "ai", "sys", "hyp"}  # some are also a language's code
_REMARKS = {"remark", "remarks", "checked", "translator", "annotator", "catatan", "keterangan"}


@dataclass
class Sheet:
    name: str
    header: list[str]
    rows: list[list[str]]
    roles: list[str]
    """A guess for each column: source, machine, gold or nothing."""
    left_out: dict[str, int] = field(default_factory=dict)

    def column(self, name: str) -> int:
        """By its header, or its number from 1."""
        name, lowered = name.strip(), [cell.casefold() for cell in self.header]
        if name.casefold() in lowered:
            return self.header.index(name) if name in self.header else lowered.index(name.casefold())
        if name.isdecimal() and 1 <= int(name) <= len(self.header):
            return int(name) - 1
        raise InputError(f"{self.name} has no column '{name}'; {suggest(name, self.header)}")


def read_sheet(corpus: Location, source: str, target: str) -> Sheet:
    """Any corpus: a table, a text file, two aligned files or a named set."""
    if not parse_name(corpus) and len(files := files_of(corpus)) == 1:
        return sheet_of(files[0], source, target)
    name = parse_name(corpus)
    if name and "parallel" not in name.kinds:
        texts = read_texts(corpus, source)
        return Sheet(str(corpus), [source], [[text] for text in texts.texts], ["source"], texts.left_out)
    pairs = read_pairs(corpus, source, target)
    rows = [list(pair) for pair in zip(pairs.sources, pairs.targets, strict=True)]
    return Sheet(str(corpus), [source, target], rows, ["source", "gold"], pairs.left_out)


def sheet_of(file: File, source: str, target: str) -> Sheet:
    languages = resolve_languages([source, target])
    left_out: Counter[str] = Counter()
    if is_plain_text(file):
        batches = read_files([file], Request("monolingual", languages[:1]), left_out)
        header, roles = [languages[0].name], ["source"]
    else:
        table, heading = _find_header(file, languages)
        width = max(map(len, table.head)) if heading is None else len(heading.cells)
        if width > MAX_COLUMNS:
            raise InputError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS}")
        cells = heading.cells if heading else []
        batches = table.columns(
            Layout([*range(width)], cells, heading.row + 1 if heading else 0, width), left_out
        )
        header, roles = _distinct(cells or [""] * width), _guess_roles(table, heading, languages, width)
        titles = table.head[: heading.row if heading else 0]
        left_out["above the header"] += sum(any(map(str.strip, row)) for row in titles)
    rows: list[list[str]] = []
    for columns in batches:
        cleaned = ([*map(tidy, row)] for row in zip(*(cells.to_pylist() for cells in columns), strict=True))
        rows += filter(any, cleaned)
        if len(rows) > MAX_ROWS:
            raise InputError(f"{file} has more than {MAX_ROWS:,} rows; take a part of it")
    if not rows:
        raise InputError(f"{file} holds no sentences")
    return Sheet(str(file), header, rows, roles, dict(+left_out))


def _find_header(file: File, languages: tuple[Language, ...]) -> tuple[Table, Heading | None]:
    tables, stated = formats.tables(file), file.options.get("header")
    found = [(table, heading) for table in tables if (heading := _named_header(table, languages[0]))]
    if len(found or tables) > 1:
        names = " or ".join(f"'{table.name.partition('#sheet=')[2]}'" for table in tables[:5])
        raise InputError(f"{file} has several sheets; choose {names}, as in {tables[0].name}")
    table, heading = found[0] if found else (tables[0], None)
    if stated == "no" and not table.is_keyed:
        return table, None
    if heading is None:
        heading = max(headings(table), key=lambda heading: min(2, sum(map(bool, heading.cells))))
        is_header = table.is_keyed or stated == "yes" or looks_like_header(heading)
        if is_header is None:
            shown = ", ".join(f"'{cell[:30]}'" for cell in heading.cells[:8])
            raise InputError(
                f"cannot tell whether the first row ({shown}) is a header: head the column of sentences "
                f"with '{languages[0].name}' or 'source', or say so, as in {file}#header=no"
            )
        return table, heading if is_header else None
    return table, heading


def _named_header(table: Table, source: Language) -> Heading | None:
    # A title may name the language too, so the fullest row wins.
    named = [heading for heading in headings(table) if _source_column(heading, source) is not None]
    return max(named, key=lambda heading: min(2, sum(map(bool, heading.cells))), default=None)


def _source_column(heading: Heading, source: Language) -> int | None:
    try:
        found = heading.of_language(source)
        for role in (headers.SOURCE, headers.TEXT):
            found = heading.of_role(role, "the source") if found is None else found
    except InputError:  # several could be: the organiser chooses
        return -1
    return found


def _guess_roles(
    table: Table, heading: Heading | None, languages: tuple[Language, ...], width: int
) -> list[str]:
    roles = [""] * width
    if heading is None:
        try:
            indices = find_layout(table, Request("monolingual", languages[:1], has_header=False)).present
        except InputError:
            return roles
        return ["source" if index in indices else "" for index in range(width)]
    for index in heading.text_columns:
        cell, words = heading.cells[index], set(headers.parts(heading.cells[index]))
        if (
            words & _HUMAN
            or headers.names_language(cell, languages[1])
            or headers.has_role(cell, headers.TARGET)
        ):
            roles[index] = "gold"
        elif words & _MACHINE or not (
            words & _REMARKS or heading.languages(index) or _holds_labels(heading, index)
        ):
            roles[index] = "machine"
    if (source := _source_column(heading, languages[0])) is not None and source >= 0:
        roles[source] = "source"
    return roles


def _holds_labels(heading: Heading, index: int) -> bool:
    values = heading.values(index)
    return heading.holds_ids(index) or 2 * len(set(values)) < len(values)


def _distinct(header: list[str]) -> list[str]:
    counts = Counter(header)
    return [
        cell if cell and counts[cell] == 1 else f"{cell} (column {number})" if cell else f"column {number}"
        for number, cell in enumerate(header, 1)
    ]
