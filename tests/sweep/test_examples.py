import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.corpus.read import read_pairs
from lrmt.storage import Folder
from lrmt.sweep.config import EarlyStopping, load_config
from lrmt.sweep.early_stopping import has_stalled
from lrmt.sweep.evaluation_sets import read_evaluation_sets
from lrmt.sweep.examples import HeldOut, Selection, select
from lrmt.sweep.queries import build_query_sets

ROWS = pa.table({"text": [f"line {number:03}" for number in range(300)]})


def chosen(characters, seed, batch_size):
    selection = Selection(characters, seed)
    select(iter(ROWS.to_batches(batch_size)), [selection])
    return [row["text"] for row in selection.rows()], selection.is_whole_corpus


@given(st.integers(1, 3000), st.sampled_from([None, (0, 0), (0, 1)]), st.integers(1, 400))
def test_a_smaller_selection_begins_the_larger_however_the_corpus_is_batched(characters, seed, batch_size):
    everything, is_whole = chosen(10**6, seed, 300)
    assert is_whole and sorted(everything) == ROWS["text"].to_pylist()
    assert (everything == ROWS["text"].to_pylist()) == (seed is None)
    assert chosen(characters, seed, batch_size) == (everything[: -(-characters // 8)], characters > 2400)


def test_first_k_reads_no_further_than_it_needs():
    batches = iter(ROWS.to_batches(10))
    select(batches, [Selection(100)])
    assert len(list(batches)) == 28


@pytest.mark.parametrize(
    ("text", "is_found"),
    [("YES!", True), ("Yes, it is.", False), ("First. The river floods the village every year! Last.", True)],
)
def test_held_out_sentences_are_found_whole_and_inside_paragraphs(text, is_found):
    assert HeldOut(["Yes.", "The river floods the village every year."]).is_in({"text": text}) == is_found


@pytest.mark.parametrize(
    ("curves", "expected"),
    [
        ([[1, 5, 5.1, 4]], True),
        ([[1, 5, 5.1, 5.3]], False),
        ([[5, 4]], False),
        ([[5, 4, 3], [1, 2, 3]], False),
    ],
)
def test_a_ladder_stalls_when_no_direction_gains(curves, expected):
    assert has_stalled(curves, EarlyStopping(patience=2)) == expected


@pytest.mark.parametrize(
    ("overrides", "data", "sizes", "origin"),
    [
        ([], {"test": "sample:test"}, (48, 36), "the training pairs"),
        ([], {"train": "sample:train"}, (38, 48), "the training pairs"),
        (["corpora.0.kind=monolingual"], {"test": "sample:test"}, (7, 29), "the test set"),
    ],
)
def test_missing_sets_are_held_out(overrides, data, sizes, origin):
    sets = read_evaluation_sets(load_config("quickstart", overrides, source="en", target="jv", **data))
    dev, test = sets
    assert (len(dev.sources), len(test.sources)) == sizes
    assert not set(dev.sources) & set(test.sources)
    assert origin in sets.notes[-1]


@pytest.mark.parametrize(("source", "target"), [("eng", "jav"), ("jav", "eng"), ("ind", "eng")])
@pytest.mark.parametrize("option", ["train", "test"])
@pytest.mark.parametrize(("header", "columns"), [("left,right", "left,right"), ("source,target", None)])
def test_columns_follow_source_and_target(tmp_path, source, target, option, header, columns):
    file = tmp_path / "pairs.csv"
    file.write_text(f"{header}\n" + "".join(f"from {n},into {n}\n" for n in range(20)))
    config = load_config("quickstart", source=source, target=target, columns=columns, **{option: file})
    _, test = read_evaluation_sets(config)
    assert (test.source.code, test.sources[0][:4], test.references[0][:4]) == (source, "from", "into")


def test_a_dictionary_serves_both_directions_and_never_holds_a_test_sentence(tmp_path):
    test = read_pairs("sample:test", "eng", "jav")
    (tmp_path / "words.tsv").write_text(
        f"source\ttarget\nwater\tbanyu\n{test.sources[0]}\t{test.targets[0]}\n"
    )
    config, folder = (
        load_config("quickstart", [f"hints={{dictionary: {tmp_path}/words.tsv}}"]),
        Folder.at(tmp_path),
    )
    query_sets = build_query_sets(config, read_evaluation_sets(config), folder, [])
    stored = {
        one.data.source.code: folder.read_table(one.hint_spec.dictionary).to_pylist() for one in query_sets
    }
    assert stored == {
        "eng": [{"source": "water", "target": "banyu"}],
        "jav": [{"source": "banyu", "target": "water"}],
    }


def test_overrides_reach_into_short_forms():
    assert load_config("quickstart", ["models=a/b", "models.0.dtype=float32"]).models[0].dtype == "float32"
    assert load_config("many-shot", ["early_stopping.patience=2"]).early_stopping.patience == 2
