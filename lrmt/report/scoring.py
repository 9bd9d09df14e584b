"""Scoring one cell. Its sentences' statistics are kept in the run folder, so that it is scored once."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.metrics import overlap
from lrmt.metrics.outputs import are_copies, are_empty
from lrmt.runs.folder import CELLS, Run
from lrmt.runs.records import Cell
from lrmt.storage import fingerprint

STATISTICS = "statistics"
FORMAT_VERSION = 1
FLAGS = ("failed", "retryable", "empty", "copied", "capped")


@dataclass(frozen=True)
class CellScores:
    """Scores run from 0 to 100. Failed and missing sentences count as empty translations."""

    chrf: float
    bleu: float
    signatures: Mapping[str, str]
    sentences: int
    missing: int
    failed: int
    retryable: int
    """Those of the failed sentences that another run would try again."""
    empty: int
    copied: int
    capped: int
    mean_output_tokens: float
    length_ratio: float
    data: str
    """A fingerprint of the sources and references."""

    @property
    def is_complete(self) -> bool:
        return not (self.missing or self.retryable)

    @property
    def copy_rate(self) -> float:
        """In percent."""
        return 100 * self.copied / max(self.sentences, 1)

    def as_row(self) -> dict[str, Any]:
        names = ("missing", *FLAGS, "copy_rate", "mean_output_tokens", "length_ratio", "is_complete", "data")
        others = {name: getattr(self, name) for name in names}
        return {"chrf++": self.chrf, "bleu": self.bleu, **others, **self.signatures}


def score_cell(run: Run, cell: Cell, parts: Sequence[str] | None = None) -> CellScores:
    """The scores of the rows that the cell has so far. Give `parts` to spare a listing of the folder."""
    parts = run.parts().get(cell.id, []) if parts is None else parts
    table = sentence_table(run, cell, parts, statistics_name(cell, parts, file_sizes(run, parts)))
    return summarise(cell, table, [] if len(table) == cell.sentences else _tables_like(run, cell))[0]


def file_sizes(run: Run, names: Sequence[str]) -> dict[str, int]:
    found = run.folder.filesystem.get_file_info([run.folder.path(name) for name in names])
    return {name: info.size for name, info in zip(names, found, strict=True)}


def statistics_name(cell: Cell, parts: Sequence[str], sizes: Mapping[str, int]) -> str:
    """Changes with the row files and with the metrics, so that stale statistics are never read."""
    files = sorted((part, sizes[part]) for part in parts)
    key = fingerprint(FORMAT_VERSION, files, overlap.signatures(_tokenizer(cell.target_language)))
    return f"{cell.id}-{key[:10]}.parquet"


def sentence_table(run: Run, cell: Cell, parts: Sequence[str], name: str) -> pa.Table:
    """The statistics of each row in `parts`: read if they are kept under `name`, else computed and kept."""
    with suppress(InputError):  # absent or damaged
        return run.folder.read_table(f"{STATISTICS}/{name}")
    table = _measure(cell, run.rows(parts))
    if parts:
        with suppress(OSError):  # someone else's folder may be read-only
            run.folder.write_table(f"{STATISTICS}/{name}", table)
    return table


def summarise(cell: Cell, table: pa.Table, peers: Iterable[pa.Table]) -> tuple[CellScores, np.ndarray]:
    """A cell's scores and its (sentences, WIDTH) statistics.

    A missing row has no reference either, so its reference's statistics come from `peers`, the tables of
    other cells on the same sentences. Where none has it, a reference of average length stands in.
    """
    statistics = np.zeros((cell.sentences, overlap.WIDTH), np.int32)
    is_known = np.zeros(cell.sentences, bool)
    indices = table["index"].to_numpy()
    if len(indices) and not 0 <= indices.min() <= indices.max() < cell.sentences:
        raise InputError(f"cell {cell.id} has rows beyond its {cell.sentences:,} sentences")
    statistics[indices], is_known[indices] = _counts(table), True
    if not is_known.all():
        _add_references(statistics, is_known, peers)
    flags = {flag: table[f"is_{flag}"].to_numpy() for flag in FLAGS}
    tokens = table["output_tokens"].to_numpy()[~flags["failed"]]
    chrf, bleu = overlap.corpus_scores(statistics)
    scores = CellScores(
        chrf=chrf,
        bleu=bleu,
        signatures=overlap.signatures(_tokenizer(cell.target_language)),
        sentences=cell.sentences,
        missing=cell.sentences - len(table),
        mean_output_tokens=float(tokens.mean()) if len(tokens) else 0.0,
        length_ratio=overlap.length_ratio(statistics),
        data=table.schema.metadata[b"data"].decode(),
        **{flag: int(marks.sum()) for flag, marks in flags.items()},
    )
    return scores, statistics


def evaluation_key(cell: Cell) -> tuple[str, str, int]:
    """Equal for the cells of a run that translate the same sentences."""
    return cell.direction, cell.split, cell.sentences


def peers_of(cell: Cell, cells: Iterable[Cell]) -> list[Cell]:
    """Other cells on the same sentences, first the baseline, which never lacks a row."""
    peers = (other for other in cells if evaluation_key(other) == evaluation_key(cell))
    return sorted((peer for peer in peers if peer.id != cell.id), key=lambda peer: peer.method != "copy")


def _tables_like(run: Run, cell: Cell) -> Iterable[pa.Table]:
    parts = run.parts()
    for peer in peers_of(cell, run.cells() if run.folder.exists(CELLS) else []):
        if files := parts.get(peer.id):
            yield sentence_table(run, peer, files, statistics_name(peer, files, file_sizes(run, files)))


def _add_references(statistics: np.ndarray, is_known: np.ndarray, peers: Iterable[pa.Table]) -> None:
    columns = np.array(overlap.REFERENCE_COLUMNS)
    for peer in peers:
        indices = peer["index"].to_numpy()
        is_new = ~is_known[indices]
        statistics[np.ix_(indices[is_new], columns)] = _counts(peer)[np.ix_(is_new, columns)]
        is_known[indices] = True
        if is_known.all():
            return
    if is_known.any():
        statistics[np.ix_(~is_known, columns)] = statistics[np.ix_(is_known, columns)].mean(0).round()


def _measure(cell: Cell, rows: pa.Table) -> pa.Table:
    sources, references, hypotheses = (rows[key].to_pylist() for key in ("source", "reference", "hypothesis"))
    counts = overlap.sentence_statistics(hypotheses, references, _tokenizer(cell.target_language))
    is_failed = pc.equal(rows["finish_reason"], "error").to_numpy()
    columns = {
        "index": rows["index"],
        "counts": pa.FixedSizeListArray.from_arrays(counts.ravel(), overlap.WIDTH),
        "output_tokens": rows["output_tokens"],
        "is_failed": is_failed,
        "is_retryable": rows["is_retryable"],
        "is_empty": are_empty(hypotheses) & ~is_failed,
        "is_copied": are_copies(hypotheses, sources) & ~is_failed,
        "is_capped": pc.equal(rows["finish_reason"], "length"),
    }
    return pa.table(columns, metadata={"data": fingerprint(sources, references)})


def _counts(table: pa.Table) -> np.ndarray:
    return table["counts"].combine_chunks().flatten().to_numpy().reshape(-1, overlap.WIDTH)


@cache
def _tokenizer(target: str) -> str:
    return overlap.tokenizer_for(resolve_language(target))
