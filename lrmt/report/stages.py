"""The Ray Data stages that score a run: sacrebleu's metrics in tasks, COMET in a pool of actors."""

import hashlib
import json
import logging
import math
from array import array
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from tqdm import tqdm

from lrmt.errors import RunError
from lrmt.metrics.comet import CometScorer, Triple, comet_signature, find_checkpoint
from lrmt.ray_runtime import autoscaler_node_types, on_this_node, running_nodes, start_ray
from lrmt.report.results import Results, grouped
from lrmt.report.scoring import sentence_table
from lrmt.runs.folder import MANIFEST, Run
from lrmt.runs.records import Cell

CELLS_A_TASK = 64
TRIPLES_A_BATCH = 1024
TRIPLES_AN_ACTOR = 20_000  # for fewer, loading another copy of the model does not pay
CPUS_AN_ACTOR = 8
MAX_TRIES = 4
SIDES = ("source", "hypothesis", "reference")

log = logging.getLogger(__name__)


def score_on_ray(run: Run, cells: Sequence[tuple[Cell, Sequence[str], str]]) -> None:
    """Store the statistics of each (cell, row files, name). What no worker could reach is left unscored."""
    start_ray()

    def score(batch: pa.Table) -> pa.Table:
        if run.folder.exists(MANIFEST):  # a local folder may be on the driver's node alone
            for work in map(json.loads, batch["work"].to_pylist()):
                sentence_table(run, Cell.model_validate(work[0]), *work[1:])
        return pa.table({"cells": [len(batch)]})

    work = pa.table({"work": [json.dumps([cell.model_dump(), parts, name]) for cell, parts, name in cells]})
    blocks = [
        work.take(np.arange(n, min(n + CELLS_A_TASK, len(work)))) for n in range(0, len(work), CELLS_A_TASK)
    ]
    scored = ray.data.from_arrow(blocks).map_batches(score, batch_size=None, batch_format="pyarrow")
    with tqdm(desc="Scoring", total=len(cells), unit="cell", leave=False, disable=None) as progress:
        for row in scored.iter_rows():
            progress.update(row["cells"])


def add_comet(results: Results, model: str | None = None) -> int:
    """Store COMET for each complete cell that lacks it. Returns how many triples had to be scored.

    Only the driver touches the run folder, and it stores each cell as soon as its last score is in.
    """
    checkpoint = find_checkpoint(model)
    results.comet.use(comet_signature(checkpoint))
    plan = _CometPlan(results)
    blocks = []
    for block in plan.unscored_triples():
        start_ray()
        blocks.append(ray.put(block))  # the object store can spill to disk
    scores = np.array(plan.scores, np.float32)
    triples = int(np.isnan(scores).sum())

    def store_finished() -> None:
        while plan.waiting and not np.isnan(cell_scores := scores[plan.waiting[0][1]]).any():
            results.comet.write(plan.waiting.popleft()[0], cell_scores)

    store_finished()
    if blocks:
        log.info("Scoring %s distinct translations with COMET", f"{triples:,}")
        with tqdm(desc="COMET", total=triples, unit="sentence", leave=False, disable=None) as progress:
            for batch in _comet_batches(blocks, checkpoint, triples):
                scores[batch["slot"]] = batch["comet"]
                store_finished()
                progress.update(len(batch["slot"]))
    results.comet.make_current()
    return triples


def actor_resources(nodes: Sequence[Mapping[str, float]], free_cpus: float) -> dict[str, Any]:
    """What a COMET actor holds: a GPU if any kind of node has one, else some of a node's CPUs."""
    if any(node.get("GPU", 0) >= 1 for node in nodes):
        return {"num_gpus": 1, "num_cpus": 0}
    largest = max(node.get("CPU", 0) for node in nodes)
    return {"num_cpus": max(1, int(min(CPUS_AN_ACTOR, largest, free_cpus or largest)))}


class _CometPlan:
    """Gives each distinct triple a slot in `scores`, where NaN stands for one that is yet to be scored."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.scores = array("f")
        self.waiting: deque[tuple[str, np.ndarray]] = deque()
        """The name and the slots of each cell that is not yet stored."""

    def unscored_triples(self) -> Iterator[pa.Table]:
        results, pending = self._results, []
        incomplete = {one.cell.id for one in results.incomplete}
        cells = [cell for cell in results.distinct if cell.id not in incomplete and cell.sentences]
        for same in grouped(cells, lambda cell: cell.direction).values():
            is_stored = {cell.id: results.name(cell) in results.comet.names for cell in same}
            if all(is_stored.values()):
                continue
            slots: dict[bytes, int] = {}
            for cell in sorted(same, key=lambda cell: not is_stored[cell.id]):
                pending += self._place(cell, slots)
                while len(pending) >= TRIPLES_A_BATCH:
                    yield _block(pending[:TRIPLES_A_BATCH])
                    del pending[:TRIPLES_A_BATCH]
        if pending:
            yield _block(pending)

    def _place(self, cell: Cell, slots: dict[bytes, int]) -> list[tuple[int, Triple]]:
        name, rows = self._results.name(cell), self._results.rows(cell)
        stored = self._results.comet.read(name)
        cell_slots, new = [], []
        for index, triple in enumerate(zip(*(rows[side].to_pylist() for side in SIDES), strict=True)):
            key = hashlib.blake2b(json.dumps(triple).encode(), digest_size=12).digest()
            if key not in slots:
                slots[key] = len(self.scores)
                self.scores.append(math.nan if stored is None else stored[index])
                new.append((slots[key], triple))
            cell_slots.append(slots[key])
        if stored is not None:
            return []
        self.waiting.append((name, np.array(cell_slots, np.int32)))
        return new


class _Tries:
    """Ray Data would retry for ever a batch whose actor keeps dying, as one does that lacks memory."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def count(self, batch: int) -> int:
        self._counts[batch] += 1
        return self._counts[batch]


class _CometActor:
    def __init__(self, checkpoint: str, tries: Any) -> None:
        self._checkpoint, self._tries = checkpoint, tries
        self._scorer: CometScorer | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        """Scores by slot, or one row with an error: Ray would bury an exception's message."""
        try:
            if ray.get(self._tries.count.remote(batch["slot"][0].as_py())) > MAX_TRIES:
                raise RunError(f"COMET's worker died {MAX_TRIES} times on one batch; it may lack memory")
            self._scorer = self._scorer or CometScorer(self._checkpoint)
            triples = list(zip(*(batch[side].to_pylist() for side in SIDES), strict=True))
            return pa.table({"slot": batch["slot"], "comet": self._scorer.score(triples)})
        except RunError as error:
            self._scorer = None
            return pa.table({"error": [str(error)]})


def _block(triples: Sequence[tuple[int, Triple]]) -> pa.Table:
    sides = {side: [triple[n] for _, triple in triples] for n, side in enumerate(SIDES)}
    return pa.table({"slot": [slot for slot, _ in triples], **sides})


def _comet_batches(blocks: list[Any], checkpoint: str, triples: int) -> Iterator[dict[str, np.ndarray]]:
    tries = ray.remote(_Tries).options(**on_this_node()).remote()
    scored = ray.data.from_arrow_refs(blocks).map_batches(
        _CometActor,
        fn_constructor_args=[checkpoint, tries],
        batch_size=TRIPLES_A_BATCH,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=math.ceil(triples / TRIPLES_AN_ACTOR)),
        **actor_resources(_possible_nodes(), ray.available_resources().get("CPU", 0)),
    )
    batches: Any = iter(scored.iter_batches(batch_size=None))
    with closing(batches):  # which ends the actors, also after an error
        for batch in batches:
            if "error" in batch:
                raise RunError(f"{batch['error'][0]} (the report is written; scores so far are kept)")
            yield batch


def _possible_nodes() -> list[Mapping[str, float]]:
    """The resources of the live nodes, and of those that the autoscaler could add."""
    return [node.resources for node in running_nodes() + autoscaler_node_types()]
