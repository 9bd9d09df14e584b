"""What a sweep will need and cost, worked out without weights."""

import os
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lrmt.corpus.read import is_available
from lrmt.engines.card import KNOWN_CARDS, ModelCard
from lrmt.engines.sharding import GIB, kv_gib
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language
from lrmt.prompts.budgets import fill_budgets
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.ray_runtime import start_ray
from lrmt.sweep import costs as assumed
from lrmt.sweep.cluster import ONE_H100_NODE, find_hardware, slots_of, with_settings
from lrmt.sweep.config import Order, Recipe, SweepConfig, corpus_for, load_config
from lrmt.sweep.evaluation_sets import read_evaluation_sets
from lrmt.sweep.grid import prefix_identity
from lrmt.sweep.ladders import Reading, readings
from lrmt.sweep.simulation import Simulation, simulate
from lrmt.sweep.tasks import Costs, Task
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup, choose_setup, window_of

PROMPT_TOKENS = 256  # assumed for the chat template, the instruction and the longest sentence
FLORES_SENTENCES = 1012
Sizes = dict[Language, list[tuple[str, int]]]
"""For each language, the split and size of each of its dev and test sets, at each point of retrieval."""


@dataclass
class Plan:
    config: SweepConfig
    hardware: Hardware
    notes: list[str] = field(default_factory=list)
    cards: dict[str, ModelCard | None] = field(default_factory=dict)
    rungs: dict[tuple[str, int], tuple[Setup, int]] = field(default_factory=dict)
    """The setup of each model at each number of demonstration tokens, and the whole length there."""
    costs: dict[Hashable, Costs] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    num_ladders: int = 0
    num_cells: int = 0
    num_distinct_cells: int = 0
    prefill_per_cell: int = 0
    """Prefix tokens prefilled if every cell began from nothing."""
    prefill_per_sentence: int = 0
    job_per_cell_gpu_seconds: float = 0.0
    """With one vLLM job for each cell: prefix caching, but no ladder and no cascade attention."""

    def simulate(self) -> Simulation:
        return simulate(self.tasks, slots_of(self.hardware), self.costs)


def plan_sweep(recipe: Recipe, overrides: Iterable[str] = (), **data: Any) -> Plan:
    """Takes the arguments of `run_sweep`, and refuses a rung that cannot fit."""
    config = load_config(recipe, overrides, **data)
    notes: list[str] = []
    plan = Plan(config, _hardware(config, notes), notes)
    sizes, held_out = _set_sizes(config, notes)
    work = readings(config, {}, held_out)
    if absent := list(
        dict.fromkeys(
            f"{r.corpus.label} ({r.language.code}): {r.path}" for r in work if not is_available(r.path)
        )
    ):
        notes.append("Corpora that are not here yet, assumed to fill every budget:\n  " + "\n  ".join(absent))
    if most := max(k for entry in config.retrieval for k in entry.k):
        notes.append(
            f"The estimates leave out the tokens of the retrieved examples, up to {most} a sentence."
        )
    for model in config.models:
        _add_model(plan, model, work, sizes)
    return plan


def _hardware(config: SweepConfig, notes: list[str]) -> Hardware:
    cluster = config.cluster
    if os.environ.get("RAY_ADDRESS"):
        start_ray()
        with suppress(InputError):
            return find_hardware(cluster)
    if cluster.device == "cpu":
        return with_settings(Hardware.of_this_cpu(), cluster)
    if cluster.device == "auto" and not (cluster.gpus or cluster.gpu_memory_gib):
        return with_settings(Hardware.of_this_process(), cluster)
    notes.append(
        "Planned for H100 nodes; cluster.gpus, cluster.gpus_per_node and cluster.gpu_memory_gib change them."
    )
    return with_settings(ONE_H100_NODE, cluster)


def _set_sizes(config: SweepConfig, notes: list[str]) -> tuple[Sizes, list[str]]:
    """Also the sentences that the corpora must not show."""
    languages = list(map(resolve_language, config.languages))
    needed = [
        corpus_for(path, language, partner)
        for path in filter(None, (config.test, config.dev))
        for language in languages
        for partner in config.partners_of(language)
    ]
    if not (config.test and config.dev):  # one is held out
        needed += [config.path_of(*served) for served in config.corpus_languages()]
    if not (absent := next((path for path in needed if not is_available(path)), None)):
        sets = read_evaluation_sets(config)
        return {
            language: [
                (data.split, len(data.sources))
                for data in sets.by_language[language]
                for _ in config.retrieval_points(
                    data.source if data.target == language else data.target, language
                )
            ]
            for language in languages
        }, sets.texts()
    test = config.test_sentences or FLORES_SENTENCES
    notes.append(
        f"{absent} is not here yet; assumed are {test:,} test and {config.dev_sentences:,} dev sentences."
    )
    return {
        language: [("dev", config.dev_sentences), ("test", test)]
        * sum(
            len(config.retrieval_points(source if target == language else target, language))
            for source, target in config.pairs(language)
        )
        for language in languages
    }, []


def _add_model(plan: Plan, model: Model, work: list[Reading], sizes: Sizes) -> None:
    config = plan.config
    model, origin = model.found()
    card = plan.cards[model.name] = (
        None if model.is_remote else KNOWN_CARDS.get(model.name) or model.card(origin)
    )
    window, overhead = window_of(model, card), PROMPT_TOKENS + config.decoding.max_tokens
    room, tokenizer = max(0, window - overhead), None
    if any(is_available(reading.path) for reading in work):
        try:
            tokenizer = model.chat_tokenizer(
                origin, config.templates.system_message(), model.name in KNOWN_CARDS
            )
        except InputError:
            plan.notes.append(
                f"The tokenizer of {model.name} is not here, so every corpus is assumed to fill every budget."
            )
    planned: set[tuple[Any, ...]] = set()
    for reading in work:
        ladders = _prefixes(plan, reading, model.name, tokenizer, room)
        for (order, repeats), prefixes in ladders.items():
            ladder = (model.name, reading.corpus.label, reading.language.code, order, repeats.start)
            plan.num_ladders += 1
            for level, (count, prefix) in enumerate(prefixes):
                num_tokens = min(count + overhead, window)
                setup = choose_setup(model, card, num_tokens, plan.hardware)
                plan.rungs[model.name, count] = setup, num_tokens
                cells = {}
                for number, (split, size) in enumerate(sizes[reading.language] * len(config.hints)):
                    for draws in config.draws(split, repeats).values():
                        plan.num_cells += 1
                        cells[reading.language, prefix, number, draws] = size
                cells = {key: size for key, size in cells.items() if key not in planned}
                planned |= cells.keys()
                _add_rung(plan, ladder, level, setup, count, cells)


def _prefixes(
    plan: Plan, reading: Reading, model: str, tokenizer: ChatTokenizer | None, room: int
) -> dict[tuple[Order, range], list[tuple[int, Hashable]]]:
    """Each ladder's rungs: their tokens, and what is the same for two that hold the same examples."""
    config, name = plan.config, f"'{reading.corpus.label}' ({reading.language.name})"
    tokens = sorted({min(budget, room) for budget in config.budgets})
    first: list[tuple[int, Hashable]] = [(count, count and (name, count)) for count in tokens]
    if tokenizer and is_available(reading.path):
        (one,) = replace(reading, tokenizers={model: (tokenizer, tokens[-1])}).ladders([("first", range(1))])
        fillings = fill_budgets(one.ladder, config.budgets, room)
        first = [
            (rung.budget, rung.examples and prefix_identity(one.ladder, rung.examples)) for rung in fillings
        ]
        if fillings[-1].limited_by == "corpus":
            plan.notes.append(f"{name} ends at {fillings[-1].budget:,} tokens.")
    # Drawing a random ladder reads the whole corpus, so it is taken to be of the same sizes.
    return {
        (order, repeats): first if order == "first" else [(n, n and (name, repeats, n)) for n, _ in first]
        for order, repeats in config.arrangements()
    }


def _add_rung(
    plan: Plan, ladder: Hashable, level: int, setup: Setup, tokens: int, cells: dict[Any, int]
) -> None:
    if not cells:
        return
    card, max_tokens = plan.cards[setup.model.name], plan.config.decoding.max_tokens
    costs = plan.costs[setup] = assumed.estimate_costs(setup, card, plan.hardware, max_tokens)
    sequences, sentences = sum(cells.values()), sum({key[2]: size for key, size in cells.items()}.values())
    extends = assumed.extends_lower_rungs(setup.model, card, tokens)
    plan.tasks += assumed.rung_tasks(ladder, level, setup, costs, tokens, extends, sentences, sequences)
    plan.num_distinct_cells += len(cells)
    plan.prefill_per_cell += len(cells) * tokens
    plan.prefill_per_sentence += sequences * tokens
    if card and setup.dtype and setup.gpus:
        # Without cascade attention, every output token of every sentence reads the whole cache.
        reading = kv_gib(card, tokens, setup.dtype) * GIB / (assumed.GPU_BYTES_PER_SECOND * setup.gpus)
        extra = (
            sequences * min(assumed.OUTPUT_TOKENS, max_tokens) * max(0, reading - tokens * costs.pair_seconds)
        )
        fixed = len(cells) * (costs.start_seconds + costs.prefill(0, tokens))
        plan.job_per_cell_gpu_seconds += setup.gpus * (fixed + costs.sentences(sequences, tokens) + extra)
