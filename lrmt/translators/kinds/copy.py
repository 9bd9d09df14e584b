"""The baseline that returns its source: between related languages it is hard to beat."""

from collections.abc import Sequence
from typing import Literal

from lrmt.languages import Language
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.translators.spec import Spec


class CopySpec(Spec):
    kind: Literal["copy"] = "copy"

    def load(self, folder: Folder) -> "CopySpec":
        return self

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        return [Translation(text, text) for text in texts]


SPEC = CopySpec
