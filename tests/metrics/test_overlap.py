"""The bulk counts must be sacrebleu's own, sentence by sentence."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from lrmt.metrics import overlap

PIECES = [
    *"aab1 2..,,--'\"(!$",
    " ",
    " ",
    "\n",
    "\t",
    "\xa0",
    "\u2028",
    "é",
    "我",
    "们",
    "😀",
    "&amp;",
    "<skipped>",
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
pairs = st.lists(st.tuples(texts, texts), min_size=1, max_size=6)


def assert_equals_sacrebleu(hypotheses, references, tokenizer):
    statistics = overlap.sentence_statistics(hypotheses, references, tokenizer)
    metrics = CHRF(word_order=2), BLEU(tokenize=tokenizer, force=True)
    theirs = [metric._extract_corpus_statistics(hypotheses, [references]) for metric in metrics]
    np.testing.assert_array_equal(statistics, np.hstack(theirs))
    expected = [metric._aggregate_and_compute(one).score for metric, one in zip(metrics, theirs, strict=True)]
    assert overlap.corpus_scores(statistics) == pytest.approx(expected, abs=1e-9)
    sums = statistics.sum(0)[None]
    assert [overlap.chrf_of_sums(sums)[0], overlap.bleu_of_sums(sums)[0]] == pytest.approx(expected, abs=1e-9)
    assert list(overlap.signatures(tokenizer).values()) == [str(one.get_signature()) for one in metrics[::-1]]


@settings(max_examples=200)
@given(pairs, st.sampled_from(["13a", "13a", "zh", "char"]))
@example([("", "")], "13a")
@example([("a-\nb .5 5. 1,2 a.. .b 3-4", "ab . 5 5 . 1,2 a . . . b 3 - 4")], "13a")
def test_any_text_counts_as_in_sacrebleu(pairs, tokenizer):
    assert_equals_sacrebleu(*map(list, zip(*pairs, strict=True)), tokenizer)


@pytest.mark.parametrize(
    ("written", "expected", "tokenizer"),
    [("zsm_Latn", "ind_Latn", "13a"), ("bho_Deva", "hin_Deva", "13a"), ("eng_Latn", "zho_Hans", "zh")],
)
def test_flores_counts_as_in_sacrebleu(data, written, expected, tokenizer):
    sides = (data / "flores200" / "devtest" / f"{name}.devtest" for name in (written, expected))
    assert_equals_sacrebleu(*(side.read_text("utf-8").split("\n")[:300] for side in sides), tokenizer)


def test_a_set_longer_than_a_chunk(monkeypatch):
    monkeypatch.setattr(overlap, "CHUNK_SENTENCES", 3)
    references = [f"sentence number {n} of the set" for n in range(8)]
    assert_equals_sacrebleu(references[::-1], references, "13a")


def test_an_empty_hypothesis_has_only_the_reference_columns():
    empty, full = overlap.sentence_statistics(["", "a b c d e f"], ["a b c d e f"] * 2, "13a")
    assert np.flatnonzero(empty).tolist() == overlap.REFERENCE_COLUMNS
    assert (empty == full)[overlap.REFERENCE_COLUMNS].all()
