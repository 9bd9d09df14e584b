"""The sample that comes with lrmt."""

from collections import Counter
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from lrmt.corpus.columns import Request
from lrmt.corpus.files import File
from lrmt.corpus.named_set import Batches, NamedSet
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language


class Sample(NamedSet):
    name = "sample"
    summary = "300 short sentences in English, Indonesian and Javanese, 20 instructions, and some Singlish"
    licence = "Apache-2.0"
    credit = "model-written for lrmt; no speaker has checked them"
    splits = ("train", "dev", "test", "instructions", "tone", "comments")
    kinds = ("parallel", "monolingual", "instruction")

    def languages(self) -> list[Language]:
        others = {"instructions": ["jav"], "tone": ["Singlish", "Malay"], "comments": ["Singlish"]}
        codes = others.get(self.split, ["eng", "ind", "jav"])
        return [resolve_language(code) for code in codes]

    def fetch(self, languages: Sequence[Language]) -> list[Path]:
        for language in languages:
            self.find(language, map(str, self.languages()))
        name = "instructions.jsonl" if self.split == "instructions" else f"{self.split}.tsv"
        return [Path(str(resources.files("lrmt") / "sample" / name))]

    def files(self, languages: Sequence[Language]) -> list[File]:
        return [File(str(path)) for path in self.fetch(languages)]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        if (request.kind == "instruction") != (self.split == "instructions") and not request.columns:
            raise InputError(
                f"{self} is not {request.kind} data; only sample:instructions holds instructions"
            )
        return super().read(request, left_out)

    def is_cached(self, languages: Sequence[Language] = ()) -> bool:
        return True
