"""The actor that holds an engine, runs tasks on it and commits their rows itself."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lrmt.engines.base import Completion, Request
from lrmt.prompts.ladder import Ladder, Rung
from lrmt.prompts.prompter import Decoding, Prompter, repeated
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.ray_runtime import require_mark
from lrmt.runs.folder import Run
from lrmt.runs.records import Translation, make_rows
from lrmt.sweep.queries import QuerySet
from lrmt.translators.setup import Setup

REPORT_SECONDS = 1.0
COMMIT_SECONDS = 60.0  # the most work that an interruption loses, however long a task takes
PAID_COMMIT_SECONDS = 10.0


@dataclass(frozen=True)
class Context:
    """What all the replicas of one model share."""

    run: Run
    mark: bytes
    decoding: Decoding
    tokenizer: ChatTokenizer
    query_sets: Sequence[QuerySet]


@dataclass(frozen=True)
class Piece:
    """Sentences of one cell."""

    cell_id: str
    query_set: int
    repeat: int
    indices: Sequence[int]

    def commit(
        self, run: Run, query_set: QuerySet, translations: Sequence[Translation], seconds: float | None = None
    ) -> list[str]:
        sources, references = (
            [texts[at] for at in self.indices]
            for texts in (query_set.data.sources, query_set.data.references)
        )
        return run.commit(make_rows(self.cell_id, self.indices, sources, references, translations, seconds))


@dataclass
class Progress:
    """What happened since the last report."""

    counts: Counter[str] = field(default_factory=Counter)
    """Sequences, and their prompt, cached and output tokens."""
    final: dict[str, list[int]] = field(default_factory=dict)
    """For each cell, the sentences that were committed for good."""
    files: dict[str, list[str]] = field(default_factory=dict)
    error: str | None = None
    """Why some were not."""


class EngineReplica:
    def load(
        self, context: Context, setup: Setup, window: int, max_batch: int, environment: Mapping[str, str]
    ) -> dict[str, object]:
        """`environment` may hold an API key: Ray logs a runtime environment, but not a call's arguments."""
        os.environ.update(environment)
        require_mark(context.run.folder, context.mark)
        self.context, self.is_remote = context, setup.model.is_remote
        folder, stop_ids = context.run.folder, context.tokenizer.stop_ids
        self.engine = setup.load(folder, stop_ids, window, max_batch, has_bundles=True)
        return self.engine.settings()

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        return self.engine.generate(requests)

    def run(self, ladder: Ladder, num_examples: int, pieces: Sequence[Piece]) -> Iterator[Progress]:
        context = self.context
        shared = (
            ladder.demonstrations(num_examples)
            if self.is_remote
            else Rung(context.tokenizer, ladder, num_examples)
        )
        prompters = [Prompter(asked.templates, context.decoding, shared) for asked in context.query_sets]
        places: dict[Request, tuple[int, int]] = {}
        groups: dict[int, list[Request]] = {}
        for query_set in dict.fromkeys(piece.query_set for piece in pieces):
            members = [(number, piece) for number, piece in enumerate(pieces) if piece.query_set == query_set]
            indices = sorted({index for _, piece in members for index in piece.indices})
            asked = context.query_sets[query_set]
            queries = [asked.queries[index] for index in indices]
            requests = prompters[query_set].requests(queries, asked.data.source, asked.data.target)
            first = dict(zip(indices, requests, strict=True))
            made = {
                repeated(first[index], piece.repeat): (number, index)
                for number, piece in members
                for index in piece.indices
            }
            places |= made
            groups[query_set] = list(made)
        ledger = _Ledger(context, pieces, PAID_COMMIT_SECONDS if self.is_remote else COMMIT_SECONDS)
        reported_at = time.monotonic()
        try:
            for request, completion in self.engine.stream(*groups.values()):
                number, index = places.pop(request)
                query_set = pieces[number].query_set
                asked = context.query_sets[query_set]
                translation = prompters[query_set].translation(
                    completion, asked.queries[index], asked.data.source, asked.data.target
                )
                ledger.add(number, index, translation)
                if ledger.progress.final or time.monotonic() > reported_at + REPORT_SECONDS:
                    yield ledger.progress
                    ledger.progress, reported_at = Progress(), time.monotonic()
        except Exception:  # an account that runs dry, say: what was paid for is kept
            ledger.commit(range(len(pieces)))
            raise


class _Ledger:
    """Commits the translations of a task: a piece when it is whole, and all that waits after a while."""

    def __init__(self, context: Context, pieces: Sequence[Piece], patience_seconds: float) -> None:
        self.context, self.pieces, self.patience_seconds = context, pieces, patience_seconds
        self.progress = Progress()
        self._waiting: list[dict[int, Translation]] = [{} for _ in pieces]
        self._num_done = Counter[int]()
        self._began = time.monotonic()
        self._due = self._began + patience_seconds

    def add(self, number: int, index: int, translation: Translation) -> None:
        self._waiting[number][index] = translation
        self._num_done[number] += 1
        self.progress.counts.update(
            sequences=1,
            prompt=translation.prompt_tokens,
            cached=translation.cached_tokens,
            output=translation.output_tokens,
        )
        if translation.is_retryable:
            self.progress.error = translation.error
        if self._num_done[number] == len(self.pieces[number].indices):
            self.commit([number])
        elif time.monotonic() > self._due:
            self.commit(range(len(self.pieces)))
            self._due = time.monotonic() + self.patience_seconds

    def commit(self, numbers: Iterable[int]) -> None:
        started = time.monotonic()
        for number in (number for number in numbers if self._waiting[number]):
            done, self._waiting[number] = self._waiting[number], {}
            part = replace(self.pieces[number], indices=sorted(done))
            seconds = (started - self._began) * len(done) / self._num_done.total()
            self.progress.files[part.cell_id] = part.commit(
                self.context.run,
                self.context.query_sets[part.query_set],
                [done[at] for at in part.indices],
                seconds,
            )
            self.progress.final[part.cell_id] = [at for at in part.indices if not done[at].is_retryable]
        self._due += time.monotonic() - started  # a slow store must not be written to ever more often
