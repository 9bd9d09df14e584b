"""Named sets."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lrmt.corpus.columns import Request
from lrmt.corpus.files import File, Location
from lrmt.languages import Language, resolve_language


@dataclass(frozen=True)
class Name:
    split: str

    def parts(self, request: Request) -> Iterator[tuple[list[File], Request]]:
        name = "instructions.jsonl" if self.split == "instructions" else f"{self.split}.tsv"
        yield [File(str(Path(__file__).parent.parent / "sample" / name))], request

    def languages(self) -> list[Language]:
        return [resolve_language(code) for code in ("eng", "ind", "jav")]

    def is_cached(self) -> bool:
        return True


def parse_name(corpus: Location, directory: Location = ".") -> Name | None:
    name, _, split = os.fspath(corpus).partition(":")
    return Name(split or "train") if name == "sample" else None
