"""Workbooks and paper, for a volunteer and for the organiser alike."""

from sqlite3 import Row

from fastapi import Response

from lrmt.review import chunks, circle, importing
from lrmt.review.limits import MAX_WORKBOOK_BYTES
from lrmt.review.returned import Returned
from lrmt.review.uploads import read_upload
from lrmt.review.web.rendering import download
from lrmt.review.web.visit import Visit
from lrmt.review.workbook import write_workbook


def copy_of(visit: Visit, chunk: Row, step: str, form: str) -> Response:
    project, found = visit.db.get("projects", chunk["project"]), circle.to_do(visit.db, chunk["id"], step)
    holder = chunk[chunks.HOLDER[step]] or 0
    if form == "print":
        return visit.show("print.html", project=project, chunk=chunk, step=step, entries=found, holder=holder)
    content = write_workbook(project, chunk, step, holder, found)
    return download(f"{project['name']} chunk {chunk['number']} {step}.xlsx", content)


def receive(visit: Visit, project: Row, sender: Row | None, back: str) -> Response:
    returned = Returned(**read_upload(*visit.upload(MAX_WORKBOOK_BYTES), {}))
    result = importing.take_in(visit.db, project, returned, sender)
    touched = [visit.db.get("chunks", chunk_id) for chunk_id in sorted(result.chunks)]
    return visit.show("imported.html", project=project, result=result, chunks=touched, back=back)


def settle_conflict(visit: Visit, chunk_id: int, person: Row | None) -> Response:
    use_file = visit.text("use") == "file"
    importing.resolve(visit.db, chunk_id, visit.number("conflict"), visit.number("seen"), use_file, person)
    return visit.go(f"chunk/{chunk_id}/", "saved")
