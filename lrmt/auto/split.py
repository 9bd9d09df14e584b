"""The one split of the data that every method gets, as files in the run folder."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lrmt.storage import Folder
from lrmt.training.data import PARTS, TrainingData

COLUMNS = "source,target"


@dataclass(frozen=True)
class Split:
    out: str
    """The run folder, as another process opens it."""
    source: str
    target: str
    pairs: dict[str, int]
    characters: dict[str, int]
    """Both by part, the characters of the two sides together."""
    monolingual: dict[str, int]
    """Characters, for each language that has any."""

    @classmethod
    def of(cls, out: str, data: TrainingData) -> "Split":
        parts = {name: getattr(data, name) for name in PARTS}
        texts = zip((data.source.code, data.target.code), data.monolingual, strict=True)
        return cls(
            out,
            data.source.code,
            data.target.code,
            {name: len(pairs) for name, pairs in parts.items()},
            {name: sum(map(len, pairs.sources + pairs.targets)) for name, pairs in parts.items()},
            {code: sum(map(len, lines)) for code, lines in texts if lines},
        )

    def inside(self, name: str) -> str:
        """A URI keeps its options."""
        path, mark, options = self.out.partition("?") if "://" in self.out else (self.out, "", "")
        return f"{path.rstrip('/')}/{name}{mark}{options}"

    def file(self, part: str) -> str:
        return self.inside(file_name(part))

    def corpus(self, part: str) -> dict[str, str]:
        return {"path": self.file(part), "columns": COLUMNS}

    def training_settings(self, with_monolingual: bool) -> dict[str, Any]:
        """The data keys of a training recipe."""
        sides = {self.source: "monolingual-source", self.target: "monolingual-target"}
        texts = {code: {"path": self.file(sides[code]), "columns": "text"} for code in self.monolingual}
        return {
            "source": self.source,
            "target": self.target,
            **{part: self.corpus(part) for part in PARTS if self.pairs[part]},
            "monolingual": texts if with_monolingual else {},
        }


def file_name(part: str) -> str:
    return f"data/{part}.parquet"


def store_split(folder: Folder, data: TrainingData) -> None:
    pairs = {part: getattr(data, part) for part in PARTS}
    tables = {part: {"source": one.sources, "target": one.targets} for part, one in pairs.items() if one}
    for side, texts in zip(("source", "target"), data.monolingual, strict=True):
        tables |= {f"monolingual-{side}": {"text": texts}} if texts else {}
    for part, columns in tables.items():
        if not folder.exists(file_name(part)):
            folder.write_table(file_name(part), pa.table(columns))
