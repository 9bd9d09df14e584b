"""Each dev and test set under each kind of hint and of retrieval."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from lrmt.corpus.pairs import Pairs
from lrmt.corpus.read import read_pairs
from lrmt.corpus.splits import remove_overlap
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.prompts.templates import Query, Templates
from lrmt.storage import Folder, fingerprint
from lrmt.sweep.axes import Hint
from lrmt.sweep.config import SweepConfig, corpus_for
from lrmt.sweep.evaluation_sets import EvaluationSets
from lrmt.sweep.retrieval import Retrieved
from lrmt.translators.evaluation import EvaluationSet, spec_key
from lrmt.translators.hints import Hinter, HintSpec
from lrmt.translators.winner import load_translator


@dataclass(frozen=True)
class QuerySet:
    language: Language
    data: EvaluationSet
    templates: Templates
    hint_spec: HintSpec
    queries: list[Query]
    labels: dict[str, Any] = field(default_factory=dict)
    """What its cells say of it."""
    method: str = "many-shot"
    model: str | None = None
    """The only model that is asked. Default: all."""

    @cached_property
    def questions(self) -> list[str]:
        return [self.templates.question(query, self.data.source, self.data.target) for query in self.queries]

    def with_examples(self, retrieved: Retrieved) -> "QuerySet":
        if not (spec := retrieved.spec):
            return self
        pairs = zip(self.queries, retrieved.examples, strict=True)
        hints = " + ".join(filter(None, [self.labels.get("hints"), retrieved.label])) or None
        return replace(
            self,
            hint_spec=self.hint_spec.model_copy(update={"retrieval": spec}),
            queries=[replace(query, examples=tuple(examples[: spec.k])) for query, examples in pairs],
            labels=self.labels | {"hints": hints, "k": spec.k},
        )


def build_query_sets(
    config: SweepConfig,
    sets: EvaluationSets,
    folder: Folder,
    notes: list[str],
    retrieved: Callable[[EvaluationSet], list[Retrieved]] = lambda _: [Retrieved()],
) -> list[QuerySet]:
    """A hint is left out, with a note, in the directions that its dictionary or its run does not have."""
    query_sets: list[QuerySet] = []
    held_out = [Pairs(list(data.sources), list(data.references)) for data in sets]
    for hint in config.hints:
        hinters: dict[tuple[Language, Language], tuple[HintSpec, Hinter]] = {}
        errors = []
        for language in sets.by_language:
            for source, target in config.pairs(language):
                try:
                    spec = _store(hint, language, source, target, folder, held_out, notes)
                    hinters[source, target] = spec, Hinter(spec, folder)
                except InputError as error:
                    errors.append(f"No '{hint.label}' hints from {source.name} into {target.name}: {error}")
        if not hinters:
            raise InputError(errors[0])
        notes += errors
        for language, members in sets.by_language.items():
            for data in (data for data in members if (data.source, data.target) in hinters):
                spec, hinter = hinters[data.source, data.target]
                queries = _queries(spec, hinter, data, folder)
                label = hint.label if hint.dictionary or hint.draft else None
                hinted = QuerySet(language, data, config.templates, spec, queries, {"hints": label})
                query_sets += map(hinted.with_examples, retrieved(data))
    return sorted(query_sets, key=lambda query_set: query_set.data.split != "dev")


def _store(
    hint: Hint,
    language: Language,
    source: Language,
    target: Language,
    folder: Folder,
    held_out: list[Pairs],
    notes: list[str],
) -> HintSpec:
    """Copy what the hint needs into the run folder."""
    spec = HintSpec()
    if hint.dictionary:
        partner = target if source == language else source
        entries = read_pairs(corpus_for(hint.dictionary, language, partner), partner, language)
        entries, removed = remove_overlap(entries if source == partner else entries.reversed(), *held_out)
        if removed:
            notes.append(f"{removed:,} dictionary entries are dev or test sentences and were removed.")
        name = f"model/dictionary-{fingerprint(entries.sources, entries.targets)}.parquet"
        folder.write_table(name, pa.table({"source": entries.sources, "target": entries.targets}))
        spec = spec.model_copy(update={"dictionary": name})
    if hint.draft:
        drafter = load_translator(hint.draft_for(language))
        draft = drafter.spec(source, target)
        directory = f"model/draft-{spec_key(draft)}"
        for name in draft.files():
            folder.subfolder(directory).copy_tree(drafter.folder, name)
        spec = spec.model_copy(update={"draft": draft.model_dump(mode="json"), "draft_directory": directory})
    return spec


def _queries(spec: HintSpec, hinter: Hinter, data: EvaluationSet, folder: Folder) -> list[Query]:
    """Drafts are kept: written again they might differ, and every cell would count as new."""
    name = f"drafts/{fingerprint(spec.draft, data.fingerprint)}.json"
    drafts = folder.read_json(name) if spec.draft and folder.exists(name) else None
    queries = hinter.queries(data.sources, data.source, data.target, drafts)
    if spec.draft and drafts is None:
        folder.write_json(name, [query.draft for query in queries])
    return queries
