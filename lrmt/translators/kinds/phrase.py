"""The phrase-based system of one direction, and what every statistical translator shares."""

import hashlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.runs.folder import CELLS, Run
from lrmt.runs.records import Translation, direction_name
from lrmt.storage import Folder
from lrmt.translators.spec import Spec, parse_spec

if TYPE_CHECKING:
    from lrmt.statistical.segments import Candidate, System

MAX_NBEST = 1000


class StatisticalSpec(Spec):
    source: str
    target: str
    file: str
    """Named by the hash of its content."""

    @classmethod
    def store(cls, folder: Folder, system: "System", source: Language, target: Language) -> Self:
        from lrmt.statistical.store import to_bytes

        data = to_bytes(system)
        folder.write_bytes(file := _file_name(data), data)
        return cls.model_validate({"source": source.code, "target": target.code, "file": file})

    def model_class(self) -> Any:
        raise NotImplementedError

    def files(self) -> list[str]:
        return [self.file]

    def load(self, folder: Folder) -> "StatisticalTranslator":
        from lrmt.statistical.store import from_bytes

        data = folder.read_bytes(self.file)
        if not self.file.endswith(_file_name(data)):
            raise InputError(f"{folder}/{self.file} is damaged: it is not the file that training wrote")
        system = from_bytes(data, self.model_class(), f"{folder}/{self.file}")
        return StatisticalTranslator(system, direction_name(self.source, self.target))


def _file_name(data: bytes) -> str:
    return f"model/{hashlib.sha256(data).hexdigest()[:20]}.safetensors"


class StatisticalTranslator:
    def __init__(self, system: "System", direction: str) -> None:
        self.system, self.direction = system, direction

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        if (asked := direction_name(source.code, target.code)) != self.direction:
            raise InputError(f"this model translates {self.direction}, not {asked}")
        return [Translation(best.text, best.text) for best, *_ in self.system.translate(texts)]


class PhraseSpec(StatisticalSpec):
    kind: Literal["phrase"] = "phrase"

    def model_class(self) -> Any:
        from lrmt.statistical.phrase import PhraseModel

        return PhraseModel


def translate_nbest(
    run: str | os.PathLike[str],
    texts: Sequence[str],
    source: Language | str,
    target: Language | str,
    count: int = 10,
) -> "list[list[Candidate]]":
    """Up to `count` distinct translations of each text by a run's statistical system, the best first."""
    if not 1 <= count <= MAX_NBEST:
        raise InputError(f"an n-best list has from 1 to {MAX_NBEST:,} translations, not {count:,}")
    opened, wanted = Run.open(run), (resolve_language(source).code, resolve_language(target).code)
    for spec in map(parse_spec, opened.translators().values() if opened.folder.exists(CELLS) else ()):
        if isinstance(spec, StatisticalSpec) and (spec.source, spec.target) == wanted:
            return spec.load(opened.folder).system.translate(texts, count)
    raise InputError(f"{opened.folder} has no phrase or ibm1 system for {direction_name(*wanted)}")


SPEC = PhraseSpec
