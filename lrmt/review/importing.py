"""Takes the rows of a returned workbook in. A row that meets newer work is kept beside it."""

from collections import Counter
from dataclasses import dataclass, field
from sqlite3 import Row

from lrmt.corpus.files import File
from lrmt.errors import InputError
from lrmt.review import chunks, circle
from lrmt.review.checks import meanings
from lrmt.review.database import Database, Location, NotFoundError
from lrmt.review.entries import VERDICTS, Entry, Ticket, Work, entries, record
from lrmt.review.limits import likeness
from lrmt.review.projects import find_project, open_project
from lrmt.review.returned import Returned, read_returned
from lrmt.review.workbook import COLUMNS

_SPELLINGS = {"ok": "good"} | {label.casefold(): verdict for verdict, label in VERDICTS.items()}


@dataclass
class Imported:
    counts: Counter[str] = field(default_factory=Counter)
    """Of rows that were saved, unchanged, empty, or in conflict."""
    problems: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    """Why a row could not be taken, and its cells."""
    ignored: list[str] = field(default_factory=list)
    chunks: set[int] = field(default_factory=set)

    def summary(self) -> str:
        counts = self.counts
        text = f"{counts['saved']} saved, {counts['unchanged']} unchanged, {counts['empty']} not filled in, "
        text += f"{counts['conflict']} in conflict with newer work, {len(self.problems)} not taken."
        return text + (f" Added columns, not read: {', '.join(self.ignored)}." if self.ignored else "")


def import_review_workbook(folder: Location, project: str, workbook: Location) -> Imported:
    """Takes in a chunk's workbook, as the organiser."""
    returned = read_returned(File.parse(workbook))
    with Database.open(folder) as db:
        return take_in(db, find_project(db, project), returned)


def take_in(db: Database, project: Row, returned: Returned, sender: Row | None = None) -> Imported:
    """`sender` is the volunteer who uploads it; only rows that went out to them count."""
    result = Imported(ignored=returned.ignored)
    rows: dict[Ticket, list[Work]] = {}
    with db.writing():
        if sender:
            open_project(db, sender)
        for cells in returned.rows:
            try:
                ticket, work = _read_row(db, project, cells, sender)
                rows.setdefault(ticket, []).append(work)
                unread = (name.title() for name in cells if cells[name] and name not in COLUMNS[ticket.step])
                result.ignored = list(dict.fromkeys([*result.ignored, *unread]))
            except InputError as error:
                result.problems.append((str(error), cells))
        if not rows and not any(Ticket.read(cells["id"], project) for cells in returned.rows):
            raise InputError("No row of this file belongs to this project.")
        for ticket, versions in rows.items():
            for work in _distinct(versions, project["kind"] == "lexicon" and ticket.step == "translate"):
                entry = entries(db, "id", ticket.item)[0]
                result.counts[_take_row(db, entry, ticket, work)] += 1
                result.chunks.add(entry.item["chunk"])
    return result


def _read_row(db: Database, project: Row, cells: dict[str, str], sender: Row | None) -> tuple[Ticket, Work]:
    ticket = Ticket.read(cells["id"], project)
    if ticket is None or ticket.step == "decide":
        raise InputError("Its ID is missing or was changed.")
    then = entries(db, "id", ticket.item)[0].as_of(ticket.seen)
    chunk = db.get("chunks", then.item["chunk"])
    if sender and not sender["id"] == ticket.person == chunk[chunks.HOLDER[ticket.step]]:
        raise InputError("It is not yours, or is no longer. Send the file to the organiser.")
    if ticket.person in chunks.barred(db, chunk, ticket.step):
        raise InputError("Its author holds the other side of this chunk, or has worked on that side.")
    if likeness(cells["source"]) != likeness(then.item["source"]):
        raise InputError("Its source is not the one that went out with this ID. Was only one column sorted?")
    if ticket.step == "evaluate":
        if likeness(cells["translation"]) != likeness(then.translation):
            raise InputError("Its translation was changed. Corrections go in the column Correction.")
        if not {"verdict", "correction"} <= set(cells):
            raise InputError("The column Verdict or Correction is missing.")
        verdict, text = likeness(cells["verdict"]).casefold(), cells["correction"]
    else:
        verdict, text = "", cells["translation"]
    work = Work.typed(ticket.step, _SPELLINGS.get(verdict, verdict), text, cells.get("note", ""))
    # An empty cell erases nothing, and a spreadsheet's own way with spaces and accents is no edit.
    pairs = zip(work, then.shown(ticket.step, ticket.person), strict=True)
    return ticket, Work(*(old if not new or _lines(new) == _lines(old) else new for new, old in pairs))


def _lines(text: str) -> list[str]:
    return [likeness(line) for line in text.split("\n")]


def _distinct(versions: list[Work], are_meanings: bool) -> list[Work]:
    """Of a row that stands more than once. In a lexicon, a copied row adds a meaning."""
    filled = [work for work in dict.fromkeys(versions) if any(work)] or versions[:1]
    if not are_meanings or len(filled) == 1:
        return filled
    text = "\n".join(meanings("\n".join(sorted(work.text for work in filled))))
    return [Work.typed("translate", "", text, "\n".join(sorted({work.note for work in filled})))]


def _take_row(db: Database, entry: Entry, ticket: Ticket, work: Work) -> str:
    step = ticket.step
    if not any(work):
        return "empty"
    since = (Work.of(row) for row in entry.history if row["step"] == step and row["id"] > ticket.seen)
    if work in (entry.as_of(ticket.seen).shown(step, ticket.person), *since):
        return "unchanged"
    earlier = db.first(
        "SELECT is_settled FROM conflicts WHERE (item, step, seen, verdict, text, note) = (?, ?, ?, ?, ?, ?)",
        *(ticket.item, step, ticket.seen, *work),
    )
    if earlier:
        return "unchanged" if earlier["is_settled"] else "conflict"
    is_open = db.get("chunks", entry.item["chunk"])["step"] == step
    obstacle = entry.obstacle(step, ticket.seen) or (None if is_open else "The chunk has moved on since.")
    if obstacle is None:
        record(db, ticket.item, step, ticket.person, work)
        return "saved"
    db.run(
        "INSERT INTO conflicts (item, step, person, verdict, text, note, seen, reason) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(ticket.item, step, ticket.person, *work, ticket.seen, obstacle),
    )
    return "conflict"


def conflicts(db: Database, chunk_id: int, person: Row | None = None) -> list[tuple[Row, Entry]]:
    """The open ones; for a volunteer, their own."""
    rows = db.all(
        "SELECT conflicts.* FROM conflicts JOIN items ON items.id = item "
        "WHERE chunk = ? AND NOT is_settled ORDER BY number, conflicts.id",
        chunk_id,
    )
    return [
        (row, entries(db, "id", row["item"])[0])
        for row in rows
        if not person or row["person"] == person["id"]
    ]


def resolve(
    db: Database, chunk_id: int, conflict_id: int, seen: int, use_file: bool, person: Row | None = None
) -> None:
    """Keeps the saved version or takes the file's. Either way the other stays in the history."""
    with db.writing():
        conflict = db.get("conflicts", conflict_id)
        entry = entries(db, "id", conflict["item"])[0]
        if entry.item["chunk"] != chunk_id or (person and conflict["person"] != person["id"]):
            raise NotFoundError
        if conflict["is_settled"]:
            return
        if person and (circle.open_task(db, person, chunk_id)[1] != conflict["step"] or entry.is_decided):
            raise InputError("Only the organiser can settle this one.")
        if use_file and entry.version != seen:
            raise InputError("This sentence has changed again. Look at it, then choose.")
        if use_file:
            record(db, conflict["item"], conflict["step"], conflict["person"], Work.of(conflict))
        db.run("UPDATE conflicts SET is_settled = 1 WHERE id = ?", conflict_id)
