"""Running a translator over a dev or test set, as a cell of a run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from lrmt.languages import Language
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, make_rows
from lrmt.storage import fingerprint
from lrmt.translators.spec import Spec, Translator


@dataclass(frozen=True)
class EvaluationSet:
    source: Language
    target: Language
    split: Literal["dev", "test"]
    sources: Sequence[str]
    references: Sequence[str]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.source.code, self.target.code, list(self.sources), list(self.references))

    def cell(self, cell_id: str, method: str, spec: Spec, **settings: Any) -> Cell:
        return Cell(
            id=cell_id,
            method=method,
            translator=spec_key(spec),
            source_language=self.source.code,
            target_language=self.target.code,
            split=self.split,
            sentences=len(self.sources),
            **settings,
        )


def spec_key(spec: Spec) -> str:
    return fingerprint(spec.model_dump(mode="json"))


def evaluate(
    run: Run, method: str, spec: Spec, data: EvaluationSet, translator: Translator | None = None
) -> Cell:
    """Translate here what the run lacks of the cell. The spec must identify the content of its model."""
    cell = data.cell(fingerprint(spec_key(spec), data.fingerprint), method, spec)
    done = run.done(run.parts().get(cell.id, []))
    if missing := [index for index in range(cell.sentences) if index not in done]:
        sources, references = (
            [texts[index] for index in missing] for texts in (data.sources, data.references)
        )
        loaded, began = translator or spec.load(run.folder), time.monotonic()
        translations = loaded.translate(sources, data.source, data.target)
        run.commit(make_rows(cell.id, missing, sources, references, translations, time.monotonic() - began))
    return cell
