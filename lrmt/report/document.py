"""The report of one run."""

from lrmt.report.board import outputs_table
from lrmt.report.page import render_page, render_table
from lrmt.report.results import Results
from lrmt.report.systems import System
from lrmt.report.tables import Table, added_tables
from lrmt.runs.folder import REPORT


def write_report(results: Results, systems: dict[str, list[System]], board: Table) -> None:
    from markupsafe import Markup

    notes = [Markup("<p class='note'>{}</p>").format(note) for note in results.run.manifest()["notes"]]
    tables = [board, outputs_table(board), *added_tables(results.run)]
    body = "".join([*notes, *(Markup("<h2>{}</h2>").format(one.title) + render_table(one) for one in tables)])
    board.save(results.run.folder)
    results.run.folder.write_bytes(REPORT, render_page("lrmt report", body).encode())
