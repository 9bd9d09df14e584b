"""The run's board, winners and report, from the methods that have finished so far."""

from dataclasses import replace

import pyarrow as pa

from lrmt.auto.attempts import BLIND, Entry, Journal, directory_of, not_done
from lrmt.auto.combine import combine
from lrmt.auto.gather import Entrant, gather
from lrmt.auto.schedule import duration
from lrmt.auto.settings import CURVE, MBR, AutoConfig
from lrmt.report.finish import RunResult, finish_run
from lrmt.report.results import grouped
from lrmt.report.tables import add_table
from lrmt.runs.folder import CELLS, Run
from lrmt.storage import fingerprint
from lrmt.training.data import TrainingData
from lrmt.translators.evaluation import evaluate, spec_key
from lrmt.translators.kinds.copy import CopySpec

BLIND_NOTE = (
    f"The dev scores of phrase are those of {BLIND}, the same system trained and tuned without the dev "
    "pairs. Its test scores are of the stored model."
)
TUNED_NOTE = (
    f"Without {BLIND}, the dev scores of phrase are from the pairs that it was tuned on, and flatter it."
)


def publish(run: Run, config: AutoConfig, data: TrainingData, journal: Journal) -> RunResult | None:
    """Nothing is written until some method has a translator."""
    sets = {
        (one.name, split): one.evaluation_set(split)
        for one in (data, data.reversed())
        for split in ("dev", "test")
    }
    shared = {key: fingerprint(one.sources, one.references) for key, one in sets.items()}
    if not (entrants := gather(run, journal, shared)):
        return None
    served = {entrant.dev.direction for entrant in entrants}  # copying must not win for want of a rival
    baseline = [evaluate(run, "copy", CopySpec(), one) for (way, _), one in sets.items() if way in served]
    if not run.folder.exists(CELLS):  # scoring looks there for the cells on the same sentences
        run.set_cells(baseline, {spec_key(CopySpec()): CopySpec().model_dump(mode="json")})
    if MBR in config.methods:
        kept, findings = combine(run, entrants)
        reason = "; ".join(findings) or "it needs two systems that were not tuned on dev"
        journal.entries.pop(MBR, None)  # it is listed last
        journal.write(MBR, method=MBR, outcome="finished" if findings else "skipped", reason=reason)
        entrants += kept
    specs = {
        spec_key(spec): spec.model_dump(mode="json") for spec in (CopySpec(), *(e.spec for e in entrants))
    }
    run.set_cells([*baseline, *(cell for entrant in entrants for cell in (entrant.dev, entrant.test))], specs)
    run.record(notes=[*data.notes, *_notes(entrants)])
    # Methods that one obstacle kept from starting share a row.
    alike = grouped(journal.entries.items(), lambda one: one[0] if one[1].estimate else one[1].reason)
    rows = [_row(", ".join(dict(same)), same[0][1]) for same in alike.values()]
    rows.sort(key=lambda row: row["Outcome"] != "finished")
    add_table(run, "methods", "What was tried", pa.Table.from_pylist(rows))
    result = finish_run(run)
    return replace(result, warnings=[*result.warnings, *not_done(journal.entries)])


def _notes(entrants: list[Entrant]) -> list[str]:
    phrase = [entrant for entrant in entrants if entrant.dev.rank == 0]
    notes = [TUNED_NOTE if entrant.is_tuned_on_dev else BLIND_NOTE for entrant in phrase]
    return [*dict.fromkeys(notes), "Each method's folder is a run of its own, to translate with or to serve."]


def _row(name: str, entry: Entry) -> dict[str, str]:
    has_folder = entry.outcome == "finished" and entry.method not in (MBR, CURVE)
    return {
        "Method": name,
        "Outcome": entry.outcome,
        "Estimate": duration(entry.estimate) if entry.estimate else "",
        "Took": duration(entry.seconds) if entry.seconds else "",
        "Folder or reason": directory_of(name) if has_folder else entry.reason,
    }
