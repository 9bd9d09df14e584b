"""The actor that holds an engine, runs tasks on it and commits their rows itself."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lrmt.engines.base import Completion, Request
from lrmt.errors import InputError
from lrmt.prompts.ladder import Ladder, Rung
from lrmt.prompts.prompter import Decoding, Prompter, repeated
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.ray_runtime import require_mark
from lrmt.runs.folder import Run
from lrmt.runs.records import Translation, make_rows
from lrmt.sweep.queries import QuerySet
from lrmt.translators.setup import Setup

REPORT_SECONDS = 1.0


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
        self.engine = setup.load(context.run.folder, context.tokenizer.stop_ids, window, max_batch)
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
        results: list[dict[int, Translation]] = [{} for _ in pieces]
        progress, reported_at = Progress(), time.monotonic()
        began = reported_at
        for request, completion in self._stream(groups.values(), pieces, results):
            number, index = places.pop(request)
            piece, asked = pieces[number], context.query_sets[pieces[number].query_set]
            translation = prompters[piece.query_set].translation(
                completion, asked.queries[index], asked.data.source, asked.data.target
            )
            results[number][index] = translation
            progress.counts.update(
                sequences=1,
                prompt=completion.prompt_tokens,
                cached=completion.cached_tokens,
                output=completion.output_tokens,
            )
            progress.error = translation.error if translation.is_retryable else progress.error
            if len(results[number]) == len(piece.indices):
                seconds = (time.monotonic() - began) * len(piece.indices) / sum(map(len, results))
                progress.files[piece.cell_id] = piece.commit(
                    context.run, asked, [results[number][at] for at in piece.indices], seconds
                )
                progress.final[piece.cell_id] = [
                    at for at, one in results[number].items() if not one.is_retryable
                ]
            if progress.final or time.monotonic() > reported_at + REPORT_SECONDS:
                yield progress
                progress, reported_at = Progress(), time.monotonic()

    def _stream(
        self, groups: Iterable[list[Request]], pieces: Sequence[Piece], results: list[dict[int, Translation]]
    ) -> Iterator[tuple[Request, Completion]]:
        try:
            yield from self.engine.stream(*groups)
        except InputError:  # an account that runs dry, say: what was paid for is kept
            for piece, done in zip(pieces, results, strict=True):
                if 0 < len(done) < len(piece.indices):
                    part, asked = (
                        replace(piece, indices=sorted(done)),
                        self.context.query_sets[piece.query_set],
                    )
                    part.commit(self.context.run, asked, [done[at] for at in part.indices])
            raise
