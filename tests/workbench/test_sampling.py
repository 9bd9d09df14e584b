import json
import tempfile
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.corpus.read import read_pairs, read_texts
from lrmt.corpus.words import words
from lrmt.errors import InputError
from lrmt.workbench.sampling import sample_corpus

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sampled(lines, tokens, **options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.txt").write_text("\n".join(lines), encoding="utf-8")
        result = sample_corpus(Path(folder, "in.txt"), Path(folder, "out.txt"), None, tokens, **options)
        return read_texts(Path(folder, "out.txt")).texts, result


def test_new_words_come_first_and_poor_sentences_never():
    lines = [
        "Siji loro telu papat lima.",
        "Lima papat telu loro enem.",
        "Pitu wolu sanga sepuluh sewelas.",
        "Rolas telulas.",
        "A b c d e f.",
        "SIJI, loro telu papat lima lho!",
    ]
    texts, result = sampled(lines, 100)
    assert texts == [lines[0], lines[2], lines[1]]
    assert (result.ineligible, result.contained) == (2, 1)
    assert sampled(lines, 12)[0] == [lines[0], lines[2]]


@given(
    st.lists(
        st.lists(st.sampled_from(["aku", "kowe", "lunga", "mulih"]), min_size=1, max_size=5), min_size=1
    ),
    st.integers(5, 40),
)
def test_the_budget_holds_and_no_sentence_contains_another(sentences, budget):
    texts, result = sampled(map(" ".join, sentences), budget, min_words=1)
    assert result.coverage[0].tokens == len(" ".join(texts).split()) <= budget
    assert not any(f" {a} " in f" {b} " for a, b in permutations(texts, 2))


@pytest.mark.parametrize("language", ["jav_Latn", "zho_Hans", "tam_Taml"])
def test_covers_more_than_first_k_and_random(cli, data, tmp_path, language):
    corpus = data / "flores200" / "dev" / f"{language}.dev"
    done = cli("corpus", "sample", corpus, "--tokens", 3000, "--out", tmp_path / "out.txt", "--json")
    diverse, *others = json.loads(done.stdout)["coverage"]
    written = [word for text in read_texts(tmp_path / "out.txt").texts for word in words(text.lower())]
    assert (diverse["tokens"], diverse["vocabulary"]) == (len(written), len(set(written)))
    assert [row["method"] for row in others] == ["first-k", "random"]
    assert all(
        2950 < row["tokens"] <= 3000 and diverse["vocabulary"] > 1.1 * row["vocabulary"] for row in others
    )


def test_pairs_under_a_models_tokens(data, tmp_path):
    from transformers import AutoTokenizer

    corpus = data / "nusax" / "mt" / "valid.csv"
    result = sample_corpus(corpus, tmp_path / "out.csv", ("jav", "eng"), 1000, tokenizer=MODEL)
    chosen, everything = (read_pairs(path, "jav", "eng") for path in (tmp_path / "out.csv", corpus))
    ids = AutoTokenizer.from_pretrained(MODEL)(chosen.sources, add_special_tokens=False)["input_ids"]
    assert 950 < sum(map(len, ids)) == result.coverage[0].tokens <= 1000
    assert chosen.targets == [everything.targets[everything.sources.index(text)] for text in chosen.sources]


@pytest.mark.parametrize(
    ("line", "tokens", "message"),
    [
        ("Siji loro.", 9, "lower --min-words"),
        ("Siji loro telu papat lima.", 4, "fits"),
        ("Siji.", 0, "at least"),
    ],
)
def test_an_empty_sample_is_an_error(line, tokens, message):
    with pytest.raises(InputError, match=message):
        sampled([line], tokens)
