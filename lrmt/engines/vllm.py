"""vLLM 0.31 with prefix caching and cascade attention."""

import os
from collections import deque
from collections.abc import Callable, Collection, Sequence
from importlib.util import find_spec
from itertools import count
from typing import Any

from lrmt.engines.base import Completion, Engine, Prefix, Request, refuse_overlong
from lrmt.engines.sharding import USABLE_SHARE, Sharding
from lrmt.errors import InputError

ENVIRONMENT = {
    "VLLM_USE_V2_MODEL_RUNNER": "0",  # the newer runner ignores cascade attention without a word
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # or each request's whole prompt is serialised to another process
    "VLLM_USE_FLASHINFER_SAMPLER": "0",  # compiled with nvcc at the start, for a top-k that is never asked
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # standard output is for translations
}
# On a CPU, vLLM otherwise takes most of the machine's memory for its cache.
CPU_DEFAULTS = {"VLLM_CPU_KVCACHE_SPACE": "4", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}


def has_vllm() -> bool:
    return find_spec("vllm") is not None


def require_vllm() -> None:
    if not has_vllm():
        raise InputError("the vllm engine is not installed: pip install 'lrmt[vllm]'")


def drop_dual_chunk(config: Any) -> Any:
    """vLLM 0.31 cannot load a model whose config has this key, not even as None."""
    if hasattr(config, "dual_chunk_attention_config"):
        del config.dual_chunk_attention_config
    return config


def engine_arguments(
    name: str,
    revision: str | None,
    dtype: str,
    device: str,
    window: int,
    max_batch: int,
    sharding: Sharding,
    has_bundles: bool = False,
) -> dict[str, Any]:
    """The EngineArgs of a replica. `has_bundles` if its GPUs are those of a placement group, not its own."""
    # Without bundles, the Ray executor would ask for more GPUs, or start a Ray of its own.
    executor = "uni" if sharding.size == 1 else "ray" if has_bundles and device != "cpu" else "mp"
    arguments = {
        "model": name,
        "revision": revision,
        "dtype": dtype,
        "trust_remote_code": False,
        "load_format": "safetensors",
        "skip_tokenizer_init": True,
        "generation_config": "vllm",  # the model's own would add a repetition penalty and top-k unasked
        "hf_overrides": drop_dual_chunk,
        "max_model_len": window,
        "max_num_seqs": max_batch,
        "enable_prefix_caching": True,
        "disable_cascade_attn": False,
        # Each request walks the prefix's blocks on the host, and computes its unfilled last block again.
        "block_size": 64 if window > 1 << 17 else 32,
        "tensor_parallel_size": sharding.tensor_parallel,
        "pipeline_parallel_size": sharding.pipeline_parallel,
        "distributed_executor_backend": executor,
        "disable_log_stats": True,
    }
    if device == "cpu":
        return arguments | {"enforce_eager": True}
    return arguments | {
        "attention_backend": "FLASH_ATTN",
        "gpu_memory_utilization": USABLE_SHARE,
        "max_num_batched_tokens": max(8192, max_batch),
    }


def resolved_settings(config: Any) -> dict[str, Any]:
    """What a VllmConfig ended up with, in the words of `engine_arguments`."""
    backend = config.attention_config.backend
    return {
        "dtype": str(config.model_config.dtype).removeprefix("torch."),
        "max_model_len": config.model_config.max_model_len,
        "enable_prefix_caching": config.cache_config.enable_prefix_caching,
        "disable_cascade_attn": config.model_config.disable_cascade_attn or config.use_v2_model_runner,
        "attention_backend": backend and backend.name,
        "block_size": config.cache_config.block_size,
        "tensor_parallel_size": config.parallel_config.tensor_parallel_size,
        "pipeline_parallel_size": config.parallel_config.pipeline_parallel_size,
    }


def check_settings(asked: dict[str, Any], resolved: dict[str, Any], device: str) -> None:
    """Some flags fail silently, and a sweep without them would cost many times as much."""
    excused = ("disable_cascade_attn",) if device == "cpu" else ()  # the CPU build has no such kernel
    for key, value in resolved.items():
        if key in asked and key not in excused and value != asked[key]:
            raise InputError(f"vLLM started with {key}={value}, not {asked[key]}; lrmt needs vllm 0.31")


class VllmEngine(Engine):
    def __init__(self, arguments: dict[str, Any], device: str, stop_ids: Collection[int]) -> None:
        os.environ.update(ENVIRONMENT)
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "INFO" if os.environ.get("LRMT_VERBOSE") else "ERROR")
        if device == "cpu":
            os.environ.update(CPU_DEFAULTS | dict(os.environ))
        require_vllm()
        from vllm import EngineArgs, LLMEngine

        self.engine = LLMEngine.from_engine_args(EngineArgs(**arguments))
        self._settings = resolved_settings(self.engine.vllm_config)
        check_settings(arguments, self._settings, device)
        self.stop_ids, self.window, self.max_batch = (
            list(stop_ids),
            arguments["max_model_len"],
            arguments["max_num_seqs"],
        )
        self._waiting: deque[Request] = deque()
        self._running: dict[str, Request] = {}
        self._names = map(str, count())
        self._prefix, self._prefix_ids, self._prefix_hashes = Prefix(), list[int](), list[bytes]()
        core = self.engine.engine_core.engine_core
        core.request_block_hasher = self._hash_prefix_once(core.request_block_hasher)

    def settings(self) -> dict[str, object]:
        return self._settings

    def close(self) -> None:
        """vLLM freezes the heap and pins its core, so the garbage collector would never free it."""
        self.engine.engine_core.shutdown()
        del self.engine

    def submit(self, requests: Sequence[Request]) -> None:
        self._waiting.extend(requests)

    def step(self) -> list[tuple[Request, Completion]]:
        finished = []
        # vLLM keeps a list of every request's whole prompt, so it gets only those that it can run.
        while self._waiting and len(self._running) < self.max_batch:
            request = self._waiting.popleft()
            if refusal := refuse_overlong(request, self.window):
                finished.append((request, refusal))
            else:
                self._add(request)
        for output in self.engine.step() if self._running else ():
            if output.finished:
                request = self._running.pop(output.request_id)
                finished.append((request, self._completion(request, output)))
        return finished

    def _add(self, request: Request) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        if request.prefix is not self._prefix:
            self._prefix, self._prefix_ids, self._prefix_hashes = (
                request.prefix,
                request.prefix.ids.tolist(),
                [],
            )
        parameters = SamplingParams(
            temperature=request.temperature or 0.0,
            seed=request.seed if request.temperature else None,
            max_tokens=request.max_tokens,
            ignore_eos=request.ignore_eos,
            stop_token_ids=[] if request.ignore_eos else self.stop_ids,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        name = next(self._names)
        self.engine.add_request(name, {"prompt_token_ids": [*self._prefix_ids, *request.tail]}, parameters)
        self._running[name] = request

    def _hash_prefix_once(
        self, hash_new_blocks: Callable[[Any], list[bytes]]
    ) -> Callable[[Any], list[bytes]]:
        """vLLM hashes each request's whole prompt. The hashes are chained, so a prefix's can be kept."""
        block_size = self._settings["block_size"]

        def hasher(request: Any) -> list[bytes]:
            if request.block_hashes or request.num_output_tokens:  # it is running, not being added
                return hash_new_blocks(request)
            request.block_hashes.extend(self._prefix_hashes)
            hashes = hash_new_blocks(request)
            self._prefix_hashes = self._prefix_hashes or hashes[: len(self._prefix) // block_size]
            return hashes

        return hasher

    def _completion(self, request: Request, output: Any) -> Completion:
        (result,) = output.outputs
        if result.finish_reason not in ("stop", "length"):
            return Completion(
                "error", error=f"vLLM ended it with '{result.finish_reason}'", is_retryable=True
            )
        token_ids = list(result.token_ids)
        return Completion(
            result.finish_reason,
            token_ids[:-1] if result.finish_reason == "stop" else token_ids,
            prompt_tokens=request.num_prompt_tokens,
            cached_tokens=output.num_cached_tokens or 0,
            output_tokens=len(token_ids),
        )
