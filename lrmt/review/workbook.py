"""A chunk as an Excel file, for someone who works offline."""

import io
from sqlite3 import Row

from lrmt.corpus.writers import write_cell
from lrmt.languages import resolve_language
from lrmt.review.entries import VERDICTS, Entry, Ticket
from lrmt.review.wording import WARNING, direction, instructions, is_right_to_left

COLUMNS = {
    "translate": ("id", "source", "translation", "note"),
    "evaluate": ("id", "source", "translation", "verdict", "correction", "note"),
}
_WIDTHS = {"id": 20, "verdict": 10, "note": 30}
_HOW = "Leave the ID and Source columns as they are. You may sort whole rows, and add rows or columns."


def write_workbook(project: Row, chunk: Row, step: str, person_id: int, entries: list[Entry]) -> bytes:
    """Holds no name, and no machine translation."""
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        style = {"num_format": "@", "text_wrap": True, "valign": "top"}  # "@" keeps what is typed as text
        styles = {"ltr": workbook.add_format(style)}
        styles["rtl"] = workbook.add_format(style | {"reading_order": 2, "align": "right"})
        bold = workbook.add_format(style | {"bold": True, "bottom": 1})

        def write(sheet: xlsxwriter.worksheet.Worksheet, row: int, column: int, text: str) -> None:
            write_cell(sheet, row, column, text, styles[direction(text)])

        guide, sheet = (
            workbook.add_worksheet("Read first"),
            workbook.add_worksheet(f"Chunk {chunk['number']}"),
        )
        lines = [project["name"], WARNING if project["is_offensive"] else "", instructions(project, step)]
        lines += [f"The work is on the sheet '{sheet.name}'. {_HOW}", chunk["message"]]
        guide.set_column(0, 0, 90)
        for row, line in enumerate(filter(None, [*lines, *project["guidelines"].split("\n")])):
            write(guide, row, 0, line)

        columns = COLUMNS[step]
        typing = styles["rtl" if is_right_to_left(project["target"]) else "ltr"]
        languages = {"source": project["source"], "translation": project["target"]}
        for index, name in enumerate(columns):
            sheet.set_column(
                index, index, _WIDTHS.get(name, 50), styles["ltr"] if name in _WIDTHS else typing
            )
            language = f" ({resolve_language(languages[name]).name})" if name in languages else ""
            sheet.write_string(0, index, ("ID" if name == "id" else name.title()) + language, bold)
        for row, entry in enumerate(entries, 1):
            work = entry.shown(step, person_id)
            cells = {
                "id": Ticket(step, entry.item["id"], person_id, entry.version).code(project),
                "source": entry.item["source"],
                "translation": entry.translation,
                "verdict": work.verdict,
                "correction": work.text,
                "note": work.note,
            }
            for index, name in enumerate(columns):
                write(sheet, row, index, cells[name])
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(entries), len(columns) - 1)
        if "verdict" in columns and entries:
            at = columns.index("verdict")
            sheet.data_validation(1, at, len(entries), at, {"validate": "list", "source": list(VERDICTS)})
    return content.getvalue()
