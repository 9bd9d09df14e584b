"""The Ray Data stage that reads the corpora and tokenises a ladder for each model and order."""

import os
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lrmt.corpus.read import stream
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.prompts.ladder import Ladder
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.ray_runtime import on_this_node
from lrmt.sweep.config import Corpus, Order, SweepConfig
from lrmt.sweep.examples import HeldOut, Selection, select
from lrmt.translators.seen import hashes_of

CHARACTERS_PER_TOKEN = 4  # a first guess, doubled until the top budget is filled


@dataclass(frozen=True)
class CorpusLadder:
    model: str
    corpus: str
    language: Language
    order: Order
    repeats: range
    ladder: Ladder
    num_removed: int
    """Rows passed over because they hold a dev or test sentence."""
    left_out: Counter[str]
    seen: set[bytes]
    """Hashes of the sentences in its pairs."""

    @property
    def key(self) -> tuple[str, str, str, str, int]:
        return self.model, self.corpus, self.language.code, self.order, self.repeats.start


@dataclass(frozen=True)
class Reading:
    """One corpus in one language, and the ladders to make of it."""

    config: SweepConfig
    corpus: Corpus
    language: Language
    path: str
    tokenizers: dict[str, tuple[ChatTokenizer, int]]
    """For each model, also the most tokens that a rung can hold."""
    held_out: Sequence[str]

    def batches(self, left_out: Counter[str] | None = None) -> Iterator[Any]:
        sides = self.config.sides(self.corpus, self.language)
        return stream(self.path, self.corpus.kind, sides, self.corpus.columns, left_out)

    def ladders(self, arrangements: Sequence[tuple[Order, range]]) -> Iterator[CorpusLadder]:
        held_out, seed = HeldOut(self.held_out), abs(self.config.decoding.seed)
        max_characters = CHARACTERS_PER_TOKEN * max(256, *(top for _, top in self.tokenizers.values()))
        while arrangements:
            selections = {
                (order, repeats): Selection(
                    max_characters, None if order == "first" else (seed, repeats.start)
                )
                for order, repeats in arrangements
            }
            left_out, too_short = Counter[str](), []
            select(self.batches(left_out), list(selections.values()))
            for arrangement, selection in selections.items():
                if made := self._tokenise(selection, arrangement, held_out, left_out):
                    yield from made
                else:
                    too_short.append(arrangement)
            arrangements, max_characters = too_short, 2 * max_characters

    def _tokenise(
        self,
        selection: Selection,
        arrangement: tuple[Order, range],
        held_out: HeldOut,
        left_out: Counter[str],
    ) -> list[CorpusLadder]:
        """A ladder for each model; none if more of the corpus must be read."""
        rows, sides = selection.rows(), self.config.sides(self.corpus, self.language)
        kept = [at for at, row in enumerate(rows) if not held_out.is_in(row)]
        examples = [self.config.templates.example(self.corpus.kind, rows[at], sides) for at in kept]
        made = []
        for model, (tokenizer, top) in self.tokenizers.items():
            ladder = Ladder.tokenise(tokenizer, examples)
            used = ladder.num_examples_within(top)
            if used == len(ladder) and not selection.is_whole_corpus:
                return []
            removed = (kept[used] if used < len(kept) else len(rows)) - used
            shown = kept[:used] if self.corpus.kind == "parallel" else []
            seen = hashes_of(text for at in shown for text in rows[at].values())
            ladder = ladder.first(used + 1)  # one example past the top shows that the corpus did not run out
            made.append(
                CorpusLadder(
                    model, self.corpus.label, self.language, *arrangement, ladder, removed, left_out, seen
                )
            )
        return made


def readings(
    config: SweepConfig, tokenizers: dict[str, tuple[ChatTokenizer, int]], held_out: Sequence[str]
) -> list[Reading]:
    return [
        Reading(config, corpus, language, config.path_of(corpus, language), tokenizers, held_out)
        for corpus, language in config.corpus_languages()
    ]


def stream_ladders(work: Sequence[Reading]) -> Iterator[CorpusLadder]:
    """Runs on the driver's node, which has the corpora, so that no GPU node starts just to tokenise."""
    import ray
    import ray.data

    def read(row: dict[str, Any]) -> Iterator[dict[str, bytes]]:
        reading = ray.get(stored[row["reading"]])
        try:
            for ladder in reading.ladders(reading.config.arrangements()):
                yield {"result": pickle.dumps(ladder)}
        except InputError as error:
            yield {"result": pickle.dumps(error)}

    stored = [ray.put(reading) for reading in work]
    rows = ray.data.from_items(
        [{"reading": index} for index in range(len(work))], override_num_blocks=len(work)
    )
    tasks = ray.data.TaskPoolStrategy(size=min(len(work), max(1, (os.cpu_count() or 1) // 2)))
    for row in rows.flat_map(read, compute=tasks, **on_this_node()).iter_rows():
        result = pickle.loads(row["result"])  # written by our own task, a moment ago
        if isinstance(result, InputError):
            raise result
        yield result
