"""Long prefixes: attending to one copy for the whole batch, beside attending to it sequence by sequence.

The model has Qwen2.5-7B's shape and random weights, and the prefix's KV cache is random too, since both
sides would prefill it alike. The peer is the same engine but for one call: when decoding, each sequence
reads the prefix for itself, as under prefix caching. Tails and 48 output tokens are timed.

It needs only torch and transformers. Without a GPU it runs a shrunken shape in float32.
"""

import argparse
import json
import random
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from transformers import AutoModelForCausalLM, Qwen2Config

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from lrmt.engines.base import Prefix, Request, TokenIds
from lrmt.engines.shared_prefix import attention, kernels
from lrmt.engines.shared_prefix.cache import Segment
from lrmt.engines.shared_prefix.engine import Finished, SharedPrefixEngine

SHAPE = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
QWEN, SHRUNKEN = (28, 3584, 18944, 28, 4, 152064), (2, 896, 2048, 7, 1, 4096)
TAIL_TOKENS, OUTPUT_TOKENS = 32, 48


class Engine(SharedPrefixEngine):
    is_per_sequence = False

    def _fill(self, segment: Segment, ids: TokenIds, num_kept: int = 0) -> None:
        segment.cache.resize(len(ids), keep=0)
        for layer in segment.cache.layers:
            layer.normal_()
        segment.ids = ids

    def _decode(self) -> Finished:
        if not self.is_per_sequence:
            return super()._decode()
        with patch.object(attention, "attend_to_shared", attend_per_sequence):
            return super()._decode()


def attend_per_sequence(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
) -> tuple[torch.Tensor, ...]:
    """The keys are still one copy in memory, and the seven heads of a group still read them together."""
    query = query[0].unflatten(1, (-1, 7)).transpose(0, 1)
    key, value = (part.expand(len(query), -1, -1, -1) for part in (key, value))
    return tuple(
        part.transpose(0, 1).flatten(1, 2)[None] for part in kernels.attend(query, key, value, scale)
    )


def seconds(engine: Engine, prefix: Prefix, sentences: int, is_per_sequence: bool) -> float:
    draws = random.Random(0)
    tails = [tuple(draws.choices(range(4096), k=TAIL_TOKENS)) for _ in range(sentences)]
    engine.is_per_sequence = is_per_sequence
    engine.generate(
        [Request(prefix, tail, max_tokens=2) for tail in tails[:2]]
    )  # fills the cache, and warms up
    start = time.perf_counter()
    engine.generate([Request(prefix, tail, max_tokens=OUTPUT_TOKENS) for tail in tails])  # waits for the GPU
    return time.perf_counter() - start


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    is_gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--sentences", type=int, default=128 if is_gpu else 64)
    parser.add_argument(
        "--powers", type=int, nargs="+", default=[13, 15, 17, 18, 19, 20] if is_gpu else [11, 13, 15, 16]
    )
    options = parser.parse_args()
    dtype = torch.bfloat16 if is_gpu and kernels.has_fast_bfloat16(device) else torch.float32
    config = Qwen2Config(**dict(zip(SHAPE, QWEN if is_gpu else SHRUNKEN, strict=True)))
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval().requires_grad_(False)
    engine = Engine(model, [], window=1 << 21)
    where = (
        torch.cuda.get_device_name() if is_gpu else "No GPU: a shrunken shape (2 layers, 896 wide) on the CPU"
    )
    print(f"{where}, {dtype}, {options.sentences} sentences.")
    print(f"{'prefix':>9} {'per sequence s':>15} {'shared s':>9} {'ratio':>6}")
    rows = []
    for power in options.powers:
        prefix = Prefix(np.zeros(1 << power, np.int32))
        peer, ours = (seconds(engine, prefix, options.sentences, side) for side in (True, False))
        print(f"{len(prefix):9} {peer:15.2f} {ours:9.2f} {peer / ours:6.2f}", flush=True)
        rows.append(
            {
                "prefix": len(prefix),
                "per_sequence_seconds": peer,
                "shared_seconds": ours,
                "ratio": peer / ours,
            }
        )
    if options.json:
        long = [row for row in rows if row["prefix"] >= 1 << 17] or rows[-1:]
        print(
            json.dumps(
                {"ratio": min(row["ratio"] for row in long), "is_shrunken": not is_gpu, "prefixes": rows}
            )
        )


if __name__ == "__main__":
    main()
