"""Makes a project from a corpus, and finds it again."""

import logging
import random
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from sqlite3 import Row
from typing import Any, Literal

from pydantic import Field

from lrmt.config import Config, validate
from lrmt.corpus.pairs import describe_left_out
from lrmt.errors import InputError, suggest
from lrmt.languages import resolve_language
from lrmt.review import limits, links
from lrmt.review.database import Database, Location
from lrmt.review.limits import field, likeness, tidy
from lrmt.review.sheets import Sheet, read_sheet

log = logging.getLogger(__name__)

CIRCLES = ("circle", "lexicon")
RATED_SENTENCES = 200

Origin = tuple[str, str]
"""The kind of a translation (machine, gold or written) and the name of who made it."""
Sentence = tuple[str, dict[Origin, str]]


class Settings(Config):
    name: str
    kind: Literal["curation", "rating", "circle", "lexicon"]
    source: str
    target: str
    guidelines: str = ""
    offensive: bool = False
    """Warn volunteers before they see any text."""
    sample: int | None = Field(None, ge=1)
    """Sentences to draw at random. Default: 200 for rating, and else all."""
    gold: int = Field(20, ge=0)
    """References mixed into a rating."""
    chunk_size: int = Field(50, ge=1, le=limits.MAX_CHUNK)
    seed: int = 0


def create_review(
    folder: Location,
    corpus: Location,
    *,
    source_column: str | None = None,
    candidates: Sequence[str] | None = None,
    reference: str | None = None,
    runs: Sequence[Location] = (),
    **settings: Any,
) -> str:
    """Adds a project with these `Settings`, and says what went into it.

    `candidates` names the columns of machine translations, and each of `runs` adds its winner's.
    """
    checked = validate(Settings, settings, "project")
    sheet = read_sheet(corpus, checked.source, checked.target)
    roles = default_roles(sheet, checked.kind)
    for role, names in (("source", source_column), ("gold", reference), ("machine", candidates)):
        if names is not None:
            chosen = [sheet.column(name) for name in ([names] if isinstance(names, str) else names)]
            roles = [role if i in chosen else "" if old == role else old for i, old in enumerate(roles)]
    with Database.open(folder, create=True) as db:
        return db.get("projects", create_project(db, checked, sheet, roles, runs))["notes"]


def default_roles(sheet: Sheet, kind: str) -> list[str]:
    """A circle takes no machine column unasked, and a human one only where it is partly filled."""

    def is_taken(index: int, role: str) -> bool:
        return role == "source" or (role == "gold" and len({bool(row[index]) for row in sheet.rows}) == 2)

    return [role if kind not in CIRCLES or is_taken(at, role) else "" for at, role in enumerate(sheet.roles)]


def create_project(
    db: Database, settings: Settings, sheet: Sheet, roles: list[str], runs: Sequence[Location] = ()
) -> int:
    guidelines = field(settings.guidelines, "The text of the guidelines", limits.MAX_GUIDELINES)
    source, target = resolve_language(settings.source).code, resolve_language(settings.target).code
    name = _free_name(db, settings.name)  # before the runs translate, which may take hours
    _check_roles(settings.kind, sheet, roles, runs)
    sentences, notes = _sentences(settings, sheet, roles)
    for run, label in _labels(runs).items():
        notes.append(_add_translations(sentences, run, label, source, target))
    if settings.kind == "rating" and not any(any(found.values()) for _, found in sentences):
        raise InputError("There is no translation to rate.")
    with db.writing():
        project_id = db.run(
            "INSERT INTO projects (name, kind, source, target, guidelines, is_offensive, salt, notes) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(_free_name(db, name), settings.kind, source, target, guidelines, settings.offensive),
            *(links.new_key(), " ".join(notes)),
        )
        chunk = None
        for index, (text, translations) in enumerate(sentences):
            if settings.kind in CIRCLES and index % settings.chunk_size == 0:
                number = index // settings.chunk_size + 1
                chunk = db.run("INSERT INTO chunks (project, number) VALUES (?, ?)", project_id, number)
            item_id = db.run(
                "INSERT INTO items (project, number, source, chunk) VALUES (?, ?, ?, ?)",
                *(project_id, index + 1, text, chunk),
            )
            for origin, translation in translations.items():
                if translation:
                    add_candidate(db, item_id, translation, origin)
    return project_id


def add_candidate(db: Database, item_id: int, text: str, origin: Origin) -> int:
    """Translations that look the same are one candidate with several origins."""
    known = db.all("SELECT id, text FROM candidates WHERE item = ?", item_id)
    same = next((row["id"] for row in known if likeness(row["text"]) == likeness(text)), None)
    candidate = same or db.run(
        "INSERT INTO candidates (id, item, text) VALUES (?, ?, ?)", 1 + secrets.randbits(59), item_id, text
    )
    db.run("INSERT OR IGNORE INTO origins VALUES (?, ?, ?)", candidate, *origin)
    return candidate


def _free_name(db: Database, name: str, owner: int = 0) -> str:
    if not (name := likeness(field(name, "The name", limits.MAX_NAME))):
        raise InputError("Give the project a name.")
    if db.first("SELECT 1 FROM projects WHERE name = ? AND id != ?", name, owner):
        raise InputError(f"There is a project named '{name}' already.")
    return name


def _check_roles(kind: str, sheet: Sheet, roles: list[str], runs: Sequence[Location]) -> None:
    num_systems = roles.count("machine") + len(runs)
    if roles.count("source") != 1:
        raise InputError(f"Choose one column as the source, from: {', '.join(sheet.header)}.")
    if kind not in CIRCLES and not num_systems:
        raise InputError("Choose at least one column of machine translations, or a run to translate with.")
    if num_systems + roles.count("gold") > limits.MAX_SYSTEMS:
        raise InputError(f"A sentence has at most {limits.MAX_SYSTEMS} translations; choose fewer columns.")


def _sentences(settings: Settings, sheet: Sheet, roles: list[str]) -> tuple[list[Sentence], list[str]]:
    left_out, source = Counter(sheet.left_out), roles.index("source")
    origins = {i: (role, sheet.header[i]) for i, role in enumerate(roles) if role in ("machine", "gold")}
    is_circle, golden = settings.kind in CIRCLES, [i for i, role in enumerate(roles) if role == "gold"]
    done = {likeness(row[source]) for row in sheet.rows if is_circle and any(row[i] for i in golden)}
    origins = {i: origin for i, origin in origins.items() if not (is_circle and i in golden)}
    distinct: dict[tuple[str, ...], Sentence] = {}
    for row in sheet.rows:
        cells = tuple(row[index] for index in (source, *origins))
        if not cells[0]:
            left_out["with no source"] += 1
        elif done and likeness(cells[0]) in done:
            left_out["translated already"] += 1
        elif max(map(len, cells)) > limits.MAX_TEXT:
            left_out[f"with over {limits.MAX_TEXT:,} characters"] += 1
        elif cells in distinct:
            left_out["repeated"] += 1
        else:
            distinct[cells] = cells[0], dict(zip(origins.values(), cells[1:], strict=True))
    if not distinct:
        raise InputError(f"{sheet.name} holds no sentences: {describe_left_out(left_out)}.")
    found, chance = list(distinct.values()), random.Random(settings.seed)
    size = min(len(found), settings.sample or (RATED_SENTENCES if settings.kind == "rating" else len(found)))
    if size > (limit := limits.MAX_SENTENCES[settings.kind]):
        raise InputError(f"Such a project holds {limit:,} sentences, not {size:,}; take a smaller sample.")
    sentences = [found[index] for index in sorted(chance.sample(range(len(found)), size))]
    drawn = f" drawn from {len(found):,} with seed {settings.seed}" if size < len(found) else ""
    notes = [f"{size:,} {'entries' if settings.kind == 'lexicon' else 'sentences'}{drawn}."]
    notes.append(f"Source: {sheet.header[source]}.")
    human = "Earlier translations" if is_circle else "References"
    for role, label in (("machine", "Machine translations"), ("gold", human), ("", "Not used")):
        if names := [name for name, given in zip(sheet.header, roles, strict=True) if given == role]:
            notes.append(f"{label}: {('; ' if ',' in ''.join(names) else ', ').join(names)}.")
    if num_empty := sum(not text for _, translations in sentences for text in translations.values()):
        notes.append(f"Empty translations: {num_empty:,}.")
    if settings.kind == "rating":
        notes.append(f"References mixed in: {_thin_references(sentences, settings.gold, chance):,}.")
    return sentences, notes + ([f"{describe_left_out(left_out)}."] if left_out.total() else [])


def _thin_references(sentences: list[Sentence], count: int, chance: random.Random) -> int:
    golden = [
        (found, origin) for _, found in sentences for origin in found if origin[0] == "gold" and found[origin]
    ]
    chance.shuffle(golden)
    for found, origin in golden[count:]:
        del found[origin]
    return len(golden[:count])


def _labels(runs: Sequence[Location]) -> dict[Location, str]:
    short = {run: PurePosixPath(run).name for run in runs}
    counts = Counter(short.values())
    return {run: f"run {name if name and counts[name] == 1 else run}" for run, name in short.items()}


def _add_translations(sentences: list[Sentence], run: Location, label: str, source: str, target: str) -> str:
    from lrmt.translators.winner import load_translator

    log.info("Translating %d sentences with %s", len(sentences), run)
    results = load_translator(run).translate([text for text, _ in sentences], source, target)
    texts = [tidy(result.hypothesis) for result in results]
    texts = [text if len(text) <= limits.MAX_TEXT else "" for text in texts]
    if not any(texts):
        raise InputError(f"{run} translated nothing: {results[0].error or 'its output was empty'}")
    for (_, translations), text in zip(sentences, texts, strict=True):
        translations["machine", label] = text
    return f"Translated by {label}: {sum(map(bool, texts)):,} of {len(texts):,}."


def find_project(db: Database, name: str) -> Row:
    projects = {project["name"]: project for project in db.all("SELECT * FROM projects")}
    if likeness(name) not in projects:
        raise InputError(
            f"no project is named '{name}'; {suggest(name, projects) if projects else 'make one'}"
        )
    return projects[likeness(name)]


def open_project(db: Database, person: Row) -> Row:
    """The project of someone who is about to save work."""
    project = db.get("projects", person["project"])
    if project["is_closed"]:
        raise InputError("The organiser has closed this project.")
    return project


def change_project(db: Database, project_id: int, name: str, guidelines: str, is_offensive: bool) -> None:
    guidelines = field(guidelines, "The text of the guidelines", limits.MAX_GUIDELINES)
    with db.writing():
        if is_offensive and not db.get("projects", project_id)["is_offensive"]:
            db.run("UPDATE people SET has_agreed = 0 WHERE project = ?", project_id)
        db.run(
            "UPDATE projects SET name = ?, guidelines = ?, is_offensive = ? WHERE id = ?",
            *(_free_name(db, name, project_id), guidelines, is_offensive, project_id),
        )


def close_project(db: Database, project_id: int, is_closed: bool) -> None:
    with db.writing():
        db.run("UPDATE projects SET is_closed = ? WHERE id = ?", is_closed, project_id)


def delete_project(db: Database, project_id: int, name: str) -> None:
    with db.writing():
        if likeness(name) != db.get("projects", project_id)["name"]:
            raise InputError("Nothing was deleted. Type the project's name exactly to delete it.")
        db.run("DELETE FROM projects WHERE id = ?", project_id)
