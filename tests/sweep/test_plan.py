import socket

import pytest
from transformers import AutoConfig

from lrmt.engines.card import KNOWN_CARDS, ModelCard
from lrmt.engines.sharding import Sharding, kv_gib, weights_gib
from lrmt.engines.vllm import engine_arguments
from lrmt.ray_runtime import NodeType
from lrmt.sweep.cluster import find_hardware, has_room, placement
from lrmt.sweep.config import Cluster
from lrmt.sweep.plan import plan_sweep
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup, attention_of, choose_setup
from tests.tiny_models import tiny_model

QWEN, NEMOTRON = KNOWN_CARDS


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("LRMT_CACHE", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: pytest.fail(f"looked up {address}"))


@pytest.mark.parametrize(("name", "kv", "weights"), [(QWEN, 53.4, 14.2), (NEMOTRON, 122.1, 15.0)])
def test_memory_at_a_million_tokens(name, kv, weights):
    card = KNOWN_CARDS[name]
    assert (kv_gib(card, 10**6, "bfloat16"), weights_gib(card, "bfloat16")) == pytest.approx(
        (kv, weights), abs=0.05
    )


def test_a_card_counts_the_weights_that_transformers_makes():
    model = tiny_model("qwen3", head_dim=32)
    matrices = sum(parameter.numel() for parameter in model.parameters() if parameter.dim() == 2)
    assert ModelCard.from_config(model.config).num_parameters == matrices


@pytest.mark.parametrize(
    ("name", "tokens", "gpus_per_node", "gib", "tensor", "pipeline", "strategy"),
    [
        (QWEN, 131_072, 8, 79.6, 1, 1, "STRICT_PACK"),
        (QWEN, 1_010_000, 8, 79.6, 1, 1, "STRICT_PACK"),
        (QWEN, 1_010_000, 8, 40, 4, 1, "STRICT_PACK"),
        (QWEN, 1_010_000, 2, 40, 2, 2, "PACK"),
        (NEMOTRON, 262_144, 8, 79.6, 1, 1, "STRICT_PACK"),
        (NEMOTRON, 524_288, 8, 79.6, 2, 1, "STRICT_PACK"),
        (NEMOTRON, 1_048_576, 8, 79.6, 4, 1, "STRICT_PACK"),
        (NEMOTRON, 1_048_576, 1, 79.6, 1, 3, "PACK"),
    ],
)
def test_bundles_and_parallel_sizes_that_reach_vllm(
    name, tokens, gpus_per_node, gib, tensor, pipeline, strategy
):
    hardware = Hardware("cuda", 16, gpus_per_node, gib, cpus_per_replica=4, has_bfloat16=True, has_vllm=True)
    setup = choose_setup(Model(name=name, attention="plain"), KNOWN_CARDS[name], tokens, hardware)
    assert (setup.engine, setup.sharding) == ("vllm", Sharding(tensor, pipeline))
    others = [{"GPU": 1}] * (tensor * pipeline - 1)
    assert placement(setup, hardware) == ([{"GPU": 1, "CPU": 4}, *others], strategy)
    asked = name, None, setup.dtype, setup.device, tokens, 256, setup.sharding
    arguments = engine_arguments(*asked, has_bundles=True)
    assert (arguments["tensor_parallel_size"], arguments["pipeline_parallel_size"]) == (tensor, pipeline)
    assert arguments["distributed_executor_backend"] == ("ray" if others else "uni")
    assert engine_arguments(*asked)["distributed_executor_backend"] == ("mp" if others else "uni")


@pytest.mark.parametrize(
    ("gpus", "nodes", "fits"),
    [(4, [8], True), (4, [2, 2], False), (4, [], False), (16, [8, 8], True), (16, [8], False)],
)
def test_whether_the_nodes_that_are_left_hold_a_replica(gpus, nodes, fits):
    left = [NodeType({"CPU": 16}), *(NodeType({"CPU": 32, "GPU": size}) for size in nodes)]
    setup = Setup(Model(name=NEMOTRON), "vllm", gpus=gpus)
    assert has_room(setup, Hardware("cuda", 16, 8, cpus_per_replica=4), left) == fits


def test_long_qwen_rungs_use_dual_chunks_unless_plain_is_chosen():
    for overrides, expected in (
        ([], ("shared-prefix", "dual-chunk")),
        (["models.0.attention=plain"], ("vllm", "plain")),
    ):
        rungs = plan_sweep("many-shot", overrides).rungs
        used = {
            tokens: (setup.engine, attention_of(setup.model, KNOWN_CARDS[QWEN], length))
            for (name, tokens), (setup, length) in rungs.items()
            if name == QWEN
        }
        assert (used[131_072], used[524_288]) == (("vllm", "full"), expected)


def test_the_papers_plan_needs_no_network_and_no_corpus(cli):
    result = cli("sweep", "many-shot", "--plan")
    assert result.returncode == 0
    # 2 models × 4 corpora × 2 languages × 15 budgets × 4 directions × (10 test and 6 dev cells)
    for expected in (
        "Cells: 15,360",
        "53.94",
        "TP 4 × PP 1",
        "GPU-hours",
        "Estimate",
        "assumed to fill",
        "cc100",
    ):
        assert expected in result.stdout


@pytest.mark.parametrize(
    ("override", "remedy"), [("cluster.gpus=2", "4 GPUs"), ("cluster.gpu_memory_gib=40", "attention=plain")]
)
def test_a_rung_that_cannot_fit_is_refused_with_what_would_fit(cli, override, remedy):
    result = cli("sweep", "many-shot", override, "--plan")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert remedy in result.stderr


@pytest.mark.parametrize(("gib", "remedy"), [(64, "smaller budgets"), (8, "a smaller model")])
def test_a_rung_that_passes_a_cpus_memory_is_refused(cli, gib, remedy):
    result = cli("sweep", "many-shot", "cluster.device=cpu", f"cluster.memory_gib={gib}", "--plan")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"{gib}.0 GiB of memory; it needs more, or {remedy}" in result.stderr


def test_replicas_on_one_machine_share_its_memory(embedded_ray):
    alone, two = (find_hardware(Cluster(replicas=count)).memory_gib for count in (1, 2))
    assert alone == 2 * two == Hardware.of_this_cpu().memory_gib


def test_cards_of_other_architectures():
    mixtral, gemma, mistral = (
        ModelCard.from_config(AutoConfig.for_model(name)) for name in ("mixtral", "gemma3_text", "mistral")
    )
    assert mixtral.num_parameters == pytest.approx(46.7e9, rel=0.01)
    assert (gemma.sliding_window, mistral.sliding_window) == (None, 4096)


@pytest.mark.parametrize(("dtype", "has_bfloat16"), [("float32", True), ("float16", False)])
def test_vllm_is_not_chosen_where_flash_attention_cannot_run(dtype, has_bfloat16):
    hardware = Hardware("cuda", 1, 1, 80, has_bfloat16=has_bfloat16, has_vllm=True)
    assert (
        choose_setup(Model(name=QWEN, dtype=dtype), KNOWN_CARDS[QWEN], 100, hardware).engine
        == "shared-prefix"
    )


def test_a_laptop_gpu_that_torch_cannot_use_is_ignored(monkeypatch):
    monkeypatch.setattr("torch.version.cuda", None)
    monkeypatch.setattr("lrmt.sweep.cluster.running_nodes", lambda: [NodeType({"CPU": 8, "GPU": 1})])
    monkeypatch.setattr("lrmt.sweep.cluster.autoscaler_node_types", list)
    hardware = find_hardware(Cluster())
    assert (hardware.device, hardware.cpus_per_replica) == ("cpu", 8)
