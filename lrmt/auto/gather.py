"""Taking each method's winners, with their rows, from its own run folder into the run around it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lrmt.auto.attempts import BLIND, Journal, directory_of
from lrmt.auto.settings import RANKED
from lrmt.errors import RunError
from lrmt.report.results import Results
from lrmt.report.scoring import STATISTICS
from lrmt.report.systems import short_model
from lrmt.runs.folder import BEST, Run
from lrmt.runs.records import Cell
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.nested import NestedSpec
from lrmt.translators.spec import Spec


@dataclass(frozen=True)
class Entrant:
    """A row of the board."""

    spec: Spec
    dev: Cell
    test: Cell
    is_tuned_on_dev: bool = False


def gather(run: Run, journal: Journal, sets: Mapping[tuple[str, str], str]) -> list[Entrant]:
    """`sets` has the fingerprint of the shared sentences for each direction and split."""
    entrants = []
    for name, entry in journal.entries.items():
        if entry.outcome != "finished" or entry.method not in RANKED or not entry.key:
            continue
        # Tuning flatters the dev score of `phrase`, so the same system tuned on other pairs stands in.
        twin = journal.finished(BLIND, entry.key)
        blind = dict(_winners(run, twin)) if twin and entry.method == "phrase" else {}
        for direction, winner in _winners(run, name):
            spec = NestedSpec(directory=directory_of(name), spec=winner["spec"])
            origins = {"dev": (name, winner["dev"]), "test": (name, winner["test"])}
            origins |= {"dev": (str(twin), blind[direction]["test"])} if blind else {}
            cells = []
            for split, (origin, scores) in origins.items():
                cell = _take_cell(run, origin, scores["cells"][0], sets[direction, split])
                cells.append(_as_row(cell, name, entry.method, spec, split))
            entrants.append(Entrant(spec, cells[0], cells[1], entry.method == "phrase" and not blind))
    return entrants


def _winners(run: Run, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from run.folder.subfolder(directory_of(name)).read_json(BEST)["directions"].items()


def _take_cell(run: Run, name: str, cell_id: str, sentences: str) -> Cell:
    origin = Run(run.folder.subfolder(directory_of(name)))
    cell = next(cell for cell in origin.cells() if cell.id == cell_id)
    results = Results(origin, [cell])
    if results.scored[0].scores.data != sentences:
        raise RunError(f"{origin.folder} was scored on other sentences; was a corpus changed while it ran?")
    for file in (*results.parts[cell.id], f"{STATISTICS}/{results.name(cell)}"):
        run.folder.copy_file(origin.folder, file, file)
    return cell


def _as_row(cell: Cell, name: str, method: str, spec: Spec, split: str) -> Cell:
    """Its label starts with its folder's name, and it is no longer a point on a sweep's curve."""
    variant = cell.method.removeprefix(method).strip() if cell.method.startswith(method) else None
    changes = {
        "method": name,
        "translator": spec_key(spec),
        "split": split,
        "rank": RANKED.index(method),
        "model": short_model(cell.model) or variant or None,
        "corpus": f"{cell.examples:,} examples" if cell.budget else None,
    }
    return cell.model_copy(update=changes | dict.fromkeys(("budget", "order", "language", "limited_by")))
