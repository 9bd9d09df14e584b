"""Seconds of work, estimated from a model's arithmetic, for the scheduler, the plan and the time left."""

from collections.abc import Hashable

from lrmt.engines.card import ModelCard
from lrmt.sweep.tasks import Costs, Task, cut_rung
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup, attention_of

# Assumed, not measured: 40% of an H100's bf16 peak, and half of that for short sentences' dense layers.
GPU_FLOPS, GPU_SENTENCE_SHARE, GPU_BYTES_PER_SECOND, GPU_START_SECONDS = 4e14, 0.5, 3e12, 120.0
TENSOR_PARALLEL_EFFICIENCY = 0.9
CPU_FLOPS_PER_CORE, CPU_START_SECONDS = 6e10, 15.0
API_SECONDS = 2.0
TAIL_TOKENS, OUTPUT_TOKENS = 60, 50


def estimate_costs(setup: Setup, card: ModelCard | None, hardware: Hardware, max_tokens: int) -> Costs:
    if card is None:  # one replica, so that `concurrency` is what the server sees
        return Costs(slots=0, sentence_seconds=API_SECONDS / setup.model.concurrency, max_replicas=1)
    flops, share, start = CPU_FLOPS_PER_CORE * hardware.cpus_per_replica, 1.0, CPU_START_SECONDS
    if setup.gpus:
        flops = GPU_FLOPS * setup.gpus * (TENSOR_PARALLEL_EFFICIENCY if setup.gpus > 1 else 1)
        share, start = GPU_SENTENCE_SHARE, GPU_START_SECONDS
    outputs = min(OUTPUT_TOKENS, max_tokens)
    dense = (
        TAIL_TOKENS + outputs
    ) * card.num_layer_parameters + outputs * card.vocabulary_size * card.hidden_size
    return Costs(
        slots=setup.gpus or 1,
        start_seconds=start,
        token_seconds=2 * card.num_layer_parameters / flops,
        pair_seconds=4 * card.num_layers * card.num_heads * card.head_size / flops,
        sentence_seconds=2 * dense / (flops * share),
        sentence_tokens=TAIL_TOKENS + outputs,
    )


def rung_tasks(
    ladder: Hashable,
    level: int,
    setup: Setup,
    costs: Costs,
    prefix_tokens: int,
    extends: bool,
    num_sentences: int,
    num_sequences: int,
) -> list[Task]:
    seconds = costs.sentences(num_sequences, prefix_tokens)
    return cut_rung(
        Task(ladder, level, range(num_sentences), setup, prefix_tokens, seconds, extends), num_sequences
    )


def extends_lower_rungs(model: Model, card: ModelCard | None, prefix_tokens: int) -> bool:
    """Dual Chunk Attention scales keys by the prompt's length, so under it no cache carries over."""
    return attention_of(model, card, prefix_tokens) != "dual-chunk"
