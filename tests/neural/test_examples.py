"""From rows of text to the examples that a new model learns from."""

import unicodedata
from itertools import chain
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from lrmt.languages import resolve_language
from lrmt.neural.augmentation import MASK, Words, fragments, masked, with_copies
from lrmt.neural.examples import Row
from lrmt.neural.pieces import Pieces
from lrmt.neural.scratch import ScratchSettings, prepare
from lrmt.neural.subwords import END

LEXICON = {
    "house": "omah",
    "water": "banyu",
    "rice": "sega",
    "road": "dalan",
    "child": "bocah",
    "fish": "iwak",
}
LANGUAGES = [resolve_language("eng"), resolve_language("jav")]


def prepared(**settings):
    random, rows = Random(0), []
    for _ in range(80):
        words = random.sample(sorted(LEXICON), 4)
        rows.append(Row("eng", "jav", " ".join(words), " ".join(LEXICON[word] for word in words)))
    rows.append(Row("jav", "eng", "omah " * 300, "house " * 300))
    return prepare(rows, LANGUAGES, ScratchSettings(vocabulary=60, **settings), 0)


@pytest.fixture(scope="module")
def plain():
    return prepared(subword_dropout=0.5)[0]


@given(
    st.text(st.characters(exclude_categories=["C", "Z"], exclude_characters="▁") | st.just(" "), min_size=1)
)
@example("a </s> <pad><lang:jav> <0x41> <mask> 鸡")
def test_any_text_survives_and_is_cut_as_inference_cuts_it(plain, text):
    clean, row = " ".join(unicodedata.normalize("NFC", text).split()), Row("eng", "jav", text, text)
    pieces = Pieces(Tokenizer.from_str(plain.tokenizer_json), plain.tags.values())
    (exact,), (noisy,) = plain.encode([row], None), plain.encode([row], 1)
    assert exact.source[1:].tolist() == [*pieces.encode([text])[0], END]
    assert plain.decode(exact.target.tolist()) == plain.decode(noisy.target.tolist()) == clean


def test_the_seed_decides_the_noise_and_links_point_at_translations():
    learner, rows = prepared(alignment_weight=1, fragments=0.5, subword_dropout=0.2)
    assert (learner, rows) == prepared(alignment_weight=1, fragments=0.5, subword_dropout=0.2)
    assert {row.links for row in rows} == {np.arange(4, dtype=np.int16).tobytes(), b""}
    first, again, other = ([one.target.tolist() for one in learner.encode(rows, seed)] for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) > len(rows) == len(learner.encode(rows, None))
    for one in learner.encode(rows[:-1], 3):
        assert len(one.links) == len(one.target)
        assert one.links.tolist() == sorted(one.links) and one.links[-1] == len(one.source) - 1


@st.composite
def aligned(draw):
    size = draw(st.integers(1, 12))
    links = draw(st.lists(st.integers(-1, size - 1), min_size=1, max_size=12))
    links = sorted(links) if draw(st.booleans()) else links
    letters = "abcdefghijkl"
    return Words([f"src{c}" for c in letters[:size]], [f"tgt{c}" for c in letters[: len(links)]], links)


def linked(pair):
    return [
        (pair.source[link], word) for word, link in zip(pair.target, pair.links, strict=True) if link >= 0
    ]


@given(aligned(), st.integers(0, 99))
def test_fragments_lose_no_word_and_break_no_link(pair, seed):
    parts = fragments(pair, Random(seed))
    assert all(part.source and part.target for part in parts)
    assert list(chain(*(part.source for part in parts))) == pair.source
    assert list(chain(*(part.target for part in parts))) == pair.target
    assert list(chain(*map(linked, parts))) == linked(pair)


def test_only_a_word_with_one_translation_becomes_a_copy():
    pair = Words(["house", "water", "2024"], ["omah", "banyu", "bening", "2024"], [0, 1, 1, 2])
    varied = with_copies(pair, 1, ["Zanzibar"], Random(0))
    assert varied.source == ["Zanzibar", "water", "2024"]
    assert varied.target == ["Zanzibar", "banyu", "bening", "2024"]


def test_denoising_hides_about_a_third():
    words = [str(number) for number in range(5000)]
    noisy = masked(words, Random(0))
    assert noisy.target == words
    assert all(source in (MASK, target) for source, target in linked(noisy))
    assert sum(word != MASK for word in noisy.source) / len(words) == pytest.approx(0.65, abs=0.04)
