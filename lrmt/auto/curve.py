"""The learning curve: the blind phrase-based system again, on ever smaller parts of the training pairs."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lrmt.auto.split import COLUMNS, Split, file_name
from lrmt.metrics.significance import Estimate
from lrmt.report.board import interval_fields
from lrmt.report.results import Results, grouped
from lrmt.runs.folder import Run
from lrmt.storage import Folder
from lrmt.training.recipe import KIND, parse_recipe
from lrmt.training.run import train_and_score


def measure_curve(
    recipe: Mapping[str, Any], shares: Sequence[int], split: Split, blind: str, scratch: Path
) -> list[dict[str, Any]]:
    """Each part holds the smaller ones. Only the scores are kept."""
    table = Folder.at(split.out).read_table(file_name("train"))
    order = random.Random(recipe["seed"]).sample(range(len(table)), len(table))
    runs = {}
    for size in (len(table) // share for share in shares):
        Folder.at(scratch).write_table(f"{size}.parquet", table.take(sorted(order[:size])))
        part = {"train": {"path": str(scratch / f"{size}.parquet"), "columns": COLUMNS}}
        parsed = parse_recipe({**recipe, **part}, "the learning curve")
        with Run.write(scratch / str(size), KIND) as run:  # nobody would read its report
            train_and_score(run, parsed, parsed.read())
        runs[size] = run
    runs[len(table)] = Run.open(blind)
    points = [
        (size, one)
        for size, run in runs.items()
        for one in Results(run).scored
        if one.cell.split == "test" and one.cell.method != "copy"
    ]
    rows = []
    for same in grouped(points, lambda point: point[1].cell.direction).values():
        below: Estimate | None = None
        for size, one in same:
            score, cell = one.estimates["chrf++"], one.cell
            row = {"source": cell.source_language, "target": cell.target_language, "pairs": size}
            gain = score - below if below else None
            rows.append(row | interval_fields("chrf++", score) | interval_fields("gain", gain))
            below = score
    return rows
