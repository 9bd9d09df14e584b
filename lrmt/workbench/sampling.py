"""A sample of a corpus under a token budget, and how much of the vocabulary it covers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrmt.corpus.files import Location
from lrmt.corpus.read import Columns, Languages
from lrmt.corpus.write import write_corpus
from lrmt.errors import InputError
from lrmt.workbench.selection import DiverseOrder, Vocabulary
from lrmt.workbench.sides import Sides

_MISSES_BEFORE_FULL = 100  # after so many sentences that do not fit, the rest of the budget stays unused


@dataclass(frozen=True)
class Coverage:
    method: str
    sentences: int
    tokens: int
    vocabulary: int
    vocabulary_share: float
    """Of the corpus's distinct words, in percent."""
    text_share: float
    """Of the corpus's running words, in percent."""


@dataclass(frozen=True)
class SampleResult:
    coverage: list[Coverage]
    """The written sample, then first-k and random under the same budget."""
    sentences: int
    vocabulary: int
    ineligible: int
    """Sentences with too few or too short words."""
    contained: int
    """Candidates passed over because they lie within a chosen sentence, or hold one."""


def sample_corpus(
    corpus: Location,
    out: Location,
    languages: Languages = None,
    tokens: int = 500_000,
    *,
    tokenizer: str | None = None,
    min_words: int = 5,
    min_word_length: float = 3.0,
    seed: int = 0,
    columns: Columns = None,
    overwrite: bool = False,
) -> SampleResult:
    """Writes the sentences that cover the most vocabulary within `tokens`, the most valuable first.

    Tokens are those of the model `tokenizer`, or else words. Pairs are chosen and counted by their source.
    """
    if tokens < 1:
        raise InputError(f"the budget must be at least one token, not {tokens}")
    sides = Sides.of(languages)
    sides.check_out(corpus, out, overwrite)
    count_tokens = _token_counter(tokenizer) if tokenizer else None
    rows = sides.read(corpus, columns)
    texts = rows.column(0)
    vocabulary = Vocabulary(text for chunk in texts.chunks for text in chunk.to_pylist())
    sizes, letters = vocabulary.sizes, vocabulary.letters

    def cost(row: int) -> int:
        return count_tokens(texts[row].as_py()) if count_tokens else int(sizes[row])

    is_eligible = (sizes >= max(min_words, 1)) & (letters >= min_word_length * sizes)
    if not is_eligible.any():
        raise InputError(
            f"no sentence has {min_words} words of {min_word_length:g} letters on average; "
            "lower --min-words or --min-word-length"
        )
    # Tokenising every sentence would take longer than all the rest, so letters stand in for the ranking.
    diverse = DiverseOrder(vocabulary, is_eligible, letters if tokenizer else sizes)
    chosen = []
    for row in _within(diverse, cost, tokens):
        diverse.accept(row)
        chosen.append(row)
    if not chosen:
        raise InputError(f"no sentence fits a budget of {tokens:,} tokens")
    write_corpus(out, rows.take(chosen), sides.languages, overwrite)
    eligible = np.flatnonzero(is_eligible)
    samples = {
        "diverse": chosen,
        "first-k": list(_within(eligible.tolist(), cost, tokens)),
        "random": list(_within(np.random.default_rng(seed).permutation(eligible).tolist(), cost, tokens)),
    }
    coverage = [
        _coverage(name, sample, sum(map(cost, sample)), vocabulary) for name, sample in samples.items()
    ]
    return SampleResult(
        coverage, len(sizes), len(vocabulary.frequencies), len(sizes) - len(eligible), diverse.num_contained
    )


def _within(order: Iterable[int], cost: Callable[[int], int], budget: int) -> Iterator[int]:
    misses = 0
    for row in order:
        if (size := cost(row)) <= budget:
            budget, misses = budget - size, 0
            yield row
        elif (misses := misses + 1) == _MISSES_BEFORE_FULL:
            return


def _coverage(method: str, rows: Sequence[int], tokens: int, vocabulary: Vocabulary) -> Coverage:
    frequencies = vocabulary.frequencies
    seen = np.unique(vocabulary.presence[np.array(rows, np.intp)].indices)
    shares = len(seen) / len(frequencies), float(frequencies[seen].sum() / frequencies.sum())
    return Coverage(method, len(rows), tokens, len(seen), 100 * shares[0], 100 * shares[1])


def _token_counter(model: str) -> Callable[[str], int]:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer of {model}: {error}") from error
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))
