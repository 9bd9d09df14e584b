"""CSV, TSV and the text that spreadsheets export."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from lrmt.corpus.files import File
from lrmt.corpus.headers import is_label
from lrmt.corpus.lines import MAX_LINE_LENGTH, line_blocks
from lrmt.corpus.table import HEAD_ROWS, Layout, Row, Table, peek
from lrmt.errors import InputError

_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "none": None}
_LONE_CR = "\udc0d"  # stands in for CR, at which the csv module would end a line; no decoded text holds it
_QUOTED_CELL = r'"(?:[^"]|"")*+"'
# What a spreadsheet would compute. A dash that opens a line of dialogue, or a mention, computes nothing.
_FORMULA = r"('*(?:=|[-+@](?s:.*)(?:\w\(|\|)|[-+][-+*/^.,()\d ]*\d[-+*/^][-+*/^.,()\d ]*$))"


def guard_formulas(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before each cell that a spreadsheet would compute. Reading takes it off."""
    return pc.replace_substring_regex(cells, f"^{_FORMULA}", r"'\1", max_replacements=1)


class DelimitedTable(Table):
    def columns(self, layout: Layout, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
        for batch in super().columns(layout, left_out):
            yield [_unguard(cells) for cells in batch]


def _unguard(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'{_FORMULA}", r"\1", max_replacements=1)


def delimited_tables(file: File) -> Iterator[Table]:
    first, blocks = peek(line_blocks(file, is_table=True), 1)
    lines = first[0] if first else []
    stated = file.options.get("separator")
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?[\t,;]*', lines[0])):  # a first line that Excel obeys
        stated, lines[0] = stated or hint[1], ""
    separator = _SEPARATORS.get(stated, stated) if stated else _likeliest_separator(lines, file.suffix)
    if separator is None:
        quotes = file.options.get("quotes")
        rows = _quoted_or_not(blocks, "\n", str(file), quotes)
    elif len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{file}: #separator is one character or one of {', '.join(_SEPARATORS)}")
    else:
        quotes = file.options.get("quotes", "yes" if separator in ",;" else None)
        rows = _quoted_or_not(blocks, separator, str(file), quotes)
    yield DelimitedTable(str(file), rows)


def _likeliest_separator(lines: list[str], suffix: str) -> str | None:
    """The one that cuts most rows into the same number of cells. None for a single column."""
    sample = [line.replace("\r", " ") + "\n" for line in islice(filter(str.strip, lines), HEAD_ROWS)]
    csv.field_size_limit(MAX_LINE_LENGTH)

    def evenness(separator: str) -> float:
        shares = [0.0]
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if separator in "\t|" else (csv.QUOTE_MINIMAL,):
            rows = list(csv.reader(sample, delimiter=separator, quoting=quoting))
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if widths and not (separator in ",;" and _is_prose(rows)):
                shares.append(max(widths.values()) / len(rows))
        return max(shares)

    # Sentences hold commas far more often than the others, so on a tie the comma loses.
    shares = {separator: evenness(separator) for separator in "\t;|,"}
    best = max(shares, key=lambda separator: shares[separator])
    if shares["\t"] >= 0.5 and suffix != ".csv":
        return "\t"
    return best if shares[best] > 0.3 else None


def _is_prose(rows: list[list[str]]) -> bool:
    """In prose a comma is followed by a space, or stands in a number. A header may have spaces too."""
    first = next((row for row in rows if len(row) > 1), [])
    if all(is_label(cell.strip(' "')) for cell in first if cell.strip()):
        return False
    joins = (before[-1:] + after[:1] for row in rows for before, after in pairwise(row))
    return all(join.isdigit() or join[1:] in (" ", "") for join in joins)


def _quoted_or_not(
    blocks: Iterator[list[str]], separator: str, name: str, quotes: str | None
) -> Iterator[Row]:
    """Rows in which quotation marks are text, or are CSV's, as the first of them show."""
    num_lines = 0
    for lines in blocks:
        if quotes != "no" and any('"' in line for line in lines):
            ahead = lines + next(blocks, [])
            if quotes == "yes" or _uses_quoting(ahead, separator):
                yield from _csv_rows(chain(ahead, chain.from_iterable(blocks)), separator, name, num_lines)
                return
            lines, quotes = ahead, "no"
        yield from (line.split(separator) for line in lines)
        num_lines += len(lines)


def _uses_quoting(lines: list[str], separator: str) -> bool:
    """Whether a spreadsheet or a CSV library wrote these lines. In plain TSV a quotation mark is text."""
    text, cut = "\n".join(lines), re.escape(separator)
    cells = re.findall(rf"(?:^|(?<=[{cut}\n]))({_QUOTED_CELL}(?![^{cut}\n])|[^{cut}\n]+)", text)
    if len(text) > 1 << 20:  # the sample may end inside a cell
        cells = cells[: max(len(cells) - HEAD_ROWS, len(cells) // 2)]
    is_quoted = re.compile(_QUOTED_CELL).fullmatch
    quoted = [cell[1:-1] for cell in cells if is_quoted(cell)]
    plain = [cell for cell in cells if not is_quoted(cell)]
    if not quoted or any('"' in cell for cell in plain):
        return False
    if any('""' in cell for cell in quoted):
        return True
    if any("\n" in cell or separator in cell for cell in quoted):
        # A mark that opens in one row and closes in a later one leaves each line its full number of cells.
        return separator == "\n" or len({line.count(separator) for line in lines if line.strip()}) > 1
    if not any(character.isalpha() for cell in plain for character in cell):
        return True  # all text is quoted
    return all("," in cell or "\r" in cell for cell in quoted) and not any("," in cell for cell in plain)


def _csv_rows(lines: Iterable[str], separator: str, name: str, first_line: int) -> Iterator[Row]:
    has_cr = False

    def feed() -> Iterator[str]:
        nonlocal has_cr
        for line in lines:
            if "\r" in line:
                has_cr, line = True, line.replace("\r", _LONE_CR)
            yield line + "\n"

    csv.field_size_limit(MAX_LINE_LENGTH)
    delimiter = "\udc0a" if separator == "\n" else separator
    reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True)
    start = 0
    try:
        for row in reader:
            yield [cell.replace(_LONE_CR, "\r") for cell in row] if has_cr else row
            start, has_cr = reader.line_num, False
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line + start + 1}: a quotation mark opens a cell but does not end it; "
            f"if the marks are part of the text, write {name}#quotes=no"
        ) from error
