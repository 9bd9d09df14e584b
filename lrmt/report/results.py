"""The scores of all the cells of a run, in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs
from tqdm import tqdm

from lrmt.metrics.significance import Estimate, mean_estimate, over_repeats, overlap_estimates
from lrmt.report import scoring
from lrmt.report.comet import CometStore
from lrmt.report.scoring import STATISTICS, CellScores
from lrmt.runs.folder import FAILURES, TRANSLATIONS, Run
from lrmt.runs.records import Cell
from lrmt.storage import fingerprint

METRICS = {"chrf++": "chrF++", "bleu": "BLEU", "comet": "COMET"}
SENTENCES_IN_PROCESS = 500_000  # fewer are scored before Ray would have started
REMOTE_READERS = 16

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Scored:
    cell: Cell
    scores: CellScores
    estimates: dict[str, Estimate]
    """By metric. COMET is there only once it has been computed."""


class Repeats:
    """Runs of one system on one set. Cells with the same id are one observation."""

    def __init__(self, members: Iterable[Scored]) -> None:
        self.members = [same[0] for same in grouped(members, lambda member: member.cell.id).values()]
        self.ids = tuple(sorted(member.cell.id for member in self.members))
        self._estimates: dict[str, Estimate] = {}

    def __len__(self) -> int:
        return len(self.members)

    def has(self, metric: str) -> bool:
        return bool(self.members) and all(metric in member.estimates for member in self.members)

    def estimate(self, metric: str) -> Estimate:
        if metric not in self._estimates:
            ordered = sorted(self.members, key=lambda member: member.cell.id)
            seed = int(fingerprint(self.ids), 16)
            self._estimates[metric] = over_repeats([member.estimates[metric] for member in ordered], seed)
        return self._estimates[metric]

    def value(self, metric: str) -> float | None:
        if not self.has(metric):
            return None
        return sum(member.estimates[metric].value for member in self.members) / len(self)

    def total(self, field: str) -> Any:
        """The sum of a field of CellScores."""
        return sum(getattr(member.scores, field) for member in self.members)

    def mean(self, field: str) -> float:
        return self.total(field) / len(self)


class Results:
    def __init__(self, run: Run, cells: Sequence[Cell] | None = None) -> None:
        """Of all the run's cells, or of those given. Nothing is read or scored before `scored` is."""
        self.run = run
        self._listed = run.cells()
        self.cells = self._listed if cells is None else list(cells)
        self.parts = run.parts()
        self.comet = CometStore(run.folder)
        self._sizes = {
            f"{directory}/{info.base_name}": info.size
            for directory in (TRANSLATIONS, FAILURES)
            for info in run.folder.filesystem.get_file_info(
                fs.FileSelector(run.folder.path(directory), allow_not_found=True)
            )
        }
        self._peers: dict[tuple[str, str, int], list[Cell]] = {}

    @cached_property
    def distinct(self) -> list[Cell]:
        """One cell for each id, those on the same sentences together."""
        return sorted({cell.id: cell for cell in self.cells}.values(), key=scoring.evaluation_key)

    @cached_property
    def scored(self) -> list[Scored]:
        self._score_in_bulk()
        with ThreadPoolExecutor(1 if self.run.folder.is_local else REMOTE_READERS) as pool:
            loading = pool.map(self._load, self.distinct)
            progress = tqdm(loading, "Scoring", len(self.distinct), False, unit="cell", delay=5, disable=None)
            by_id = {one.cell.id: one for one in progress}
        return [Scored(cell, by_id[cell.id].scores, by_id[cell.id].estimates) for cell in self.cells]

    @cached_property
    def incomplete(self) -> list[Scored]:
        return list({one.cell.id: one for one in self.scored if not one.scores.is_complete}.values())

    @cached_property
    def metrics(self) -> list[str]:
        return [metric for metric in METRICS if any(metric in one.estimates for one in self.scored)]

    def name(self, cell: Cell) -> str:
        """The name of the files derived from the cell's present rows."""
        return scoring.statistics_name(cell, self.parts.get(cell.id, []), self._sizes)

    def rows(self, cell: Cell) -> pa.Table:
        return self.run.rows(self.parts.get(cell.id, []))

    def _table(self, cell: Cell) -> pa.Table:
        return scoring.sentence_table(self.run, cell, self.parts.get(cell.id, []), self.name(cell))

    def _peer_tables(self, cell: Cell) -> Iterator[pa.Table]:
        if (key := scoring.evaluation_key(cell)) not in self._peers:
            self._peers[key] = [cell, *scoring.peers_of(cell, self._listed)]
        yield from (self._table(peer) for peer in self._peers[key] if peer.id in self.parts)

    def _load(self, cell: Cell) -> Scored:
        scores, statistics = scoring.summarise(cell, self._table(cell), self._peer_tables(cell))
        estimates = overlap_estimates(statistics, scores.chrf, scores.bleu)
        if (comet := self.comet.read(self.name(cell))) is not None:
            estimates["comet"] = mean_estimate(comet)
        return Scored(cell, scores, estimates)

    def _score_in_bulk(self) -> None:
        kept = set(self.run.folder.names(STATISTICS))
        named = [(cell, self.name(cell)) for cell in self.distinct if cell.id in self.parts]
        left = [(cell, self.parts[cell.id], name) for cell, name in named if name not in kept]
        if sum(cell.sentences for cell, _, _ in left) > SENTENCES_IN_PROCESS:
            from lrmt.report.stages import score_on_ray

            score_on_ray(self.run, left)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
