"""What a system costs to use: its speed, its size and the licences of the models in it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.parquet as pq
from pyarrow import fs

from lrmt.errors import InputError
from lrmt.report.results import Results
from lrmt.report.systems import System
from lrmt.runs.folder import MANIFEST
from lrmt.runs.records import SENTENCE_SECONDS, Cell
from lrmt.storage import Folder
from lrmt.translators.kinds.mbr import MbrSpec
from lrmt.translators.licences import NLLB_LICENCE, known_licence
from lrmt.translators.spec import Spec, parse_spec

OWN, UNKNOWN, REMOTE = "your data's", "see the model", "the API's terms"


@dataclass(frozen=True)
class Facts:
    speed: float | None = None
    """Sentences a second."""
    size: int | None = None
    """Bytes, a hub model's weights included."""
    licences: tuple[str, ...] = ()

    def as_row(self) -> dict[str, Any]:
        borrowed = [licence for licence in dict.fromkeys(self.licences) if licence != OWN]
        licence = ", ".join(borrowed or self.licences[:1]) or None
        return {"sentences_a_second": self.speed, "bytes": self.size, "licence": licence}


def facts_of(results: Results, systems: list[System]) -> list[Facts]:
    specs, facts = results.run.translators(), []
    for system in systems:
        found = Facts()
        if not system.is_baseline:
            with suppress(InputError):  # a kind that this lrmt lacks still has its scores
                found = _of_spec(parse_spec(specs.get(system.cell.translator)), results.run.folder)
            if system.test and (seconds := sentence_seconds(results, system.test.members[0].cell)):
                found = replace(found, speed=1 / seconds)
        facts.append(found)
    return facts


def sentence_seconds(results: Results, cell: Cell) -> float | None:
    """The mean over the cell's rows that were timed."""
    folder, rows, seconds = results.run.folder, 0, 0.0
    for part in results.parts.get(cell.id, []):
        with suppress(ValueError, OSError):  # a damaged file is reported where its rows are read
            footer = pq.read_metadata(folder.path(part), filesystem=folder.filesystem)
            if timed := (footer.metadata or {}).get(SENTENCE_SECONDS):
                rows, seconds = rows + footer.num_rows, seconds + footer.num_rows * float(timed)
    return seconds / rows if rows else None


def size_label(size: int | None) -> str:
    if size is None:
        return "–"
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{0 if size >= 1e7 else 1}f} MB"


def _of_spec(spec: Spec, folder: Folder) -> Facts:
    if isinstance(spec, MbrSpec):
        members = [_of_spec(member, folder) for member in spec.members]
        sizes = [member.size for member in members if member.size is not None]
        licences = tuple(licence for member in members for licence in member.licences)
        return Facts(None, sum(sizes) if len(sizes) == len(members) else None, licences)
    spec, folder = spec.located(folder)
    size = sum(_bytes(folder, name) for name in set(spec.files()))
    manifest = folder.read_json(MANIFEST) if folder.exists(MANIFEST) else {}
    if spec.kind != "prompted":
        base = manifest.get("config", {}).get("model")
        base = base.get("model") if isinstance(base, dict) and spec.kind == "neural" else base  # in a study
        return Facts(None, size, (NLLB_LICENCE if isinstance(base, str) else OWN,))
    model = spec.model  # type: ignore[attr-defined]
    if model.is_remote:
        return Facts(licences=(REMOTE,))
    recorded = manifest.get("models", {}).get(model.name, {})
    weights = 0 if model.directory is not None else recorded.get("bytes")
    licence = recorded.get("licence") or known_licence(model.name) or UNKNOWN
    return Facts(None, None if weights is None else size + weights, (licence,))


def _bytes(folder: Folder, name: str) -> int:
    info = folder.filesystem.get_file_info(folder.path(name))
    if info.type != fs.FileType.Directory:
        return info.size or 0
    return sum(_bytes(folder, f"{name}/{entry}") for entry in folder.names(name))
