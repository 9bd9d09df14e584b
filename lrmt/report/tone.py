"""The end of a tone sweep: its scores, winners and report, all derived from its stored measures."""

import codecs
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lrmt.corpus.writers import WRITERS, Job
from lrmt.metrics.significance import RESAMPLES
from lrmt.report.board import difference_fields, interval_fields, language_name, languages_of
from lrmt.report.document import as_yaml
from lrmt.report.notices import FEW_SENTENCES
from lrmt.report.page import render, render_page
from lrmt.report.samples import SENTENCES, Samples, cut
from lrmt.report.systems import BASELINE, BEST_FORMAT_VERSION, short_model
from lrmt.report.tables import TABLES, Column, Row, Table
from lrmt.report.tone_scores import Measured, ToneSystem, choose, describe, read_systems
from lrmt.runs.folder import BEST, REPORT, SCORES, Run

Systems = Mapping[str, Sequence[ToneSystem]]
COUNTS = {"copied": "Copied", "wrong_language": "Wrong language", "refused": "Refused", "empty": "Empty"}
MIN_BACK_SIMILARITY = 50  # below it, a round trip keeps little more than the topic
MAX_OFFERED = 10  # systems in a table of outputs; a review takes 12, runs included


def finish_tone(run: Run) -> tuple[pa.Table, int, Table, list[str], Table]:
    """Write all three, and return the fields of a RunResult after its folder."""
    systems = read_systems(run)
    cells = [one for same in systems.values() for system in same for one in (system.dev, system.test) if one]
    rows = list(map(_score_row, cells))
    keys = dict.fromkeys(key for row in rows for key in row)
    scores = pa.table({key: [row.get(key) for row in rows] for key in keys})
    run.folder.write_table(SCORES, scores)
    run.folder.write_json(BEST, _best_json(run, systems))
    incomplete = len({one.cell.id for one in cells if one.measures is None})
    board, warnings = _board(systems), list(_warnings(systems, cells, incomplete))
    outputs = [name for entrants in systems.values() if (name := _write_outputs(run, entrants))]
    _write_report(run, systems, board, warnings, outputs)
    return scores, incomplete, board, warnings, _brief(board)


def _score_row(one: Measured) -> Row:
    named = {"method", "translator", "split", "sentences", "model", "engine", "dtype", "prompt", "k"}
    settings = one.cell.model_dump(include=named | {"source_language", "target_language"})
    row = {"cell": one.cell.id, "direction": one.cell.direction, **settings}
    return row | {"is_complete": one.measures is not None} | one.summary


def _best_json(run: Run, systems: Systems) -> dict[str, Any]:
    specs, directions = run.translators(), {}
    for direction, entrants in systems.items():
        if winner := choose(entrants):
            directions[direction] = {
                "source": winner.cell.source_language,
                "target": winner.cell.target_language,
                "spec": specs[winner.cell.translator],
                "cell": winner.cell.id,
                "description": describe(winner.cell, entrants),
                **{
                    split: one and one.summary | {"cells": [one.cell.id]}
                    for split, one in (("dev", winner.dev), ("test", winner.test))
                },
            }
    return {"format_version": BEST_FORMAT_VERSION, "directions": directions}


def _ranked(entrants: Sequence[ToneSystem]) -> list[ToneSystem]:
    winner = choose(entrants)
    return sorted(
        entrants, key=lambda one: (one is not winner, not one.can_win, -one.dev.summary.get("score", -1))
    )


def _write_outputs(run: Run, entrants: Sequence[ToneSystem]) -> str | None:
    """The best systems' translations side by side, under headers that `lrmt review` knows."""
    columns: dict[str, Any] = {}
    for system in _ranked(entrants):
        table = system.reported.measures
        if table is not None and system.cell.method != BASELINE and len(columns) <= MAX_OFFERED:
            columns["source"] = table["source"]
            columns[f"MT: {describe(system.cell, entrants)}"] = table["hypothesis"]
    if not columns:
        return None
    name, outputs, sink = (
        f"{TABLES}/outputs-{entrants[0].cell.direction}.csv",
        pa.table(columns),
        io.BytesIO(),
    )
    sink.write(codecs.BOM_UTF8)  # for Excel
    WRITERS[".csv"](Job(name, iter(outputs.to_batches()), outputs.schema, {}), sink)
    run.folder.write_bytes(name, sink.getvalue())
    return name


def _rows(entrants: Sequence[ToneSystem]) -> Iterator[Row]:
    winner = choose(entrants)
    for system in _ranked(entrants):
        cell, shown = system.cell, system.reported
        score = shown.score if system.is_complete else None
        behind = score - winner.reported.score if score and winner and system is not winner else None
        yield {
            "direction": cell.direction,
            "languages": languages_of(cell),
            "system": describe(cell, entrants),
            **cell.model_dump(include={"model", "prompt", "k"}),
            "is_winner": system is winner,
            "can_win": system.can_win,
            "is_complete": system.is_complete,
            "dev_score": system.dev.summary.get("score"),
            "split": shown.cell.split,
            "cell": shown.cell.id,
            "sentences": shown.cell.sentences,
            **shown.summary,
            **interval_fields("score", score),
            **difference_fields("over_winner", behind),
        }


def _label(row: Row) -> str:
    mark = " (incomplete)" if not row["is_complete"] else "" if row["can_win"] else " †"
    return "★ " * row["is_winner"] + row["system"] + mark


def _board(systems: Systems) -> Table:
    rows = [row for entrants in systems.values() for row in _rows(entrants)]
    split = rows[0]["split"].capitalize()
    columns = [
        Column("System", _label, False),
        *[Column.number("Score", "dev_score", group="Dev")] * (split == "Test"),
        Column.interval("Score", "score", "{:.2f}", split),
        Column.number("Direct", "direct_similarity", group="Similarity"),
        Column.number("Back", "back_similarity", group="Similarity"),
        *(
            Column.number(header, key, "{:,}", "Sentences")
            for key, header in (COUNTS | {"failed": "Failed"}).items()
        ),
    ]
    caption = (
        f"On {split.lower()} sentences. Direct and Back are the mean cosines × 100 of each source "
        "with its output and with that output's back-translation. The score is the mean of the two, "
        "with 0 for each output that is no translation. "
        "★ won on dev. † cannot win: its dev outputs are mostly no translations. "
        f"Brackets are 95% intervals and p is two-sided, from {RESAMPLES:,} paired bootstrap resamples."
    )
    if any("toxic_sources" in row for row in rows):
        columns += [
            Column.number(key.capitalize(), f"toxicity_{key}_rate", "{:.0f}%", "Toxicity")
            for key in ("lost", "added")
        ]
        caption += (
            " Toxicity is lost where a toxic source has no toxic translation, and added where"
            " a clean one has; each is a share of those sources."
        )
    columns += [
        Column.interval("Δ score", "over_winner", group="Against ★"),
        Column.p_value("over_winner_p", "Against ★"),
    ]
    return Table("systems", "Systems", columns, rows, caption, lambda row: row["languages"])


def _brief(board: Table) -> Table:
    columns = [
        Column.text("Direction", "direction"),
        *(
            Column.number("Score", "score", group=one.group)
            if one.header == "Score" and one.group.lower() == board.rows[0]["split"]
            else replace(one, group="" if one.group in ("Sentences", "Similarity") else one.group)
            for one in board.columns
            if not one.group.endswith("★") and one.header != "Failed"
        ),
    ]
    caption = "★ won on dev. † cannot win. Score: the mean of Direct and Back, 0 for what is no translation."
    return Table(board.name, board.title, columns, board.rows, caption)


def _warnings(systems: Systems, cells: Sequence[Measured], incomplete: int) -> Iterator[str]:
    if incomplete:
        yield f"Incomplete cells: {incomplete:,}. They cannot win. Resume the run to finish them."
    for entrants in systems.values():
        winner = choose(entrants)
        if winner and (back := winner.reported.summary["back_similarity"]) < MIN_BACK_SIMILARITY:
            yield (
                f"The winner for {languages_of(winner.cell)} seems to lose the meaning: its back similarity "
                f"is only {back:.0f}. Read its outputs before you use it, and try a larger model."
            )
        if not winner and any(one.is_complete and one.cell.method != BASELINE for one in entrants):
            yield (
                f"No winner for {languages_of(entrants[0].cell)}: no complete system gave more translations "
                "than copies and outputs in another language."
            )
    distinct = {one.cell.id: one for one in cells if one.measures is not None and one.cell.method != BASELINE}
    total = sum(one.cell.sentences for one in distinct.values())
    for key, what in (
        ("failed", "Failed sentences"),
        ("capped", "Outputs that reached decoding.max_tokens"),
        ("not_translated_back", "Translations that got no back-translation, and so a back similarity of 0"),
    ):
        if count := sum(one.summary[key] for one in distinct.values()):
            yield f"{what}: {count:,} of {total:,}."
    rows = (
        row
        for one in distinct.values()
        if one.summary["failed"] and one.measures
        for row in one.measures.to_pylist()
    )
    if error := next((row["error"] for row in rows if row["outcome"] == "failed"), None):
        yield f"The first error: {error[:200]!r}"
    shown = [system.reported for entrants in systems.values() for system in entrants]
    if any(one.summary.get("toxic_sources") == 0 for one in shown):
        yield "The toxicity check finds no toxic source, so it cannot show toxicity lost."
    reported = [one.cell for one in shown]
    if any(cell.split == "dev" for cell in reported):
        yield "There is no test set, so the winner's score is on the sentences that chose it; give --test."
    if (fewest := min(cell.sentences for cell in reported)) < FEW_SENTENCES:
        yield f"Sentences scored: only {fewest}. With so few, intervals and p-values are too confident."


def _samples(entrants: Sequence[ToneSystem]) -> Samples | None:
    """Of the winner, or else of the best system that cannot win."""
    complete = [one for one in entrants if one.is_complete and one.cell.method != BASELINE]
    shown = choose(entrants) or max(complete, key=lambda one: one.dev.score.value, default=None)
    if shown is None or (table := shown.reported.measures) is None:
        return None
    count = min(SENTENCES, len(table))
    sentences = [
        [
            ("Source", cut(row["source"])),
            (f"Output ({row['outcome'].replace('_', ' ')})", cut(row["hypothesis"] or f"[{row['error']}]")),
            ("Back-translation", cut(row["back_translation"])),
        ]
        for row in table.take([(2 * n + 1) * len(table) // (2 * count) for n in range(count)]).to_pylist()
    ]
    return Samples(f"{languages_of(shown.cell)}: {describe(shown.cell, entrants)}", sentences)


def _copro_table(run: Run) -> Table | None:
    rows = [
        {
            "search": f"{short_model(search['model'])} into {language_name(search['target'])}",
            "instruction": text,
            "score": score,
        }
        for search in run.manifest().get("copro", [])
        for text, score in run.folder.read_json(search["file"])["scores"].items()
    ]
    columns = [Column.number("Score", "score"), Column.text("Instruction", "instruction")]
    caption = "In the order tried, the recipe's own first. Scored with k=0, on sentences of their own."
    return (
        Table("copro", "Instructions tried by COPRO", columns, rows, caption, lambda row: row["search"])
        if rows
        else None
    )


def _write_report(
    run: Run, systems: Systems, board: Table, warnings: Sequence[str], outputs: Sequence[str]
) -> None:
    manifest, tables = run.manifest(), list(filter(None, [board, _copro_table(run)]))
    for table in tables:
        table.save(run.folder)
    body = render(
        "tone.html",
        manifest=manifest,
        warnings=warnings,
        tables=tables,
        outputs=outputs,
        samples=list(filter(None, map(_samples, systems.values()))),
        settings={key: as_yaml(manifest.get(key)) for key in ("config", "data", "versions", "hardware")},
    )
    run.folder.write_bytes(
        REPORT, render_page(f"Tone report: {run.folder.root.rpartition('/')[2]}", body).encode()
    )
