"""Tables, and their forms: HTML cells, terminal text, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from lrmt.errors import InputError
from lrmt.runs.folder import Run
from lrmt.storage import Folder, fingerprint

TABLES = "tables"
ABSENT = "–"
Row = dict[str, Any]

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {char: f"${char}$" for char in "<>|"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be its arguments
    | {"→": r"$\rightarrow$", "Δ": r"$\Delta$", "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "–": "--"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$", "¶": r"$^\P$", "★": r"$\star$"}
    | {"°": r"$^\circ$"}
)


@dataclass(frozen=True)
class Column:
    header: str
    show: Callable[[Row], str]
    is_number: bool = True
    group: str = ""
    """A heading that spans neighbouring columns."""
    is_in_latex: bool = True
    """A paper has less room than a screen."""

    @classmethod
    def text(cls, header: str, key: str, group: str = "") -> "Column":
        return cls(header, lambda row: ABSENT if row.get(key) is None else str(row[key]), False, group)

    @classmethod
    def number(cls, header: str, key: str, form: str = "{:.2f}", group: str = "") -> "Column":
        return cls(header, lambda row: number(row.get(key), form), True, group)

    @classmethod
    def interval(cls, header: str, key: str, form: str = "{:+.2f}", group: str = "") -> "Column":
        """The value under `key`, with the ends under `key_low` and `key_high`."""

        def show(row: Row) -> str:
            if row.get(key) is None:
                return ABSENT
            value, low, high = (number(row[key + end], form) for end in ("", "_low", "_high"))
            return f"{value} [{low}, {high}]"

        return cls(header, show, True, group)

    @classmethod
    def p_value(cls, key: str, group: str = "") -> "Column":
        def show(row: Row) -> str:
            p = row.get(key)
            return "<0.001" if p is not None and p < 0.001 else number(p, "{:.3f}")

        return cls("p", show, True, group)


@dataclass(frozen=True)
class Table:
    """`rows` hold exact values, which CSV keeps; `columns` say how people are shown them."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    caption: str = ""
    sections: Callable[[Row], str] | None = None
    """The heading under which a row stands."""
    annex: "Table | None" = None
    """More columns of the same rows, which a page has no room for beside these."""

    def body(self) -> list[tuple[str, list[list[str]]]]:
        """Each section's heading and shown rows."""
        sections: dict[str, list[list[str]]] = {}
        for row in self.rows:
            shown = [" ".join(column.show(row).split()) for column in self.columns]
            sections.setdefault(self.sections(row) if self.sections else "", []).append(shown)
        return list(sections.items())

    def groups(self) -> list[tuple[str, int]]:
        """The spanning headings with their widths; none if no column has one."""
        spans = [(group, len(list(same))) for group, same in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    def text(self) -> str:
        headers = [f"{column.group} {column.header}".strip() for column in self.columns]
        lines = [headers, *(row for _, rows in self.body() for row in rows)]
        lines = [["".join(filter(str.isprintable, cell)) for cell in line] for line in lines]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        pads = [str.rjust if column.is_number else str.ljust for column in self.columns]
        return "\n".join(
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()
            for line in lines
        )

    def csv(self) -> str:
        sink = io.StringIO()
        keys = list(dict.fromkeys(key for row in self.rows for key in row))
        writer = csv.writer(sink)
        writer.writerow(map(_for_spreadsheet, keys))
        writer.writerows([_for_spreadsheet(row.get(key)) for key in keys] for row in self.rows)
        return sink.getvalue()

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""
        alignment = "".join("r" if column.is_number else "l" for column in self.columns)
        lines = [f"% {' '.join(f'{self.title}. {self.caption}'.split())}", r"% Needs \usepackage{booktabs}."]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
        if groups := self.groups():
            spans = (rf"\multicolumn{{{width}}}{{c}}{{{_tex(group)}}}" for group, width in groups)
            lines.append(" & ".join(spans) + r" \\")
            first = 1
            for group, width in groups:
                lines += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] if group else []
                first += width
        lines.append(" & ".join(_tex(column.header) for column in self.columns) + r" \\")
        for heading, rows in self.body():
            lines.append(r"\midrule")
            if heading:
                lines.append(rf"\multicolumn{{{len(self.columns)}}}{{l}}{{\textit{{{_tex(heading)}}}}} \\")
            lines += [" & ".join(map(_tex, row)) + r" \\" for row in rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def save(self, folder: Folder) -> None:
        # Without the byte-order mark, Excel misreads whatever is not ASCII.
        text = self.csv()
        folder.write_bytes(
            f"{TABLES}/{self.name}.csv", text.encode("ascii" if text.isascii() else "utf-8-sig")
        )
        if columns := [column for column in self.columns if column.is_in_latex]:
            folder.write_bytes(f"{TABLES}/{self.name}.tex", replace(self, columns=columns).latex().encode())


def number(value: float | None, form: str = "{:.2f}") -> str:
    return ABSENT if value is None else form.format(value).replace("-", "−")


def add_table(run: Run, name: str, title: str, table: pa.Table) -> None:
    """Have the report show `table`, for as long as the run keeps its present config and data."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"'{name}' cannot name a table: use letters, digits, '-' and '_'")
    labelled = table.replace_schema_metadata({"title": title, "run": _identity(run)})
    run.folder.write_table(f"{TABLES}/{name}.parquet", labelled)


def added_tables(run: Run) -> list[Table]:
    tables, identity = [], _identity(run).encode()
    for file in run.folder.names(TABLES):
        if file.endswith(".parquet"):
            table = run.folder.read_table(f"{TABLES}/{file}")
            labels = table.schema.metadata or {}
            if labels.get(b"run") == identity:
                columns = [_column_for(field) for field in table.schema]
                name = file.removesuffix(".parquet")
                tables.append(Table(name, labels[b"title"].decode(), columns, table.to_pylist()))
    return tables


def _identity(run: Run) -> str:
    manifest = run.manifest()
    return fingerprint(manifest["config"], manifest["data"])


def _column_for(field: pa.Field) -> Column:
    header, key = field.name.replace("_", " "), field.name
    if pa.types.is_floating(field.type):
        return Column(
            header, lambda row: number(row[key], "{:,.2f}" if abs(row[key] or 1) >= 1 else "{:.3g}")
        )
    return Column.number(header, key, "{:,}") if pa.types.is_integer(field.type) else Column.text(header, key)


def _tex(text: str) -> str:
    return text.translate(_LATEX)


def _for_spreadsheet(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return float(f"{value:.6g}") if isinstance(value, float) and abs(value) < 1000 else value
