"""Retrieval in a many-shot sweep: a real engine, and a real embedding model."""

import shutil

import pytest

import lrmt
from lrmt.corpus.read import read_pairs
from lrmt.languages import resolve_language
from lrmt.ray_runtime import start_ray
from lrmt.runs.folder import Run
from lrmt.storage import Folder
from lrmt.sweep.pool import Pool
from lrmt.translators.kinds.prompted import load_together
from lrmt.translators.retrieval import DEFAULT_EMBEDDER, Embedder, Retriever, store_pool
from lrmt.translators.spec import parse_spec
from tests.tiny_models import save_tiny_model

LANGUAGES = resolve_language("jv"), resolve_language("en")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrieval")
    train, test = (read_pairs(f"sample:{split}", "eng", "jav") for split in ("train", "test"))
    rows = zip(train.sources + test.sources[:2], train.targets + test.targets[:2], strict=True)
    (folder / "train.tsv").write_text("eng\tjav\n" + "".join(f"{one}\t{other}\n" for one, other in rows))
    overrides = [
        f"models=[{{name: {save_tiny_model(folder / 'model')}, dtype: float32}}]",
        f"corpora.0.path={folder}/train.tsv",
        *("budgets=0,128", "test_sentences=3", "dev_sentences=2", "decoding.max_tokens=4"),
        "retrieval=[none, {by: bm25, k: [1, 3]}, {by: embeddings, k: 2}]",
    ]
    start_ray(num_cpus=2)
    return overrides, lrmt.run_sweep("quickstart", overrides, folder / "run"), Run.open(folder / "run")


def test_each_point_is_a_curve_and_no_test_pair_is_retrieved(swept):
    overrides, result, run = swept
    assert (result.incomplete, len(result.scores)) == (0, 2 * 2 * 2 * 4 + 4)
    assert lrmt.plan_sweep("quickstart", overrides).num_cells == 32
    assert set(result.scores["k"].to_pylist()) == {None, 1, 2, 3}
    assert "parallel + top-3 by BM25" in run.folder.read_bytes("tables/curves.csv").decode()
    assert "2 pairs hold a dev or test sentence and are never retrieved" in " ".join(run.manifest()["notes"])
    pools = {
        spec["hints"].get("retrieval", {}).get("pool")
        for spec in run.translators().values()
        if "hints" in spec
    }
    assert [len(run.folder.read_table(pool)) for pool in pools if pool] == [240, 240]


def test_adding_retrieval_changes_no_other_cell(swept, embedded_ray, tmp_path, monkeypatch):
    overrides, _, run = swept
    shutil.copytree(run.folder.root, tmp_path / "run")
    monkeypatch.setattr(Pool, "start", lambda *_: pytest.fail("a model was loaded"))
    assert not lrmt.run_sweep("quickstart", overrides[:-1], tmp_path / "run").incomplete


def test_specs_translate_as_they_scored_from_their_files_alone_on_one_engine(swept, tmp_path):
    run, folder = swept[2], Folder.at(tmp_path)
    cells = [
        cell
        for cell in run.cells()
        if (cell.direction, cell.split) == ("jav-eng", "test") and cell.k in (2, 3)
    ]
    specs = [parse_spec(run.translators()[cell.translator]) for cell in cells]
    for name in {name for spec in specs for name in spec.files()}:
        folder.copy_tree(run.folder, name)
    translators = load_together((spec, folder) for spec in specs)
    assert (len(translators), len({one.engine for one in translators})) == (4, 1)
    for translator in translators:
        translator.warm(*LANGUAGES)
    for cell, translator in zip(cells, translators, strict=True):
        rows = run.rows(run.parts()[cell.id]).to_pylist()
        again = translator.translate([row["source"] for row in rows], *LANGUAGES)
        assert [(one.raw_output, one.prompt_tokens) for one in again] == [
            (row["raw_output"], row["prompt_tokens"]) for row in rows
        ]
        (alone,) = translator.translate([rows[0]["source"]], *LANGUAGES)
        assert alone.cached_tokens == translator.prefix_tokens > cell.demonstration_tokens
        assert again[0].cached_tokens > cell.demonstration_tokens


def test_embeddings_find_a_paraphrase_that_shares_no_word(tmp_path):
    pairs, folder = read_pairs("sample:dev", "eng", "jav"), Folder.at(tmp_path)
    embedder, _ = Embedder(name=DEFAULT_EMBEDDER).looked_up()
    (found,) = Retriever(store_pool(folder, pairs, 1, embedder), folder).examples(["May someone sit here?"])
    assert found == [("Is this seat free?", "Apa kursi iki kothong?")]
