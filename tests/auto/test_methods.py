"""The methods that depend on the hardware and on a model."""

import json
import shutil
import time

import pytest

import lrmt
from lrmt.auto.machine import Machine, download_seconds
from lrmt.auto.networks import network_attempts
from lrmt.auto.prompting import default_model, prompting_attempts
from lrmt.auto.settings import load_config
from lrmt.auto.split import Split, store_split
from lrmt.auto.statistical import statistical_attempts
from lrmt.auto.survey import survey
from lrmt.storage import Folder
from lrmt.sweep.cluster import ONE_H100_NODE
from lrmt.training.data import read_data
from lrmt.training.recipe import parse_recipe
from lrmt.translators.kinds.mbr import MbrSpec
from lrmt.translators.kinds.prompted import zero_shot
from lrmt.translators.setup import Hardware
from tests.conftest import ROOT
from tests.tiny_models import save_tiny_model
from tests.tiny_nllb import save_tiny_nllb

SAMPLE = ROOT / "lrmt/sample"
DATA = {"train": str(SAMPLE / "train.tsv"), "source": "eng", "target": "jav"}
LAPTOP, NODE = Machine(Hardware(cpus_per_replica=4), 16), Machine(ONE_H100_NODE)
TINY = "{width: 16, ffn_width: 16, heads: 2, steps: 3, decoding: {beam_size: 1}}"


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


def planned(folder, *overrides):
    config = load_config(DATA, overrides)
    store_split(Folder.at(folder), data := read_data(config))
    return config, Split.of(str(folder), data)


def test_the_default_model_suits_the_hardware_and_is_never_remote(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "set")
    machines = [
        LAPTOP,
        Machine(Hardware(), 64),
        *(Machine(Hardware("cuda", 1, 1, gib)) for gib in (6, 16, 23)),
        NODE,
    ]
    models = list(map(default_model, machines))
    assert [model.name.split("-")[1] for model in models] == ["1.5B", "4B", "1.5B", "4B", "7B", "14B"]
    assert not any(model.is_remote for model in models)


def test_prompting_is_greedy_and_costs_more_with_more_in_the_prompt(tmp_path, chat_model):
    config, split = planned(tmp_path, f"model={chat_model}")
    attempts = {one.method: one for one in prompting_attempts(config, split, LAPTOP)}
    assert {one.recipe["decoding"]["temperature"] for one in attempts.values()} == {0}
    for method in ("retrieval", "many-shot"):
        assert attempts[method].seconds < attempts[f"{method}-hints"].seconds
        assert (attempts[method].needs, attempts[f"{method}-hints"].needs) == (None, "phrase-blind")
    assert "GiB of memory" in prompting_attempts(config, split, Machine(Hardware(), 0.001))[0].obstacle


@pytest.mark.parametrize("method", ["scratch", "back-translation", "nllb"])
def test_a_network_is_planned_for_its_hardware(tmp_path, method):
    nllb = save_tiny_nllb(tmp_path / "nllb")
    config, split = planned(tmp_path, f"monolingual.jav={SAMPLE / 'dev.tsv'}", f"nllb.model={nllb}")
    for machine in (LAPTOP, NODE):
        (attempt,) = network_attempts(method, config, split, machine)
        assert attempt.fixed_seconds < attempt.seconds <= attempt.useful_seconds
        assert (attempt.obstacle, attempt.slots) == (None, 1)
        assert parse_recipe(attempt.recipe, method).dev[0].path == str(tmp_path / "data/dev.parquet")


def test_a_small_corpus_is_given_the_time_for_the_presets_fewest_steps(tmp_path):
    def scratch(*overrides):
        (attempt,) = network_attempts("scratch", *planned(tmp_path, *overrides), LAPTOP)
        return attempt.seconds - attempt.fixed_seconds, parse_recipe(attempt.recipe | {"minutes": 1}, "")

    (seconds, recipe), (fixed, _), (short, own) = map(
        scratch, ["seed=0", "scratch.steps=700", "scratch.epochs=12"]
    )
    assert short < seconds == pytest.approx(fixed)
    assert (recipe.min_steps, own.min_steps) == (700, 0)


def test_a_changed_setting_makes_new_rows_of_just_the_methods_that_it_bears_on(tmp_path, chat_model):
    def keys(*overrides):
        given = [f"{part}={SAMPLE / part}.tsv" for part in ("dev", "test")]
        text = f"monolingual.jav={SAMPLE / 'train.tsv'}"
        config, split = planned(tmp_path, f"model={chat_model}", *given, text, *overrides)
        attempts = [*statistical_attempts(config, split), *prompting_attempts(config, split, LAPTOP)]
        for method in ("scratch", "back-translation"):
            attempts += network_attempts(method, config, split, LAPTOP)
        return {one.method: one.key for one in attempts}

    first = keys()
    for override, kept in [("seed=1", set()), ("phrase.lm_order=3", {"scratch"})]:
        assert dict(keys(override).items() & first.items()).keys() == {
            "ibm1",
            "retrieval",
            "many-shot",
            *kept,
        }


def test_a_combination_loads_its_chat_model_once(chat_model):
    spec, folder = zero_shot(name=str(chat_model))
    chat = spec.model_dump(mode="json")
    members = [{"directory": ".", "spec": one} for one in (chat, {"kind": "copy"}, chat | {"repeat": 1})]
    first, _, last = MbrSpec(members=members).load(folder).members
    assert first.engine is last.engine and (first.spec.repeat, last.spec.repeat) == (0, 1)


def test_a_model_in_a_bucket_takes_time_to_download():
    assert download_seconds("s3://bucket/nllb", 10**9) == 50


def test_a_missing_model_stops_only_its_own_methods(tmp_path):
    config, split = planned(tmp_path, f"model={tmp_path}", f"nllb.model={tmp_path / 'none'}")
    obstacles = {one["method"]: one["obstacle"] for one in survey(config, split)["attempts"]}
    assert obstacles.pop("scratch") is None
    assert "monolingual.LANGUAGE" in obstacles["back-translation"] and "has no model" in obstacles["nllb"]
    assert "no .safetensors" in obstacles["retrieval"] == obstacles["many-shot-hints"]


def test_a_prompted_and_a_neural_row_each_translate_from_a_copy(tmp_path, chat_model):
    overrides = ["methods=retrieval-hints,back-translation", "held_out_pairs=3", f"scratch={TINY}"]
    overrides += ["retrieval.decoding.max_tokens=3", f"monolingual.jav={SAMPLE / 'dev.tsv'}"]
    result = lrmt.run_auto(
        DATA["train"], overrides, source="eng", target="jav", model=chat_model, out=tmp_path / "a"
    )
    assert {row["method"] for row in result.board.rows} == {"retrieval-hints", "back-translation", "copy"}, (
        result.warnings
    )
    copy = shutil.move(tmp_path / "a", tmp_path / "b")
    source = Folder.at(copy).read_table("data/test.parquet")["source"].to_pylist()
    for row in result.board.rows[:2]:
        (stored,) = (copy / "translations").glob(f"{row['cell']}-*")
        served = lrmt.load_translator(copy / "methods" / row["method"]).translate(source, "eng", "jav")
        assert [one.hypothesis for one in served] == Folder.at(stored.parent).read_table(stored.name)[
            "hypothesis"
        ].to_pylist()
        assert row["bytes"] and row["sentences_a_second"]
    network = json.loads((copy / "methods/back-translation/run.json").read_text())["config"]["model"]
    assert 0 < network["deadline"] - time.time() < 30 * 60 and network["closing_tokens"] > 0
    hints = json.loads((copy / "methods/retrieval-hints/best.json").read_text())["directions"]["jav-eng"][
        "spec"
    ]["hints"]
    assert hints["dictionary"] and hints["retrieval"] and hints["draft"]["kind"] == "phrase"
