"""The shared-prefix engine on a model from the hub or a folder."""

import sys
from collections.abc import Collection

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from lrmt.allocator import reuse_freed_memory
from lrmt.engines.shared_prefix.dual_chunk import DualChunk
from lrmt.engines.shared_prefix.engine import SharedPrefixEngine
from lrmt.errors import InputError


def load_engine(
    name: str,
    revision: str | None,
    dtype: str,
    device: str,
    stop_ids: Collection[int],
    window: int,
    max_batch: int = 256,
    is_plain: bool = False,
) -> SharedPrefixEngine:
    """`is_plain` turns off the Dual Chunk Attention that the model's config may ask for."""
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(
        name, revision=revision, dtype=getattr(torch, dtype), use_safetensors=True, trust_remote_code=False
    )
    if model.config.hidden_act != "silu" or model.model.rotary_emb.rope_type == "longrope":
        raise InputError(
            f"the shared-prefix engine lacks the activation or rotary scaling of {name}; use vllm"
        )
    chunks = DualChunk.from_config(
        None if is_plain else getattr(model.config, "dual_chunk_attention_config", None)
    )
    model = model.to(device).eval().requires_grad_(False)
    engine = SharedPrefixEngine(model, stop_ids, window, chunks, max_batch)
    if device == "cpu":
        reuse_freed_memory()
    return engine
