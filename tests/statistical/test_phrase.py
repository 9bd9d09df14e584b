from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.corpus.pairs import Pairs
from lrmt.errors import InputError
from lrmt.statistical import store
from lrmt.statistical.decoder import Search
from lrmt.statistical.phrase import PhraseModel
from lrmt.statistical.phrase_training import PhraseSettings, train_phrase
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.tokens import LITERAL, NUMBER
from lrmt.statistical.tuning import tune
from tests.statistical import toy
from tests.statistical.toy import translate

UNTUNED = PhraseSettings(tuning_rounds=0)
PIECES = st.sampled_from(
    ["sees", "red", "Old", "BIG", *toy.NOUNS[:3], "kala", ".", ",", "7", "1.5", "🙂", "@a", "我"]
)


def accuracy(system, pairs):
    return np.mean([a == b for a, b in zip(translate(system, *pairs.sources), pairs.targets, strict=True)])


def test_both_directions_learn_words_and_order(systems):
    test = toy.pairs(100, 7)
    assert accuracy(systems[0], test) >= 0.95
    assert accuracy(systems[1], test.reversed()) >= 0.95


def test_unknown_words_are_respelled_and_names_are_not(system):
    assert translate(system, "sees kokalaki", "sees Kokalaki") == ["mida hohalahi", "mida Kokalaki"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("eats", "pangan"),
        ("Eats.", "Pangan."),
        ("EATS, BUYS!!!", "PANGAN, TUOR!!!"),
        ("eats Buys. Wants", "pangan Tuor. Olo"),
        ("  eats ,buys  wants\t", "  pangan ,tuor  olo\t"),
        ('eats "buys" (wants)', 'pangan "tuor" (olo)'),
        ("Eats.\r\n\r\nBuys.\n", "Pangan.\r\n\r\nTuor.\n"),
        ("eats 1,000.50 https://k.id/red?k=1 👩🏽‍🚀", "pangan 1,000.50 https://k.id/red?k=1 👩🏽‍🚀"),
        ("eats-buys", "pangan-tuor"),
        ("", ""),
        (" \n", " \n"),
    ],
)
def test_case_spacing_and_literals_carry_over(system, text, wanted):
    assert translate(system, text) == [wanted]


@given(st.lists(PIECES, min_size=1, max_size=12))
def test_every_number_and_literal_comes_out_once(system, pieces):
    def literals(text):
        return Counter(token.text for token in system.source.tokenize(text) if token.key in (NUMBER, LITERAL))

    text = " ".join(pieces)
    for candidate in system.translate([text], 5)[0]:
        assert all(candidate.text.count(literal) == count for literal, count in literals(text).items())


@given(st.lists(st.text(max_size=30), max_size=4))
def test_any_text_is_translated_and_the_batch_does_not_matter(system, texts):
    together = translate(system, *texts)
    assert together == [translate(system, text)[0] for text in texts]
    assert [bool(text.strip()) for text in together] == [bool(text.strip()) for text in texts]


def test_a_long_text_is_translated_whole(system):
    assert translate(system, "Eats buys. " * 700, "eats " * 450) == ["Pangan tuor. " * 700, "pangan " * 450]


def test_nbest_lists_are_distinct_and_sorted(system):
    text = "sees kokalaki, eats red kesake"
    (found,) = system.translate([text], 8)
    assert len({candidate.text for candidate in found}) == 8
    assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)
    assert [found[0].text] == translate(system, text)


def test_the_search_scores_what_the_features_say(system):
    weights = system.model.weights | {"leaving": 0.0}  # recombination makes this one approximate
    chart, _ = system.model.chart([system.source.tokenize("kokalaki sees 3 big red kesake, eats old")])
    found = chart.decode(weights, Search(), 50)
    totals = sum(weights[name] * values for name, values in chart.features(found).items())
    np.testing.assert_allclose(totals - totals[0], found.scores - found.scores[0], atol=1e-3)
    assert len(totals) == 50


def test_tuning_repairs_bad_weights(system):
    dev = toy.pairs(200, 8, toy.nouns(100, 9))
    bad = replace(system.model, weights=system.model.weights | {"guess_copy": 6.0})
    references = [system.target.keys(text) for text in dev.targets]
    tuned = replace(
        bad, weights=tune(bad, [system.source.tokenize(text) for text in dev.sources], references, 4)
    )
    assert accuracy(replace(system, model=tuned), dev) > accuracy(replace(system, model=bad), dev) + 0.1


def test_lexicon_and_monolingual_text():
    lexicon = Pairs(["water", "thanks", "hill", "hill"], ["aek", "mauliate godang", "dolok", "tor"])
    found = []
    for word in ("dolok", "tor"):
        text = Prepared.of(toy.pairs(200, 1), lexicon, ([], [f"{noun} mida {word}." for noun in toy.NOUNS]))
        forward, backward = train_phrase(text, Pairs([], []), UNTUNED)
        found += translate(forward, "sees hill.")
    assert found == ["mida dolok.", "mida tor."]
    assert translate(forward, "eats water", "Thanks") == ["pangan aek", "Mauliate godang"]
    assert translate(backward, "mauliate godang") == ["thanks"]


@pytest.mark.parametrize("first_letter", [0x4E00, 0x0E01])
def test_scripts_without_spaces(first_letter):
    def unspaced(pairs):
        letters = {ord(letter): first_letter + index for index, letter in enumerate("abdeghilmnoprstu")}
        return Pairs(
            pairs.sources, [text.lower().replace(" ", "").translate(letters) for text in pairs.targets]
        )

    words = toy.NOUNS[::10]
    forward, backward = train_phrase(Prepared.of(unspaced(toy.pairs(500, 1, words))), Pairs([], []), UNTUNED)
    test = unspaced(toy.pairs(50, 2, words))
    assert accuracy(forward, test) >= 0.7
    assert accuracy(backward, test.reversed()) >= 0.7


@pytest.mark.parametrize(
    ("source", "target"), [("a", "b"), ("1", "b"), ("?", "!"), ("a b c", "7"), ("我", "🙂")]
)
def test_one_pair_is_enough_to_train(source, target):
    pairs = Pairs([source], [target])
    for trained in train_phrase(Prepared.of(pairs), pairs, PhraseSettings(tuning_rounds=1)):
        assert translate(trained, "zzz 5") == ["zzz 5"]


def test_training_repeats_exactly_and_survives_storing(system):
    again = train_phrase(Prepared.of(toy.pairs(600, 1)), toy.pairs(60, 2), PhraseSettings(tuning_rounds=2))[0]
    assert (data := store.to_bytes(system)) == store.to_bytes(again)
    texts = toy.pairs(30, 3, toy.nouns(20, 5)).sources
    assert store.from_bytes(data, PhraseModel, "file").translate(texts, 3) == system.translate(texts, 3)


def test_files_of_another_version_or_shape_are_refused(system, monkeypatch):
    import safetensors.numpy

    data = store.to_bytes(system)
    arrays = safetensors.numpy.load(data)
    arrays["/model/language_models/lm/suffix"] = arrays["/model/language_models/lm/suffix"] + 10**6
    for bad in (b"", data[:999], safetensors.numpy.save(arrays)):
        with pytest.raises(InputError, match="not a model"):
            store.from_bytes(bad, PhraseModel, "file")
    monkeypatch.setattr(store, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match="format version 1"):
        store.from_bytes(data, PhraseModel, "file")
