import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.corpus.pairs import Pairs
from lrmt.corpus.read import read_pairs
from lrmt.errors import InputError, RunError
from lrmt.languages import resolve_language
from lrmt.metrics.pieces import pieces
from lrmt.prompts.templates import Query, Templates
from lrmt.retrieval.bm25 import Bm25, terms
from lrmt.retrieval.dense import Cosine, Embeddings
from lrmt.retrieval.search import nearest, top
from lrmt.storage import Folder
from lrmt.sweep.config import load_config
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.prompted import PromptedSpec
from lrmt.translators.retrieval import Embedder, Retriever, store_pool
from lrmt.translators.spec import parse_spec
from tests.api_server import api_server, trigram_vector

TEXTS = st.text("ab AB.,'鸡நா\n", max_size=12)
API = Embedder(name="trigrams", engine="openai")


@given(st.lists(TEXTS, min_size=1, max_size=8), TEXTS)
def test_bm25_is_the_textbook_formula(texts, query):
    counts = [Counter(terms(text)) for text in texts]
    mean = sum(one.total() for one in counts) / len(texts) or 1

    def weight(term, one):
        holders = sum(term in other for other in counts)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        return rarity * one[term] / (one[term] + 1.5 * (0.25 + 0.75 * one.total() / mean))

    (scores,) = Bm25(texts).scores([query])
    assert scores == pytest.approx(
        [sum(weight(term, one) for term in terms(query)) for one in counts], abs=1e-5
    )


@given(st.integers(1, 3000), st.integers(1, 40), st.sampled_from([1, 3, 10_000]))
def test_top_is_the_start_of_a_stable_sort(size, count, levels):
    scores = np.random.default_rng(size).integers(levels, size=size).astype(np.float32)
    assert top(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("BEGAGA’K!", "Begaga'k di sini"),
        ("我想吃鸡", "他吃鸡肉"),
        ("தமிழ் பேசு", "நான் தமிழ் பேசுகிறேன்."),
        ("cafe\u0301", "café"),
    ],
)
def test_bm25_needs_to_know_no_language(query, best):
    pool = Pairs(["other words", "Begaga'k di sini", "他吃鸡肉", "நான் தமிழ் பேசுகிறேன்.", "café"], list("abcde"))
    assert nearest(Bm25(pool.sources), pool, [query], 1)[0][0][0] == best


def test_a_sentence_never_retrieves_itself_in_any_form(tmp_path):
    text = "Why you so kaypoh about other people?"
    same = [text, text.upper(), text.replace("?", " !!"), f"Eh. {text} Go home."] * 10
    pairs = Pairs([*same, "why", "you so", "far", "x"], [*map(str, range(40)), "kenapa", "kau", "jauh", text])
    folder = Folder.at(tmp_path)
    (found,) = Retriever(store_pool(folder, pairs, 5, skips_itself=True), folder).examples([text])
    assert [source for source, _ in found] == ["you so", "why", "far"]
    (back,) = Retriever(store_pool(folder, pairs.reversed(), 5), folder).examples(["0 kau"], [text])
    assert [target for _, target in back] == ["you so", "why", "far"]


def test_examples_stand_before_the_query_with_the_most_similar_last_and_stay_text():
    query = Query("Hi", examples=(("best {{ text }}", "a"), ("second", "b")))
    languages = resolve_language("en"), resolve_language("jv")
    examples = "English: second\nJavanese: b\n\nEnglish: best {{ text }}\nJavanese: a"
    assert (
        Templates().question(query, *languages)
        == f"{examples}\n\n{Templates().question(Query('Hi'), *languages)}"
    )
    assert Templates(query="<{{ examples }}> {{ text }}").question(query, *languages) == f"<{examples}> Hi"


def test_a_spec_and_a_recipe_without_retrieval_keep_their_json():
    assert spec_key(PromptedSpec(model="a/b")) == "c7cb51cbd15a1171622c"
    assert "retrieval" not in load_config("quickstart").model_dump()


@pytest.mark.parametrize("order", [1, -1])
def test_stored_embeddings_are_searched_exactly_across_files_and_blocks(tmp_path, monkeypatch, order):
    monkeypatch.setattr("lrmt.retrieval.dense.MIN_MEAN_RUN", 4)
    monkeypatch.setattr("lrmt.retrieval.dense.TEXTS_A_FILE", 16)
    monkeypatch.setattr("lrmt.retrieval.dense.SCORES_AT_ONCE", 150)
    vectors, texts = np.random.default_rng(0).standard_normal((57, 5)), list(map(str, range(57)))
    Embeddings(lambda some: vectors[list(map(int, some))], Folder.at(tmp_path)).of(texts[::order])
    index = Cosine(texts[:50], Embeddings(None, Folder.at(tmp_path)))
    found = nearest(index, Pairs(texts[:50], texts[:50]), texts[50:], 4)
    cosines = vectors[50:] @ vectors[:50].T / np.linalg.norm(vectors[:50], axis=1)
    assert [[int(text) for text, _ in one] for one in found] == np.argsort(-cosines)[:, :4].tolist()


@pytest.mark.parametrize("damage", ["empty", "cut", "text", "other size"])
def test_damaged_embeddings_are_one_line(tmp_path, damage):
    folder, other = Folder.at(tmp_path / "one"), Folder.at(tmp_path / "other")
    Embeddings(lambda _: np.ones((1, 2)), folder).of(["a"])
    Embeddings(lambda _: np.ones((1, 3)), other).of(["b"])
    whole = other.read_bytes(other.names()[0])
    folder.write_bytes("x", {"empty": b"", "cut": whole[:-20], "text": b"not Arrow"}.get(damage, whole))
    with pytest.raises(InputError, match="embeddings"):
        Embeddings(None, folder).of(["a"])


def test_embeddings_are_computed_once_and_a_spec_writes_nothing(tmp_path, monkeypatch):
    pairs, folder = read_pairs("sample:train", "eng", "jav"), Folder.at(tmp_path)
    queries = read_pairs("sample:dev", "eng", "jav").sources
    with api_server(monkeypatch) as server:
        found = {
            k: Retriever(store_pool(folder, pairs, k, API), folder, API.embeddings(folder)).examples(queries)
            for k in (5, 20)
        }
        assert sorted(server.embedded) == sorted([*pairs.sources, *queries])
        files = sorted(tmp_path.rglob("*"))
        Retriever(store_pool(folder, pairs, 5, API), folder).examples(["A new sentence."])
        assert server.embedded[-2] != server.embedded[-1] == "A new sentence."
        assert (len(server.embedded), sorted(tmp_path.rglob("*"))) == (240 + 24 + 1, files)
    assert [one[:5] for one in found[20]] == found[5]
    vectors = np.array(list(map(trigram_vector, pairs.sources)))
    cosines = vectors @ trigram_vector(queries[0]) / np.linalg.norm(vectors, axis=1)
    assert found[5][0][0][0] == pairs.sources[cosines.argmax()]


def test_a_text_beyond_an_api_s_limit_is_embedded_whole_and_fails_no_other(tmp_path, monkeypatch):
    long = "The start is polite. " * 20 + "But its end is rude! " * 20
    texts = ["short", long, *map(str, range(40))]
    with api_server(monkeypatch) as server:
        whole = API.embeddings(Folder.at(tmp_path / "whole")).of(texts)
        server.max_characters = 200
        cut = API.embeddings(Folder.at(tmp_path / "cut")).of(texts)
        assert (whole * cut).sum(1) == pytest.approx(1, abs=0.01)
        server.max_characters = 0
        with pytest.raises(InputError, match="maximum input length"):
            API.embeddings(Folder.at(tmp_path / "none")).of(texts)


@given(st.text("a .。\n"), st.integers(1, 9))
def test_pieces_fit_and_lose_nothing(text, limit):
    parts = pieces(text, lambda part: len(part) <= limit)
    assert "".join(parts) == text and max(map(len, parts)) <= limit


@pytest.mark.parametrize(
    ("status", "body", "kind", "problem"),
    [
        (401, {"error": {"message": "wrong key KEY"}}, InputError, "refused the key"),
        (404, {"error": {"message": "no such model for KEY"}}, InputError, "no such model for .key."),
        (500, {"error": {"message": "down"}}, RunError, "down"),
        (200, {"data": [{"index": 0, "embedding": [1.0]}]}, RunError, "lacks an embedding"),
        (
            200,
            {"data": [{"index": n, "embedding": [1.0]} for n in (0, 1)]},
            InputError,
            "not the model that made",
        ),
    ],
)
def test_a_faulty_embeddings_server_is_one_line_without_the_key(
    tmp_path, monkeypatch, status, body, kind, problem
):
    with api_server(monkeypatch, key="KEY") as server:
        embeddings = API.embeddings(Folder.at(tmp_path))
        embeddings.of(["first"])
        server.embeddings_fault = status, body
        with pytest.raises(kind, match=problem):
            embeddings.of(["second", "third"])


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"embedder": {"name": "x", "engine": "openai", "base_url": "http://127.0.0.1:1"}}, "unknown key"),
        ({"embedder": {"name": "x", "trust_remote_code": True}}, "unknown key"),
        ({"embedder": {"name": "x", "directory": "../model"}}, "leads outside"),
        ({"embedder": "x", "vectors": "../vectors"}, "leads outside"),
        ({"pool": "../pool.parquet"}, "leads outside"),
        ({"k": 10**9}, "less than or equal"),
    ],
)
def test_a_spec_from_someone_else_stays_in_its_folder(tmp_path, change, problem):
    folder = Folder.at(tmp_path)
    retrieval = store_pool(folder, Pairs(["a"], ["b"]), 1).model_dump() | change
    with pytest.raises(InputError, match=problem):
        spec = parse_spec({"kind": "prompted", "model": "x", "hints": {"retrieval": retrieval}})
        Retriever(spec.hints.retrieval, folder).examples(["a"])


@pytest.mark.parametrize(
    ("overrides", "labels"),
    [
        (["retrieval=bm25"], ["top-5 by BM25"]),
        (["retrieval=none,bm25", "retrieval.k=3"], None),
        (["retrieval=embeddings", "retrieval.k=0,3"], ["top-3 by paraphrase-multilingual-MiniLM-L12-v2"]),
        (["retrieval.embedder=a/b", "retrieval.k=1,2"], ["top-1 by b", "top-2 by b"]),
        (["retrieval=bm25,bm25"], None),
        (["retrieval.corpus=absent"], None),
        (["retrieval=bm25", "corpora.0.reference=Indonesian"], None),
    ],
)
def test_the_axis_in_a_recipe(overrides, labels):
    if labels is None:
        with pytest.raises(InputError, match="retrieval"):
            load_config("quickstart", overrides)
    else:
        entries = load_config("quickstart", overrides).retrieval
        assert [entry.label_at(k) for entry in entries for k in entry.k if k] == labels
