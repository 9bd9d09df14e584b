"""How a model runs on given hardware for prompts of a given length: engine, precision, attention, GPUs."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from lrmt.engines.base import Engine
from lrmt.engines.card import SHARED_PREFIX_ARCHITECTURES, ModelCard
from lrmt.engines.sharding import GIB, Sharding, choose_sharding, gib_per_gpu, kv_gib, weights_gib
from lrmt.engines.vllm import VllmEngine, engine_arguments, has_vllm
from lrmt.errors import InputError
from lrmt.storage import Folder
from lrmt.translators.model import Model

ENDLESS_WINDOW = 1 << 40
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Hardware:
    device: Literal["cpu", "cuda"] = "cpu"
    """What computes. GPUs can be scheduled without it being `cuda`, to rehearse a sweep."""
    gpus: int = 0
    gpus_per_node: int = 0
    gpu_gib: float = 0.0
    cpus_per_replica: int = 1
    cpu_replicas: int = 1
    has_bfloat16: bool = False
    has_vllm: bool = False
    memory_gib: float | None = None
    """What one replica without GPUs can have, if that is known."""

    @classmethod
    def of_this_process(cls) -> "Hardware":
        import torch

        from lrmt.engines.shared_prefix.kernels import has_fast_bfloat16

        if not (gpus := torch.cuda.device_count()):
            return cls.of_this_cpu()
        gib = torch.cuda.get_device_properties(0).total_memory / GIB
        return cls(
            "cuda", gpus, gpus, gib, has_bfloat16=has_fast_bfloat16(torch.device("cuda")), has_vllm=has_vllm()
        )

    @classmethod
    def of_this_cpu(cls) -> "Hardware":
        import torch

        from lrmt.engines.shared_prefix.kernels import has_fast_bfloat16

        return cls(
            cpus_per_replica=torch.get_num_threads(),
            has_bfloat16=has_fast_bfloat16(torch.device("cpu")),
            memory_gib=machine_memory_gib(),
        )


def machine_memory_gib() -> float:
    """This machine's memory, or its container's limit."""
    limits = [psutil.virtual_memory().total]
    for file in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limits) / GIB


@dataclass(frozen=True)
class Setup:
    """A kind of replica. Rungs with the same setup can run on the same one."""

    model: Model
    engine: str
    dtype: str | None = None
    device: str = "cpu"
    sharding: Sharding = Sharding()  # noqa: RUF009
    gpus: int = 0

    def load(
        self,
        folder: Folder,
        stop_ids: Collection[int],
        window: int,
        max_batch: int | None = None,
        max_prefixes: int = 1,
        has_bundles: bool = False,
    ) -> Engine:
        model, max_batch = self.model, max_batch or self.model.max_batch
        if model.is_remote:
            from lrmt.engines.openai_api import OpenAIEngine

            return OpenAIEngine(model.name, model.concurrency, model.reasoning_effort)
        assert self.dtype
        weights = model.location(folder), model.hub_revision, self.dtype, self.device
        if self.engine == "vllm":
            arguments = engine_arguments(*weights, window, max_batch, self.sharding, has_bundles)
            return VllmEngine(arguments, self.device, stop_ids)
        from lrmt.engines.shared_prefix.loading import load_engine

        engine = load_engine(*weights, stop_ids, window, max_batch, is_plain=model.attention == "plain")
        engine.max_prefixes = max_prefixes
        return engine


def window_of(model: Model, card: ModelCard | None) -> int:
    """Within a sliding window attention is ordinary, and examples before it would hardly be seen."""
    limits = (model.window, card and card.positions, card and card.sliding_window)
    return min((limit for limit in limits if isinstance(limit, int)), default=ENDLESS_WINDOW)


def attention_of(
    model: Model, card: ModelCard | None, num_tokens: int
) -> Literal["full", "dual-chunk", "plain"]:
    if card is None or not card.needs_dual_chunk(num_tokens):
        return "full"
    return "plain" if model.attention == "plain" else "dual-chunk"


def choose_setup(model: Model, card: ModelCard | None, num_tokens: int, hardware: Hardware) -> Setup:
    """The setup for prompts and outputs of `num_tokens`, or an error that says what would make them fit."""
    if card is None:
        return Setup(model, "openai")
    engine = model.engine
    dtype = model.dtype if model.dtype != "auto" else "bfloat16" if hardware.has_bfloat16 else "float32"
    has_flash_attention = hardware.has_bfloat16 and dtype != "float32"
    if attention_of(model, card, num_tokens) == "dual-chunk":
        engine = "shared-prefix"
    elif engine == "auto":
        is_possible = hardware.device == "cuda" and hardware.has_vllm and has_flash_attention
        engine = "vllm" if is_possible else "shared-prefix"
    elif engine == "vllm" and hardware.device == "cuda" and not has_flash_attention:
        raise InputError(
            "vLLM's cascade attention needs 16-bit numbers and an Ampere GPU or newer; use engine=auto"
        )
    if engine == "shared-prefix" and card.architecture not in SHARED_PREFIX_ARCHITECTURES:
        known = ", ".join(SHARED_PREFIX_ARCHITECTURES)
        raise InputError(f"{model.name} is a {card.architecture} model; without vLLM, lrmt runs {known}")
    sharding = (
        Sharding(model.tensor_parallel or 1, model.pipeline_parallel or 1) if engine == "vllm" else Sharding()
    )
    if not hardware.gpus:
        _check_memory(model, card, num_tokens, dtype, hardware.memory_gib)
        return Setup(model, engine, dtype, "cpu", sharding)
    if engine == "vllm" and not (model.tensor_parallel or model.pipeline_parallel):
        sharding = (
            choose_sharding(card, num_tokens, dtype, hardware.gpu_gib, hardware.gpus_per_node) or sharding
        )
    setup = Setup(model, engine, dtype, hardware.device, sharding, sharding.size)
    _check_fit(setup, card, num_tokens, hardware)
    return setup


def _check_memory(model: Model, card: ModelCard, num_tokens: int, dtype: str, gib: float | None) -> None:
    """Only what is sure to be needed, so that nothing is refused that could run."""
    weights, kv = weights_gib(card, dtype), kv_gib(card, num_tokens, dtype)
    if gib is not None and weights + kv > gib:
        remedy = "smaller budgets" if weights < gib else "a smaller model"
        raise InputError(
            f"{model.name} at {num_tokens:,} tokens has {weights:.1f} GiB of weights and {kv:.1f} GiB of KV "
            f"cache in {dtype}, and a replica has {gib:.1f} GiB of memory; it needs more, or {remedy}"
        )


def _check_fit(setup: Setup, card: ModelCard, num_tokens: int, hardware: Hardware) -> None:
    assert setup.dtype
    needed_gib = gib_per_gpu(card, num_tokens, setup.dtype, setup.sharding)
    if needed_gib > hardware.gpu_gib:
        remedies = [f"GPUs of {math.ceil(needed_gib)} GiB"]
        if setup.engine == "vllm":
            remedies.append("more tensor_parallel or pipeline_parallel")
        elif attention_of(setup.model, card, num_tokens) == "dual-chunk":
            remedies.append("attention=plain, which vLLM can shard")
        else:
            remedies.append("engine=vllm, which can shard it")
    elif setup.gpus > hardware.gpus:
        remedies = [f"{setup.gpus} GPUs ({setup.sharding})"]
    else:
        return
    raise InputError(
        f"{setup.model.name} at {num_tokens:,} tokens has {kv_gib(card, num_tokens, setup.dtype):.1f} GiB "
        f"of KV cache and does not fit {hardware.gpus} × {hardware.gpu_gib:.0f} GiB; "
        f"it needs {', or '.join(remedies)}, "
        "or smaller budgets, or cluster.device=cpu"
    )
