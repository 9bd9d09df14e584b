"""Hints after the cached prefix: retrieved examples, dictionary entries, another translator's draft."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic import Field

from lrmt.config import Config
from lrmt.errors import RunError
from lrmt.languages import Language
from lrmt.prompts.dictionary import Dictionary
from lrmt.prompts.templates import Query
from lrmt.storage import Folder
from lrmt.translators.retrieval import RetrievalSpec, Retriever
from lrmt.translators.spec import Translator, parse_spec


class HintSpec(Config):
    dictionary: str | None = None
    """A Parquet file with the columns `source` and `target`."""
    draft: dict[str, Any] | None = None
    """The spec of the translator that drafts."""
    draft_directory: str = "."
    """What the files of `draft` are relative to."""
    retrieval: RetrievalSpec | None = Field(None, exclude_if=lambda spec: spec is None)
    """Absent from the JSON of a spec that has none, whose key is a hash of that JSON."""

    def files(self) -> list[str]:
        drafts = (
            [f"{self.draft_directory}/{name}" for name in parse_spec(self.draft).files()]
            if self.draft
            else []
        )
        return [
            *filter(None, [self.dictionary]),
            *drafts,
            *(self.retrieval.files() if self.retrieval else []),
        ]


class Hinter:
    def __init__(self, spec: HintSpec, folder: Folder) -> None:
        self.spec, self.folder = spec, folder
        entries = folder.read_table(spec.dictionary).to_pydict() if spec.dictionary else {}
        self.dictionary = Dictionary(zip(entries.get("source", ()), entries.get("target", ()), strict=True))
        self.retriever = Retriever(spec.retrieval, folder) if spec.retrieval else None

    @cached_property
    def drafter(self) -> Translator:
        return parse_spec(self.spec.draft).load(self.folder.subfolder(self.spec.draft_directory))

    def queries(
        self, texts: Sequence[str], source: Language, target: Language, drafts: Sequence[str] | None = None
    ) -> list[Query]:
        """Give `drafts` where they are known already."""
        if drafts is None and self.spec.draft:
            translations = self.drafter.translate(texts, source, target)
            if failure := next((one for one in translations if one.is_retryable), None):
                raise RunError(f"the drafting translator failed: {failure.error}")
            drafts = [one.hypothesis for one in translations]
        examples = self.retriever.examples(texts) if self.retriever else [[]] * len(texts)
        return [
            Query(text, self.dictionary.look_up(text) if self.spec.dictionary else (), draft, tuple(found))
            for text, draft, found in zip(texts, drafts or [""] * len(texts), examples, strict=True)
        ]
