"""Reading a model in the Hugging Face layout, with no code of its own run."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import M2M100ForConditionalGeneration
from transformers.utils import logging

from lrmt.errors import InputError


def load_model(checkpoint: Path, **config: Any) -> Any:
    """In float32. The hub has NLLB only in torch's format, of which `weights_only` reads tensors alone."""
    try:
        with no_progress_bars():
            loaded: Any = M2M100ForConditionalGeneration.from_pretrained(
                checkpoint, dtype=torch.float32, weights_only=True, output_loading_info=True, **config
            )
    except (OSError, RuntimeError, ValueError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"cannot read the weights in {checkpoint}: {reason}") from error
    model, found = loaded
    if missing := sorted(found["missing_keys"]):  # transformers would fill them with random numbers
        raise InputError(f"the weights in {checkpoint} lack {missing[0]}")
    return model


@contextmanager
def no_progress_bars() -> Iterator[None]:
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()
