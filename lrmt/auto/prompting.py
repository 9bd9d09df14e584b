"""The attempts that prompt a chat model: each is a sweep with few cells."""

from dataclasses import dataclass, replace
from typing import Any

from lrmt.auto.attempts import BLIND, Attempt
from lrmt.auto.machine import Machine, download_seconds
from lrmt.auto.settings import DRAFTED, PROMPTED, AutoConfig
from lrmt.auto.split import COLUMNS, Split, file_name
from lrmt.config import validate
from lrmt.storage import Folder
from lrmt.sweep.config import SweepConfig
from lrmt.sweep.costs import estimate_costs
from lrmt.sweep.subjects import Subject
from lrmt.translators.model import Model
from lrmt.translators.setup import choose_setup

# All are Apache-2.0, need no account, and run on lrmt's own engine as well as on vLLM.
GPU_MODELS = {40: "Qwen/Qwen2.5-14B-Instruct-1M", 22: "Qwen/Qwen2.5-7B-Instruct-1M"}
SMALL_MODELS = {12: "Qwen/Qwen3-4B-Instruct-2507", 0: "Qwen/Qwen2.5-1.5B-Instruct"}
"""By the GiB that they need at 16 bits."""
COUNTING_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # for an API, whose own may not be published
RETRIEVED = 5
BUDGETS = {"cpu": [2048], "api": [8192], "gpu": [2048, 16384]}
LARGE_GPU_GIB, LARGE_GPU_BUDGET = 70, 131072
INSTRUCTION_TOKENS = 30  # of a query that are not shared with the others
HINT_SENTENCES = 3  # the length of a draft and of dictionary entries
LONGEST_OUTPUT = 2.5  # times the usual tokens for a source byte, which ends a model's loops
RAY_SECONDS = 15.0
SAMPLED_PAIRS = 200


def default_model(machine: Machine) -> Model:
    hardware = machine.hardware
    # A CPU's memory is not all the model's, and may have to hold it at 32 bits.
    gib = hardware.gpu_gib if hardware.gpus else (machine.memory_gib or 0) / 2.5
    choices = (GPU_MODELS if hardware.gpus else {}) | SMALL_MODELS
    return Model(name=next(name for needed, name in choices.items() if gib >= needed))


@dataclass(frozen=True)
class Lengths:
    """Of the dev sentences, in one model's tokens."""

    pair: float
    most_a_byte: float
    """Output tokens for a byte of the source, in the direction that has more."""

    @classmethod
    def measure(cls, subject: Subject, split: Split) -> "Lengths":
        table = Folder.at(split.out).read_table(file_name("dev"))
        sides = [table[side].to_pylist()[:: len(table) // SAMPLED_PAIRS + 1] for side in ("source", "target")]
        tokens = [sum(map(len, subject.tokenizer.encode(texts))) for texts in sides]
        sizes = [len("".join(texts).encode()) for texts in sides]
        return cls(sum(tokens) / len(sides[0]), max(tokens[0] / sizes[1], tokens[1] / sizes[0]))


def prompting_attempts(config: AutoConfig, split: Split, machine: Machine) -> list[Attempt]:
    model = config.model or default_model(machine)
    if model.is_remote and not model.tokenizer:
        model = model.model_copy(update={"tokenizer": COUNTING_TOKENIZER})
    methods = [method for method in PROMPTED if method in config.methods]
    recipes = {method: _recipe(method, model, split, machine) | config.own(method) for method in methods}
    subject = Subject.look_up(model, validate(SweepConfig, recipes[methods[0]]))
    lengths, attempts = Lengths.measure(subject, split), []
    for method, recipe in recipes.items():
        limit = (
            {} if model.is_remote else {"max_tokens_per_byte": round(LONGEST_OUTPUT * lengths.most_a_byte, 2)}
        )
        recipe["decoding"] = {"temperature": 0} | limit | recipe.get("decoding", {})
        attempt = Attempt(
            method,
            "sweep",
            recipe,
            [model.model_dump(mode="json", exclude_defaults=True), config.identity(method)],
            needs=BLIND if method in DRAFTED else None,
        )
        attempts.append(_with_costs(attempt, subject, lengths, split, machine))
    return attempts


def _recipe(method: str, model: Model, split: Split, machine: Machine) -> dict[str, Any]:
    hardware = machine.hardware
    budgets = BUDGETS["api" if model.is_remote else "gpu" if hardware.gpus else "cpu"]
    if not model.is_remote and hardware.gpu_gib >= LARGE_GPU_GIB:
        budgets = [*budgets, LARGE_GPU_BUDGET]
    examples = (
        {"budgets": [0], "retrieval": {"k": RETRIEVED}} if "retrieval" in method else {"budgets": budgets}
    )
    return {
        "models": [model.model_dump(mode="json", exclude_defaults=True)],
        "languages": [split.target],
        "partners": [split.source],
        "corpora": [{"label": "train", **split.corpus("train")}],
        "dev": split.file("dev"),
        "test": split.file("test"),
        "columns": COLUMNS,
        "dev_sentences": split.pairs["dev"],
        "orders": ["random"],  # the first rows of a file are often all of one topic
        **examples,
    }


def _with_costs(
    attempt: Attempt, subject: Subject, lengths: Lengths, split: Split, machine: Machine
) -> Attempt:
    """For one replica, by the sweep's own cost model."""
    sweep, model, card = validate(SweepConfig, attempt.recipe), subject.model, subject.card
    most = min(subject.window, round(split.pairs["train"] * (lengths.pair + 10)))
    prefixes = sorted({min(budget, most) for budget in sweep.budgets})
    tails = [
        INSTRUCTION_TOKENS + lengths.pair * (1 + k + HINT_SENTENCES / 2 * bool(attempt.needs)) + 10 * k
        for entry in sweep.retrieval
        for k in entry.k
    ]
    window = min(subject.window, prefixes[-1] + round(2 * max(tails)) + sweep.decoding.max_tokens)
    setup = choose_setup(model, card, window, machine.hardware)
    costs = estimate_costs(setup, card, machine.hardware, sweep.decoding.max_tokens)
    sentences = 2 * (split.pairs["dev"] + split.pairs["test"])
    seconds = RAY_SECONDS + costs.start_seconds + costs.prefill(0, prefixes[-1])
    for prefix, tail in ((prefix, tail) for prefix in prefixes for tail in tails):
        length = tail / costs.sentence_tokens if costs.sentence_tokens else 1  # an API is as slow for any
        seconds += length * costs.sentences(sentences, prefix + round(tail / 2))
    if card is None:
        return replace(attempt, seconds=seconds, slots=1)
    weights = card.num_parameters * (4 if setup.dtype == "float32" else 2)
    return replace(
        attempt,
        seconds=seconds + download_seconds(model.name, 2 * card.num_parameters),
        slots=costs.slots,
        obstacle=None if setup.gpus else machine.lacks_memory(model.name, 1.3 * weights),
    )
