from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.corpus.read import Pairs, read_pairs
from lrmt.corpus.splits import hold_out, overlap_key, remove_overlap
from lrmt.corpus.words import words
from lrmt.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("நான் தமிழ் பேசுகிறேன்.", "நான் தமிழ் பேசுகிறேன்"),
        ("Begaga'k!", "Begaga'k"),
        ("मैं हिन्दी बोलता हूँ।", "मैं हिन्दी बोलता हूँ"),
        ("'anak-anak' - ma’in_3.5, e\u0301", "anak-anak ma’in 3.5 e\u0301"),
        ("می\u200cروم", "می\u200cروم"),
        ("我们用iPhone。", "我 们 用 iPhone"),
        ("... 😀", ""),
    ],
)
def test_words(text, expected):
    assert words(text) == expected.split()


def test_overlap_key():
    assert overlap_key(" Kopi  E\u0301nak !") == overlap_key("kopi énak.")
    assert overlap_key("कल") != overlap_key("काल")
    assert overlap_key("?") != overlap_key("!")


def test_either_side_counts_as_overlap():
    pairs = Pairs(["One.", "two", "three", "four"], ["siji", "Loro!", "telu", "papat"])
    kept, removed = remove_overlap(pairs, Pairs(["one"], ["x"]), Pairs(["loro"], ["y"]))
    assert (kept.sources, removed) == (["three", "four"], 2)


@given(
    st.lists(st.tuples(st.text("abA", max_size=3), st.text("acd", max_size=3)), min_size=4), st.integers(0, 4)
)
def test_hold_out_shares_no_sentence_and_accounts_for_every_pair(rows, count):
    pairs = Pairs(*map(list, zip(*rows, strict=True)))
    rest, held = hold_out(pairs, count)
    assert len(held) == count and len(rest) + count + rest.left_out.total() == len(pairs)
    assert remove_overlap(rest, held)[1] == 0


def test_hold_out_follows_its_seed():
    pairs = read_pairs("sample", "eng", "jav")
    assert hold_out(pairs, 20) == hold_out(pairs, 20) != hold_out(pairs, 20, seed=1)
    with pytest.raises(InputError):
        hold_out(pairs, 241)


@pytest.mark.parametrize("source", ["eng", "ind"])
def test_the_sample_s_splits_share_no_sentence(source):
    splits = [read_pairs(f"sample:{split}", source, "jav") for split in ("train", "dev", "test")]
    assert [len(split) for split in splits] == [240, 24, 36]
    assert not any(remove_overlap(*two)[1] for two in combinations(splits, 2))
