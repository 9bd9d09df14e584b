"""The report of one run: report.html, with its figures and tables as files beside it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from lrmt.report import sweep_tables
from lrmt.report.board import brief, leading_rows, outputs_table
from lrmt.report.curves import Curve, find_curves
from lrmt.report.learning_curve import write_learning_curve
from lrmt.report.page import render, render_page
from lrmt.report.results import METRICS, Results, grouped
from lrmt.report.samples import samples_of
from lrmt.report.sections import Picture
from lrmt.report.studies import study_sections
from lrmt.report.systems import System
from lrmt.report.tables import Table, added_tables
from lrmt.report.trainings import training_sections
from lrmt.runs.folder import REPORT


def write_report(
    results: Results, systems: Mapping[str, Sequence[System]], board: Table, warnings: Sequence[str]
) -> None:
    folder, manifest = results.run.folder, results.run.manifest()
    curves = find_curves(results.scored)
    metrics = [metric for metric in results.metrics if any(curve.has(metric) for curve in curves)]
    summaries = [sweep_tables.summary_table(curves, metric) for metric in metrics]
    analyses = [sweep_tables.shape_table(curves), sweep_tables.order_table(curves)] if curves else []
    added = added_tables(results.run)
    points = sweep_tables.rung_table(curves) if curves else None
    for table in filter(None, [board, *summaries, *analyses, points, *added]):
        table.save(folder)
    body = render(
        "report.html",
        manifest=manifest,
        overview=_overview(results),
        warnings=warnings,
        board=board,
        winners=brief(board, leading_rows(board)),
        outputs=outputs_table(board),
        pictures=_draw(results, systems, curves, metrics) if curves else {},
        summaries=summaries,
        analyses=list(filter(None, analyses)),
        added=added,
        sections=[*study_sections(results, systems), *training_sections(folder)],
        learning=write_learning_curve(folder, manifest),
        samples=list(filter(None, (samples_of(results, entrants, curves) for entrants in systems.values()))),
        signatures=_signatures(results),
        settings={key: as_yaml(manifest.get(key)) for key in ("config", "data", "versions", "hardware")},
    )
    title = f"{str(manifest['kind']).capitalize()} report: {folder.root.rpartition('/')[2]}"
    folder.write_bytes(REPORT, render_page(title, body).encode())


def _draw(
    results: Results, systems: Mapping[str, Sequence[System]], curves: Sequence[Curve], metrics: Sequence[str]
) -> dict[str, list[Picture]]:
    """Save each figure, and return them by the name of what they measure."""
    from lrmt.report import figures  # matplotlib is slow to import

    colors = figures.colors_of(curves)
    copying = [system for entrants in systems.values() for system in entrants if system.is_baseline]
    models = grouped(curves, lambda curve: curve.model)
    slugs = _slugs(list(models))
    pictures: dict[str, list[Picture]] = {}
    for measure in (*metrics, figures.LENGTH):
        name = METRICS.get(measure, "Output length")
        baselines = {
            one.cell.direction: one.test.estimate(measure).value for one in copying if one.test.has(measure)
        }
        for model, members in models.items():
            if drawn := [curve for curve in members if measure == figures.LENGTH or curve.has(measure)]:
                figure = figures.scaling_figure(drawn, measure, colors, baselines)
                file = f"{sweep_tables.file_name(measure)}-{slugs[model]}"
                shows = f"{name} against demonstration tokens, for {model}"
                pictures.setdefault(name, []).append(Picture.save(results.run.folder, file, figure, shows))
    return pictures


def _slugs(names: Sequence[str]) -> dict[str, str]:
    slugs = [re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-.")[-80:] for name in names]
    if len(set(slugs)) < len(slugs):
        slugs = [f"{n}-{slug}" for n, slug in enumerate(slugs, 1)]
    return dict(zip(names, slugs, strict=True))


def _overview(results: Results) -> str:
    facts = [f"Cells: {len(results.distinct):,}"]
    for split in ("test", "dev"):
        if sizes := sorted({cell.sentences for cell in results.distinct if cell.split == split}):
            span = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
            facts.append(f"{split} sentences: {span}")
    engines = dict.fromkeys(" ".join(filter(None, [cell.engine, cell.dtype])) for cell in results.distinct)
    if any(engines):
        facts.append(f"engine: {', '.join(filter(None, engines))}")
    return " · ".join(facts)


def _signatures(results: Results) -> list[tuple[str, str]]:
    found = {
        (METRICS[key.removesuffix("_signature")], signature): None
        for one in results.scored
        for key, signature in one.scores.signatures.items()
    }
    return [*found, *([("COMET", str(results.comet.signature))] if "comet" in results.metrics else [])]


def as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, allow_unicode=True, sort_keys=False, default_flow_style=None, width=110)
