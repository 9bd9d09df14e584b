"""From ladders and query sets to the cells of a run, and the identity of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import pyarrow as pa

from lrmt.corpus.pairs import describe_left_out
from lrmt.engines.openai_api import endpoint
from lrmt.errors import InputError
from lrmt.prompts.budgets import Filling, fill_budgets
from lrmt.prompts.ladder import Ladder
from lrmt.runs.records import Cell
from lrmt.storage import Folder, fingerprint
from lrmt.sweep.config import GridConfig
from lrmt.sweep.ladders import CorpusLadder
from lrmt.sweep.queries import QuerySet
from lrmt.sweep.subjects import Subject
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.prompted import PromptedSpec
from lrmt.translators.setup import Hardware, Setup, attention_of, choose_setup

JOIN_TOKENS = 2  # a query may tokenise a little longer after the examples than alone


def prefix_identity(ladder: Ladder, num_examples: int) -> tuple[str, str]:
    """Rungs that agree in this share their cells, whatever their corpus, order or budget."""
    return (
        sha256(ladder.prefix_ids(num_examples).tobytes()).hexdigest(),
        sha256(ladder.demonstrations(num_examples).encode()).hexdigest(),
    )


@dataclass(frozen=True)
class GridRung:
    ladder: CorpusLadder
    level: int
    filling: Filling
    num_tokens: int
    """The longest prompt and its output."""
    setup: Setup
    cells: list[tuple[Cell, int]]
    """Each with the index of its query set."""


@dataclass(frozen=True)
class _Questions:
    """A query set as one model's tokenizer sees it."""

    index: int
    fingerprint: str
    longest: int
    """Of those that fit the window at all; the others fail in every rung."""


@dataclass
class Grid:
    config: GridConfig
    subjects: dict[str, Subject]
    query_sets: Sequence[QuerySet]
    hardware: Hardware
    folder: Folder
    ladders: list[list[GridRung]] = field(default_factory=list)
    translators: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._questions = {name: self._measure(subject) for name, subject in self.subjects.items()}

    def _measure(self, subject: Subject) -> list[_Questions]:
        tokenizer = subject.tokenizer
        room = subject.window - self.config.decoding.max_tokens - len(tokenizer.encode([tokenizer.head])[0])
        measured = []
        for index, query_set in enumerate(self.query_sets):
            if query_set.model not in (None, subject.model.name):
                continue
            encoded = tokenizer.encode([question + tokenizer.foot for question in query_set.questions])
            fitting = [len(ids) + JOIN_TOKENS for ids in encoded if len(ids) <= room]
            if not fitting and not query_set.model:  # a model's own outputs may fail, and are counted
                k = query_set.labels.get("k")
                raise InputError(
                    f"no sentence fits the {subject.window:,}-token window of {subject.model.name} "
                    f"with decoding.max_tokens={self.config.decoding.max_tokens}"
                    + (f" and k={k}" if k else "")
                )
            identity = fingerprint(query_set.data.fingerprint, query_set.questions, len(fitting))
            if query_set.templates.reply != "plain":
                identity = fingerprint(identity, query_set.templates.reply)
            measured.append(_Questions(index, identity, max(fitting, default=room)))
        return measured

    def add(self, corpus: CorpusLadder) -> None:
        subject, ladder = self.subjects[corpus.model], corpus.ladder
        questions = [
            q for q in self._questions[corpus.model] if self.query_sets[q.index].language == corpus.language
        ]
        if not questions:
            return
        overhead = (
            int(ladder.token_ends[0]) + max(q.longest for q in questions) + self.config.decoding.max_tokens
        )
        fillings = fill_budgets(ladder, self.config.budgets, subject.window - overhead)
        examples = ladder.examples(fillings[-1].examples)
        file = f"model/demonstrations-{fingerprint(examples)}.parquet"
        if examples and not self.folder.exists(file):
            self.folder.write_table(file, pa.table({"example": examples}))
        rungs = []
        for level, filling in enumerate(fillings):
            num_tokens = min(filling.demonstration_tokens + overhead, subject.window)
            setup = choose_setup(subject.model, subject.card, num_tokens, self.hardware)
            rung = GridRung(corpus, level, filling, num_tokens, setup, [])
            self._add_cells(rung, subject, questions, file if filling.examples else None)
            rungs.append(rung)
        self.ladders.append(rungs)

    def _add_cells(
        self, rung: GridRung, subject: Subject, questions: list[_Questions], file: str | None
    ) -> None:
        config, corpus, model = self.config, rung.ladder, subject.model
        is_sampled = config.decoding.temperature != 0
        settings = {
            "model": model.name,
            "engine": rung.setup.engine,
            "dtype": rung.setup.dtype,
            "attention": attention_of(model, subject.card, rung.num_tokens),
            "corpus": corpus.corpus,
            "language": corpus.language.code,
            "order": corpus.order,
            **vars(rung.filling),
        }
        identity = fingerprint(
            [endpoint(), model.name, model.reasoning_effort, config.templates.system]
            if model.is_remote
            else model.revision,
            [settings[key] for key in ("engine", "dtype", "attention")],
            subject.tokenizer.fingerprint,
            *prefix_identity(corpus.ladder, rung.filling.examples),
            config.decoding.model_dump(exclude=None if is_sampled else {"seed"}),
        )
        for question in questions:
            query_set = self.query_sets[question.index]
            spec = PromptedSpec(
                model=model,
                templates=query_set.templates,
                decoding=config.decoding,
                repeat=corpus.repeats.start if is_sampled else 0,
                demonstrations=file,
                examples=rung.filling.examples,
                hints=query_set.hint_spec,
            )
            self.translators[spec_key(spec)] = spec.model_dump(mode="json")
            first = query_set.data.cell("", query_set.method, spec, **query_set.labels, **settings)
            for repeat, draws in config.draws(first.split, corpus.repeats).items():
                cell_id = fingerprint(identity, question.fingerprint, draws)
                rung.cells.append(
                    (first.model_copy(update={"id": cell_id, "repeat": repeat}), question.index)
                )

    def notes(self) -> list[str]:
        """What a reader of the curves must know about each corpus."""
        notes = []
        for rungs in self.ladders:
            corpus, top = rungs[0].ladder, rungs[-1].filling
            if corpus.repeats.start or corpus.order != self.config.orders[0]:
                continue
            name = f"Corpus '{corpus.corpus}' ({corpus.language.name})"
            held = f"{top.demonstration_tokens:,} tokens of examples"
            if corpus.num_removed:
                notes.append(
                    f"{name}: {corpus.num_removed:,} examples hold a dev or test sentence and were removed."
                )
            if left_out := describe_left_out(corpus.left_out):
                notes.append(f"{name}: {left_out}.")
            if len(corpus.ladder) == top.examples and top.demonstration_tokens < max(self.config.budgets):
                notes.append(
                    f"{name} is too small for a budget of {max(self.config.budgets):,}: it has {held}."
                )
            elif top.budget < max(self.config.budgets):
                notes.append(f"{name}: the window of {corpus.model} holds {held}.")
            if empty := [
                rung.filling.budget for rung in rungs if rung.filling.budget and not rung.filling.examples
            ]:
                notes.append(f"{name}: no whole example fits a budget of {empty[-1]:,} or less.")
        return list(dict.fromkeys(notes))
