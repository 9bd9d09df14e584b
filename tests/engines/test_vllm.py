"""The vLLM adapter on vLLM's real CPU build, inside the sweep's own Ray actors."""

import os
import subprocess
from itertools import pairwise

import pytest

from benchmarks.vllm_cpu import SETTINGS, vllm_python
from lrmt.engines.vllm import check_settings
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.runs.folder import Run
from lrmt.translators.spec import parse_spec
from tests.tiny_models import save_tiny_model

BUDGETS = (0, 256, 512, 1024)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One model twice: whole, and sharded over two workers. Its config has the key that vLLM cannot load."""
    folder = tmp_path_factory.mktemp("vllm")
    chunks = {"chunk_size": 4096, "local_size": 64, "original_max_position_embeddings": 4096}
    shape = {
        "hidden_size": 128,
        "intermediate_size": 128,
        "head_dim": 32,
        "dual_chunk_attention_config": chunks,
    }
    whole, sharded = (save_tiny_model(folder / name, "qwen2", **shape) for name in ("whole", "sharded"))
    (folder / "sharded/note.txt").write_text("Other files make it another model, with cells of its own.")
    common = "engine: vllm, dtype: float32"
    words = [
        f"models=[{{name: {whole}, {common}}}, {{name: {sharded}, {common}, tensor_parallel: 2}}]",
        f"budgets={list(BUDGETS)}",
        *("test_sentences=6", "dev_sentences=2", "decoding.max_tokens=8"),
    ]
    result = subprocess.run(
        [vllm_python(), "-m", "lrmt", "sweep", "quickstart", *words, "--out", folder / "run"],
        env=os.environ | SETTINGS | {"VLLM_CPU_KVCACHE_SPACE": "1"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    return Run.open(folder / "run")


def rows(run, model, budget, **wanted):
    cells = [cell for cell in run.cells() if cell.budget == budget and cell.model.endswith(model)]
    cells = [cell for cell in cells if all(getattr(cell, key) == value for key, value in wanted.items())]
    assert {cell.engine for cell in cells} == {"vllm"}
    return cells[0], [row for cell in cells for row in run.rows(run.parts()[cell.id]).to_pylist()]


def test_each_rung_reuses_the_one_below(run):
    for below, above in pairwise(BUDGETS[1:]):
        (lower, _), (upper, translated) = rows(run, "whole", below), rows(run, "whole", above)
        first, *others = sorted(row["cached_tokens"] for row in translated)
        assert lower.demonstration_tokens - 32 <= first < upper.demonstration_tokens
        assert min(others) >= upper.demonstration_tokens - 32


def test_sharded_output_equals_unsharded(run):
    assert {engine["tensor_parallel_size"] for engine in run.manifest()["engines"]} == {1, 2}
    for budget in BUDGETS:
        whole, sharded = (
            [row["raw_output"] for row in rows(run, name, budget)[1]] for name in ("whole", "sharded")
        )
        assert whole == sharded


def test_output_equals_that_of_the_shared_prefix_engine(run):
    cell, translated = rows(run, "whole", 1024, split="test", direction="eng-jav")
    spec = run.translators()[cell.translator]
    translator = parse_spec(spec | {"model": spec["model"] | {"engine": "shared-prefix"}}).load(run.folder)
    ours = translator.translate([row["source"] for row in translated], *map(resolve_language, ("eng", "jav")))
    assert [one.raw_output for one in ours] == [row["raw_output"] for row in translated]
    assert len({one.raw_output for one in ours}) > 1


def test_a_flag_that_did_not_take_is_an_error(run):
    """The CPU build turns cascade attention off without a word, as a GPU build can."""
    resolved, asked = (
        run.manifest()["engines"][0],
        {"enable_prefix_caching": True, "disable_cascade_attn": False},
    )
    check_settings(asked, resolved, "cpu")
    with pytest.raises(InputError, match="disable_cascade_attn=True"):
        check_settings(asked, resolved, "cuda")


SWAP = """
import sys, weakref
from lrmt.languages import resolve_language
from lrmt.translators.kinds.prompted import zero_shot

def load(name, max_tokens):
    spec, folder = zero_shot({"max_tokens": max_tokens}, name=name, engine="vllm", dtype="float32")
    return spec.load(folder)

first, alike, other = load(sys.argv[1], 4), load(sys.argv[1], 3), load(sys.argv[2], 4)
question = ["Good morning"], resolve_language("eng"), resolve_language("jav")
before = first.translate(*question)
assert first.engine is alike.engine
runner = first.engine.engine.model_executor.driver_worker.model_runner
held = weakref.ref(runner.model), weakref.ref(runner.kv_caches[0])
del runner
assert other.translate(*question)[0].raw_output == before[0].raw_output
assert all(memory() is None for memory in held)
"""


def test_a_process_shares_one_engine_and_frees_it_for_another_model(run):
    models = [f"{run.folder}/../{name}" for name in ("whole", "sharded")]
    environment = os.environ | SETTINGS | {"VLLM_CPU_KVCACHE_SPACE": "1"}
    subprocess.run([vllm_python(), "-c", SWAP, *models], env=environment, check=True, timeout=600)
