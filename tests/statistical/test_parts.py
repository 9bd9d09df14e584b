import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from lrmt.statistical.alignment import Alignment, align
from lrmt.statistical.analogy import Relatives
from lrmt.statistical.arrays import Ragged, best_of_groups
from lrmt.statistical.bitext import Bitext
from lrmt.statistical.extraction import Extractor
from lrmt.statistical.ibm1 import Ibm1Settings, TranslationTable
from lrmt.statistical.language_model import LanguageModels, kneser_ney, laplace_bigrams
from lrmt.statistical.lexicon import induce_lexicon
from lrmt.statistical.ngram_matches import bleu, chrf, count_matches
from lrmt.statistical.tokens import LITERAL, NUMBER, Tokenizer
from lrmt.statistical.vocabulary import END, UNKNOWN
from tests.statistical import toy

SENTENCES = st.lists(st.lists(st.integers(5, 9), min_size=1, max_size=7), min_size=1, max_size=12)


@given(st.text() | st.text("ab'’-. 1@#:/我ก\n"))
def test_tokens_lose_no_character(text):
    tokenize = Tokenizer(clitics=frozenset(["a'", "'b"]), subwords=frozenset(["我我"]))
    assert "".join(token.space + token.text for token in tokenize(text)) == text.rstrip()


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("நான் தமிழ் பேசுகிறேன்.", ["நான்", "தமிழ்", "பேசுகிறேன்", "."]),
        ("Begaga'k ama'!", ["begaga'k", "ama'", "!"]),
        ("'Ama' 1,000.5", ["'", "ama", "'", NUMBER]),
        ("(https://a.id/x?y=1), 👨‍👩‍👧🇮🇩", ["(", LITERAL, ")", ",", LITERAL, LITERAL]),
        ("a.b@c.id @ana #x [USERNAME] {name} </b> detik.com", [LITERAL] * 7),
        ("Cafe\u0301", ["café"]),
    ],
)
def test_keys(text, keys):
    assert [token.key for token in Tokenizer()(text)] == keys


def test_clitics_are_learned_and_glottal_stops_are_not():
    tokenize = Tokenizer.learn([f"{noun} l'{noun} ma'{noun[::-1]}" for noun in toy.NOUNS])
    assert [token.text for token in tokenize("L'acqua ma'ata")] == ["L'", "acqua", "ma'ata"]


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-9, 9, width=32))))
def test_best_of_groups(rows):
    groups, scores = (np.array([row[column] for row in rows]) for column in (0, 1))
    wanted = [
        row for group in range(4) for row in sorted((r for r in rows if r[0] == group), reverse=True)[:2]
    ]
    assert [rows[index] for index in best_of_groups(groups, scores, 2)] == wanted


@given(SENTENCES, st.lists(st.integers(5, 10), max_size=4), st.sampled_from([2, 3, 5, None]))
def test_language_models_sum_to_one(sentences, context, order):
    text = Ragged.of(sentences)
    models = LanguageModels({"lm": kneser_ney(text, order) if order else laplace_bigrams(text)})
    following = [*set(text.values.tolist()), END, UNKNOWN]
    asked = Ragged.of([context, *([*context, word] for word in following)])
    scores = models.score(asked.holding(asked.values[:, None].copy()), is_sentence=False)[:, 0]
    assert np.exp(scores[1:] - scores[0]).sum() == pytest.approx(1, abs=1e-3)


def test_laplace_bigram_adds_one():
    models = LanguageModels({"lm": laplace_bigrams(Ragged.of([[5, 6], [5, 6], [5, 7]]))})
    asked = Ragged(np.array([[5], [5], [6]], np.int32), np.array([0, 1, 3]))
    first, both = models.score(asked, is_sentence=False)[:, 0]
    assert np.exp(both - first) == pytest.approx((2 + 1) / (3 + 5))


def test_ibm1_from_a_uniform_start_equals_nltk():
    from nltk.translate import AlignedSent, IBMModel1

    pairs = toy.pairs(60, 3, toy.NOUNS[:12])
    sources, targets = ([text.split() for text in side] for side in (pairs.sources, pairs.targets))
    sources[0], targets[1] = sources[0] * 2, targets[1] + targets[1][:2]  # repeated words
    theirs = IBMModel1(list(map(AlignedSent, targets, sources)), 25).translation_table
    bitext = Bitext.of(sources, targets)
    table = TranslationTable.train(bitext, Ibm1Settings(start="uniform"))
    given, made = bitext.source_words.words, bitext.target_words.words
    wanted = [theirs[made[t]][given[s]] for s, t in zip(table.source, table.target, strict=True)]
    np.testing.assert_allclose(table.probability, wanted, rtol=1e-7)
    np.testing.assert_allclose(table.from_null[5:], [theirs[word][None] for word in made[5:]], rtol=1e-7)


def test_ibm1_positions_decide_what_counts_cannot():
    table = TranslationTable.train(Bitext.of([["a", "b"]], [["x", "y"]]), Ibm1Settings())
    assert table.probability.round().tolist() == [1, 0, 0, 1]


def test_alignment_finds_the_swap():
    pairs = toy.pairs(300, 4)
    bitext = Bitext.of(
        *([text[:-1].lower().split() for text in side] for side in (pairs.sources, pairs.targets))
    )
    wanted, ends = np.arange(len(bitext.target.values)), bitext.target.offsets[1:]
    wanted[ends - 1], wanted[ends - 2] = ends - 2, ends - 1
    assert (align(bitext).partners() == wanted).mean() > 0.99


@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_extraction_gives_the_consistent_pairs(links):
    source, target = np.array(sorted(links)).T
    alignment = Alignment(Bitext.of(["abcd"], ["wxyz"]), source, target, np.ones(len(links)))
    found = {tuple(row) for phrases in Extractor(alignment, 4).phrases(4) for row in phrases.T.tolist()}
    spans = [range(start, end) for start in range(4) for end in range(start + 1, 5)]
    wanted = {
        (a.start, len(a), b.start, len(b))
        for a in spans
        for b in spans
        if (inside := [j for i, j in links if i in a])
        and all((i in a) == (j in b) for i, j in links)
        and max(min(inside) - b[0], b[-1] - max(inside)) <= 2
    }
    assert found == wanted


def test_tuning_counts_give_sacrebleus_scores():
    references = [text[:-1] for text in toy.pairs(300, 5).targets]
    hypotheses = [text.replace("rara", "bolon tua").replace("mi", "mu") for text in references]
    ids, rows = {}, np.arange(len(references))

    def counts(split, order):
        a, b = (
            Ragged.of([ids.setdefault(unit, len(ids)) for unit in split(text)] for text in side)
            for side in (hypotheses, references)
        )
        return count_matches(a, rows, b, order).sum(axis=0)

    both = np.hstack([counts(lambda text: text.replace(" ", ""), 6), counts(str.split, 4)])
    assert chrf(both) == pytest.approx(
        sacrebleu.corpus_chrf(hypotheses, [references], word_order=2).score, abs=0.05
    )
    assert bleu(both) == pytest.approx(sacrebleu.corpus_bleu(hypotheses, [references]).score, abs=0.2)


def test_analogy_carries_an_ending_over():
    known = {"rumah": {"bagas": 1.0}}
    for noun in toy.NOUNS[:20]:
        known |= {noun: {noun[::-1]: 1.0}, f"{noun}nya": {f"{noun[::-1]}na": 1.0}}
    relatives = Relatives(known)
    assert [word for word, _ in relatives.translate("rumahnya", relatives.learn_rules())] == ["bagasna"]


def test_induced_lexicon():
    pairs = toy.pairs(300, 6)
    entries = induce_lexicon(pairs.sources, pairs.targets, min_count=20, per_word=1)
    assert {entry.source: entry.target for entry in entries} == toy.VERBS | toy.ADJECTIVES
