"""Synthetic pairs: monolingual text, translated into reference languages by any translator."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lrmt.corpus.files import File, Location
from lrmt.corpus.read import Columns
from lrmt.corpus.write import write_corpus
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.runs.lock import sole_writer
from lrmt.storage import Folder, fingerprint
from lrmt.translators.stage import BATCH_SIZE, translate_rows
from lrmt.workbench.sides import Sides, check_table_out
from lrmt.workbench.systems import System, TranslatorSource, systems_for

FORMAT_VERSION = 1
STATE = "synthesis.json"
TOKEN_COUNTS = ("prompt_tokens", "cached_tokens", "output_tokens")
Record = dict[str, Any]  # a text and the fields of its `Translation`


@dataclass(frozen=True)
class LanguageTotals:
    language: str
    translated: int
    """Distinct texts that now have a whole translation."""
    reused: int
    """Texts that an earlier run had finished."""
    cut_short: int
    failed: int
    retryable: int
    """Those of `failed` that another run will try again."""
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    """All three include earlier runs."""


@dataclass(frozen=True)
class SynthesisResult:
    rows: int
    languages: list[LanguageTotals]
    first_error: str | None


def synthesize_corpus(
    corpus: Location,
    out: Location,
    language: str | Language,
    into: str | Language | Sequence[str | Language],
    translator: TranslatorSource,
    *,
    columns: Columns = None,
    replicas: int | None = None,
    gpus_per_replica: int | None = None,
    batch_size: int = BATCH_SIZE,
    overwrite: bool = False,
) -> SynthesisResult:
    """Writes a table with a column for `language`, one for each of `into`, and `provenance`.

    `translator` is a run folder, a spec file or what `zero_shot` gives. Each finished batch is kept in
    `OUT.progress/`, so the same call resumes. A translation that failed or was cut short leaves its
    cell empty.
    """
    source, targets = resolve_language(language), list(dict.fromkeys(Sides.of(into).languages))
    if not targets or source in targets:
        raise InputError(f"--into takes one or more languages other than {source.name}")
    progress = _Progress(out)
    check_table_out(out, overwrite or progress.wrote_output())
    systems = systems_for(translator, source, targets)
    texts = Sides((source,)).read(corpus, columns)["text"].to_pylist()
    distinct = list(dict.fromkeys(texts))
    with sole_writer(progress.folder):
        progress.start()
        keys = {t.code: fingerprint(system.identity, source.code, t.code) for t, system in systems.items()}
        records = {code: progress.records(key) for code, key in keys.items()}
        missing = {t: [text for text in distinct if text not in records[t.code]] for t in targets}
        with tqdm(desc="Translating", total=sum(map(len, missing.values())), delay=2, disable=None) as bar:
            for done in _translate(missing, systems, source, replicas, gpus_per_replica, batch_size):
                for code, key in keys.items():
                    rows = done.filter(pc.field("target") == code)
                    progress.commit(key, rows.filter(~pc.field("is_retryable")))
                    records[code].update((row["text"], row) for row in rows.to_pylist())
                bar.update(len(done))
        table = _table(texts, source, str(File(str(corpus))), systems, records)
        write_corpus(out, table, overwrite=overwrite or progress.wrote_output())
        progress.note_output()
    final = {target: [records[target.code][text] for text in distinct] for target in targets}
    totals = [_totals(target, final[target], len(distinct) - len(missing[target])) for target in targets]
    errors = (record["error"] for each in final.values() for record in each if record["error"])
    return SynthesisResult(len(texts), totals, next(errors, None))


class _Progress:
    """Finished translations, under a key of the system and the direction; and a hash of the output."""

    def __init__(self, out: Location) -> None:
        self._out = File(os.fspath(out))
        self.folder = Folder.at(f"{self._out.location}.progress")

    def start(self) -> None:
        if not self._state():
            self.folder.write_json(STATE, {"format_version": FORMAT_VERSION})

    def wrote_output(self) -> bool:
        """Whether the output is as an earlier run left it, so that all it holds is kept here too."""
        return self._out.exists() and self._state().get("output") == self._digest()

    def note_output(self) -> None:
        self.folder.write_json(STATE, {"format_version": FORMAT_VERSION, "output": self._digest()})

    def records(self, key: str) -> dict[str, Record]:
        tables = (self.folder.read_table(f"{key}/{name}") for name in self.folder.names(key))
        return {row["text"]: row for table in tables for row in table.to_pylist()}

    def commit(self, key: str, rows: pa.Table) -> None:
        if rows.num_rows:
            self.folder.write_table(f"{key}/{fingerprint(rows['text'].to_pylist())}.parquet", rows)

    def _state(self) -> dict[str, Any]:
        if not self.folder.exists(STATE):
            return {}
        state = self.folder.read_json(STATE)
        if not isinstance(state, dict) or state.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{self.folder} is not in format version {FORMAT_VERSION}; choose another --out")
        return state

    def _digest(self) -> str:
        with self._out.open() as content:
            return hashlib.sha256(content.read()).hexdigest()


def _translate(
    missing: Mapping[Language, list[str]],
    systems: Mapping[Language, System],
    source: Language,
    replicas: int | None,
    gpus_per_replica: int | None,
    batch_size: int,
) -> Iterator[pa.Table]:
    """A system that serves several languages loads once."""
    for system in {system.identity: system for system in systems.values()}.values():
        targets = [target for target, other in systems.items() if other.identity == system.identity]
        rows = pa.Table.from_pylist(
            [{"text": text, "target": t.code} for t in targets for text in missing[t]]
        )
        pool = system.replicas(replicas, len(rows))
        yield from translate_rows(
            rows, system.spec, system.folder, source, targets, pool, gpus_per_replica, batch_size
        )


def _is_whole(record: Record) -> bool:
    return record["finish_reason"] == "stop" and bool(record["hypothesis"].strip())


def _table(
    texts: list[str],
    source: Language,
    corpus: str,
    systems: Mapping[Language, System],
    records: Mapping[str, Mapping[str, Record]],
) -> pa.Table:
    """Columns are named by language, so the file reads as pairs in any direction."""
    cells = {source.code: texts}
    notes: list[Record] = [
        {"corpus": corpus, "row": n + 1, "original": source.code} for n in range(len(texts))
    ]
    for target, system in systems.items():
        translations = [records[target.code][text] for text in texts]
        cells[target.code] = [record["hypothesis"] if _is_whole(record) else "" for record in translations]
        for note, record in zip(notes, translations, strict=True):
            kept = ("finish_reason", *TOKEN_COUNTS, *(() if _is_whole(record) else ("raw_output", "error")))
            note.setdefault("translations", {})[target.code] = system.description | {
                k: record[k] for k in kept
            }
    return pa.table(cells | {"provenance": [json.dumps(note, ensure_ascii=False) for note in notes]})


def _totals(target: Language, records: list[Record], reused: int) -> LanguageTotals:
    whole = sum(map(_is_whole, records))
    cut_short = sum(record["finish_reason"] == "length" for record in records)
    sums = (sum(record[name] for record in records) for name in ("is_retryable", *TOKEN_COUNTS))
    return LanguageTotals(target.code, whole, reused, cut_short, len(records) - whole - cut_short, *sums)
