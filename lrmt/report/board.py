"""The leaderboard: the leading systems of each direction, beside the copy baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from lrmt.languages import resolve_language
from lrmt.metrics.comet_languages import outside_encoder
from lrmt.metrics.significance import RESAMPLES, Estimate
from lrmt.report.facts import Facts, facts_of, size_label
from lrmt.report.results import METRICS, Results, grouped
from lrmt.report.systems import BASELINE, System, choose
from lrmt.report.tables import Column, Row, Table, number
from lrmt.runs.records import Cell

MAX_TERMINAL_ROWS = 16
OUTSIDE_MARK = "¶"
OUTSIDE_NOTE = f"{OUTSIDE_MARK} A language is outside those of COMET's encoder, so the score is unreliable."


@dataclass(frozen=True)
class Entry:
    system: System
    run: str | None = None
    """Named only where a board has several."""
    facts: Facts = Facts()  # noqa: RUF009


def entries_of(results: Results, systems: Iterable[Sequence[System]], run: str | None = None) -> list[Entry]:
    """The leading systems of each direction."""
    leading = [system for entrants in systems for system in shortlist(entrants)]
    return [Entry(one, run, facts) for one, facts in zip(leading, facts_of(results, leading), strict=True)]


def shortlist(systems: Sequence[System]) -> list[System]:
    """Of a sweep's many systems the dev choice for each model and corpus; of any other method, all."""
    families = grouped(systems, _family).values()
    chosen = [choose(family) or _longest_prompt(family) for family in families]
    return list(dict.fromkeys(filter(None, [choose(systems), *chosen])))


def board(entries: Sequence[Entry], winners: Sequence[System], metrics: Sequence[str]) -> Table:
    """Each system is tested against the baseline and against the first of its direction's `winners`."""
    rows, against = [], "Against ★"
    for direction, same in grouped(entries, lambda entry: entry.system.cell.direction).items():
        baseline = next((entry.system for entry in same if entry.system.is_baseline), None)
        leaders = [winner for winner in winners if winner.cell.direction == direction]
        rows += [
            _row(entry, baseline, leaders) for entry in sorted(same, key=lambda one: _rank(one, leaders))
        ]
        if len(leaders) > 1:
            against = "Against the first ★"
    for namesakes in grouped(rows, lambda row: (row.get("run"), row["direction"], row["system"])).values():
        for row in namesakes if len(namesakes) > 1 else ():
            row["system"] += f" {row['translator'][:6]}"
    columns = [
        *([Column.text("Run", "run")] if any(entry.run for entry in entries) else []),
        Column("System", _marked_label, False),
        Column.number("chrF++", "dev_chrf++", group="Dev"),
        Column.interval("chrF++", "chrf++", "{:.2f}", "Test"),
        Column.number("BLEU", "bleu", group="Test"),
        *([comet_column("COMET", "comet", "Test")] if "comet" in metrics else []),
        Column.number("Copies", "copy_rate", "{:.0f}%", "Test"),
        replace(Column.interval("Δ chrF++", "over_copy", group="Against copying"), is_in_latex=False),
        Column.p_value("over_copy_p", "Against copying"),
        replace(Column.interval("Δ chrF++", "over_winner", group=against), is_in_latex=False),
        Column.p_value("over_winner_p", against),
    ]
    caption = (
        f"{_star_note(rows)} Test scores are means over a system's repeats. Brackets are 95% intervals "
        f"and p is two-sided, from {RESAMPLES:,} paired bootstrap resamples of test sentences and repeats."
    )
    if any(row["comet_outside_encoder"] for row in rows):
        caption += f" {OUTSIDE_NOTE}"
    table = Table("systems", "Systems", columns, rows, caption, lambda row: row["languages"])
    return replace(table, annex=_costs_table(table))


def _costs_table(table: Table) -> Table | None:
    columns = [
        *(column for column in table.columns if column.header in ("Run", "System")),
        Column("Sentences/s", lambda row: _speed_label(row["sentences_a_second"])),
        Column("Size", lambda row: size_label(row["bytes"])),
        Column.text("Licence", "licence"),
    ]
    rows = [row for row in table.rows if row["method"] != BASELINE]
    caption = (
        "Speed is of one loaded translator on the test set, on its run's hardware. Size includes a hub "
        "model's weights. The licence is that of the pretrained model that translates, if any."
    )
    return replace(table, columns=columns, rows=rows, caption=caption) if rows else None


def outputs_table(table: Table) -> Table:
    """What the scores of a board's systems are made of."""
    columns = [
        *(column for column in table.columns if column.header in ("Run", "System")),
        *(Column.number(key.capitalize(), key, "{:,}") for key in ("repeats", "sentences")),
        *(Column.number(key.capitalize(), key, "{:,}") for key in ("failed", "empty", "copied", "capped")),
        Column("Output tokens", lambda row: number(row.get("mean_output_tokens") or None, "{:.1f}")),
        Column.number("Length ratio", "length_ratio"),
        Column.text("Test cell", "cell"),
    ]
    caption = (
        "Counts are over all the repeats on the test set, and every sentence stays in the scores. Capped "
        "outputs reached the length limit. The length ratio is characters written over characters expected."
    )
    return Table("systems", "Outputs", columns, table.rows, caption, table.sections)


def terminal_table(table: Table) -> Table:
    """A long board keeps only its winners and baselines."""
    return brief(table, table.rows if len(table.rows) <= MAX_TERMINAL_ROWS else leading_rows(table))


def leading_rows(table: Table) -> list[Row]:
    return [row for row in table.rows if row["is_winner"] or row["method"] == BASELINE]


def brief(table: Table, rows: Sequence[Row]) -> Table:
    """Some rows of a board, in few columns."""
    columns = [
        Column.text("Direction", "direction"),
        *(column for column in table.columns if column.header in ("Run", "System")),
        Column.number("Dev chrF++", "dev_chrf++"),
        Column.number("Test chrF++", "chrf++"),
        Column.number("BLEU", "bleu"),
        *(
            [comet_column("COMET", "comet")]
            if any(column.header == "COMET" for column in table.columns)
            else []
        ),
        Column.number("Copies", "copy_rate", "{:.0f}%"),
    ]
    notes = [_star_note(rows), *[OUTSIDE_NOTE] * any(row["comet_outside_encoder"] for row in rows)]
    return Table(table.name, table.title, columns, rows, " ".join(notes))


def comet_column(header: str, key: str, group: str = "") -> Column:
    def show(row: Row) -> str:
        return number(row.get(key)) + (OUTSIDE_MARK if row["comet_outside_encoder"] else "")

    return Column(header, show, True, group)


def is_outside_encoder(cell: Cell) -> bool:
    return bool(outside_encoder(cell.source_language, cell.target_language))


def languages_of(cell: Cell) -> str:
    return f"{language_name(cell.source_language)} → {language_name(cell.target_language)}"


@cache
def language_name(code: str) -> str:
    return resolve_language(code).name


def interval_fields(key: str, estimate: Estimate | None) -> Row:
    low, high = estimate.interval if estimate else (None, None)
    return {key: estimate.value if estimate else None, f"{key}_low": low, f"{key}_high": high}


def difference_fields(key: str, difference: Estimate | None) -> Row:
    return interval_fields(key, difference) | {f"{key}_p": difference.p_value if difference else None}


def _family(system: System) -> tuple[str | None, ...]:
    cell = system.cell
    if cell.budget is None:
        return (cell.translator,)
    return cell.method, cell.model, cell.hints, *((cell.corpus, cell.language) if cell.budget else ())


def _longest_prompt(family: Sequence[System]) -> System:
    """Stands for a family in which dev data chose nothing."""
    return max(family, key=lambda system: (system.is_complete, system.cell.budget or 0))


def _rank(entry: Entry, leaders: Sequence[System]) -> tuple[int, bool, float]:
    system = entry.system
    place = leaders.index(system) if system in leaders else len(leaders)
    return place, system.is_baseline, -(system.dev.value("chrf++") or 0)


def _star_note(rows: Sequence[Row]) -> str:
    if any(row.get("rank") is not None for row in rows):
        return "★ won on dev chrF++, where a dearer system must lead by more than noise."
    return "★ won on dev chrF++."


def _speed_label(speed: float | None) -> str:
    return number(speed, "{:,.0f}" if (speed or 0) >= 10 else "{:.2g}")


def _marked_label(row: Row) -> str:
    return "★ " * row["is_winner"] + row["system"] + ("" if row["is_complete"] else " (incomplete)")


def _row(entry: Entry, baseline: System | None, leaders: Sequence[System]) -> Row:
    system, test, winner = entry.system, entry.system.test, next(iter(leaders), None)

    def over(other: System | None) -> Estimate | None:
        if other is None or other is system or not (test and other.test):
            return None
        return test.estimate("chrf++") - other.test.estimate("chrf++")

    row = {
        **({"run": entry.run} if entry.run else {}),
        "direction": system.cell.direction,
        "languages": languages_of(system.cell),
        "method": system.cell.method,
        "system": system.label,
        "translator": system.cell.translator,
        "is_winner": system in leaders,
        "is_complete": system.is_complete,
        "dev_chrf++": system.dev.value("chrf++"),
    }
    for metric in METRICS:
        row |= interval_fields(metric, test.estimate(metric) if test.has(metric) else None)
    row["comet_outside_encoder"] = test.has("comet") and is_outside_encoder(system.cell)
    row |= difference_fields("over_copy", over(baseline)) | difference_fields("over_winner", over(winner))
    if test:
        row |= {"cell": test.members[0].cell.id, "repeats": len(test)}
        row |= {key: test.total(key) for key in ("sentences", "failed", "empty", "copied", "capped")}
        row |= {key: test.mean(key) for key in ("copy_rate", "mean_output_tokens", "length_ratio")}
    rank = {} if system.cell.rank is None else {"rank": system.cell.rank}
    return row | rank | entry.facts.as_row()
