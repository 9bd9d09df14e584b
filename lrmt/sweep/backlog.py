"""The rows that a run still lacks, as tasks and pieces."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from lrmt.runs.folder import Run, final_first
from lrmt.runs.records import Cell
from lrmt.sweep.costs import extends_lower_rungs, rung_tasks
from lrmt.sweep.grid import Grid, GridRung
from lrmt.sweep.replica import Piece
from lrmt.sweep.tasks import Costs, Task


@dataclass(frozen=True)
class _OpenRung:
    rung: GridRung
    cells: list[tuple[Cell, int]]
    """Those that this rung computes: a cell that several rungs share belongs to the first."""
    sentences: list[tuple[int, list[int]]]
    """For each query set, the sentences that some cell lacks. A task's range counts through them."""


class Backlog:
    def __init__(self, run: Run, grid: Grid, costs: Mapping[Hashable, Costs]) -> None:
        self.run, self.grid, self.costs = run, grid, costs
        self.missing: dict[str, set[int]] = {}
        """For each cell of the rungs opened so far."""
        self.cells: dict[str, Cell] = {}
        self.num_left = 0
        self.parts = run.parts()
        self._rungs: dict[tuple[Hashable, int], _OpenRung] = {}

    def open(self, rung: GridRung) -> list[Task]:
        cells, wanted = [], dict[int, set[int]]()
        for cell, query_set in rung.cells:
            if cell.id in self.cells:
                continue
            self.cells[cell.id] = cell
            self.missing[cell.id] = set(range(cell.sentences)) - self.run.done(self.parts.get(cell.id, []))
            if self.missing[cell.id]:
                self.num_left += 1
                cells.append((cell, query_set))
                wanted.setdefault(query_set, set()).update(self.missing[cell.id])
        if not cells:
            return []
        sentences = [(query_set, sorted(indices)) for query_set, indices in wanted.items()]
        self._rungs[rung.ladder.key, rung.level] = _OpenRung(rung, cells, sentences)
        return self.tasks(
            rung, sum(map(len, wanted.values())), sum(len(self.missing[cell.id]) for cell, _ in cells)
        )

    def tasks(self, rung: GridRung, num_sentences: int, num_sequences: int) -> list[Task]:
        subject, tokens = self.grid.subjects[rung.ladder.model], rung.filling.demonstration_tokens
        extends = extends_lower_rungs(subject.model, subject.card, tokens)
        costs = self.costs[rung.setup]
        return rung_tasks(
            rung.ladder.key, rung.level, rung.setup, costs, tokens, extends, num_sentences, num_sequences
        )

    def rung(self, task: Task) -> GridRung:
        return self._rungs[task.ladder, task.level].rung

    def pieces(self, task: Task) -> list[Piece]:
        """What is left of a task."""
        opened = self._rungs[task.ladder, task.level]
        ranges, start = {}, 0
        for query_set, indices in opened.sentences:
            ranges[query_set] = indices[
                max(0, task.sentences.start - start) : max(0, task.sentences.stop - start)
            ]
            start += len(indices)
        pieces = (
            Piece(
                cell.id,
                query_set,
                cell.repeat,
                [index for index in ranges[query_set] if index in self.missing[cell.id]],
            )
            for cell, query_set in opened.cells
        )
        return [piece for piece in pieces if piece.indices]

    def settle(self, final: Mapping[str, Iterable[int]], files: Mapping[str, Iterable[str]]) -> list[Cell]:
        """Strike off rows, which are in `files`, and return the cells that this completes."""
        completed = []
        for cell_id, indices in final.items():
            self.parts[cell_id] = sorted(
                {*self.parts.get(cell_id, ()), *files.get(cell_id, ())}, key=final_first
            )
            if self.missing[cell_id]:
                self.missing[cell_id] = self.missing[cell_id].difference(indices)
                completed += [] if self.missing[cell_id] else [self.cells[cell_id]]
        self.num_left -= len(completed)
        return completed

    def recover(self, task: Task) -> list[Cell]:
        """Settle what the folder has of a task: a replica can die between a commit and its report."""
        parts = self.run.parts()
        return self.settle(
            {p.cell_id: self.run.done(parts.get(p.cell_id, [])) for p in self.pieces(task)}, parts
        )
