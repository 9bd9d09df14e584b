"""The attempts that train a network, and what each is worth spending."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lrmt.auto.attempts import BLIND, Attempt
from lrmt.auto.machine import Machine, download_seconds
from lrmt.auto.settings import MAX_MINUTES, AutoConfig
from lrmt.auto.split import Split
from lrmt.auto.statistical import decoding_seconds
from lrmt.config import read_recipe, validate
from lrmt.neural.nllb_memory import training_bytes
from lrmt.sweep.costs import CPU_FLOPS_PER_CORE, GPU_FLOPS
from lrmt.training.methods.nllb import NllbRecipe
from lrmt.training.neural import NeuralRecipe
from lrmt.training.scratch import CPU, ScratchRecipe

START_SECONDS = 45.0  # Ray, the worker, the vocabulary and the conversion
CLOSING_SECONDS = 8.0  # the part of those that follows the last step
DISK_BYTES_A_SECOND = 2e8
CHARACTERS_A_TOKEN = 3.0
GPU_SHARE = 0.25  # assumed: of the rate at which a large chat model is prefilled
CPU_SHARE, FULL_WIDTH = 0.7, 160  # a narrower network gets less of it
LEAST_EPOCHS = {"scratch": 30, "back-translation": 10, "nllb": 1}
"""With fewer, a network is not worth its time."""
LOOPING = 2  # a young network writes longer translations than it should
MONOLINGUAL_A_PAIR = 4


@dataclass(frozen=True)
class Shape:
    width: int
    encoder: int
    decoder: int
    """Weights that a source token passes, and that a target token does."""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Shape":
        width = config["d_model"]
        encoder = config["encoder_layers"] * width * (4 * width + 2 * config["encoder_ffn_dim"])
        decoder = config["decoder_layers"] * width * (8 * width + 2 * config["decoder_ffn_dim"])
        return cls(width, encoder, decoder + config["vocab_size"] * width)

    @property
    def num_bytes(self) -> int:
        return 4 * (self.encoder + self.decoder)

    def flops_a_second(self, machine: Machine) -> float:
        if machine.hardware.gpus:
            return GPU_SHARE * GPU_FLOPS * min(1, self.width / 1024)
        cores = machine.hardware.cpus_per_replica**0.75  # small matrices gain less from each further core
        return CPU_SHARE * CPU_FLOPS_PER_CORE * cores * min(1, self.width / FULL_WIDTH)


def network_attempts(method: str, config: AutoConfig, split: Split, machine: Machine) -> list[Attempt]:
    if method == "back-translation" and not split.monolingual:
        return [Attempt(method, obstacle="it needs text in one language, given as monolingual.LANGUAGE=FILE")]
    plan = _nllb if method == "nllb" else _from_scratch
    attempt = plan(method, config, split, machine)
    if method == "back-translation":
        return [_as_study(attempt, split)]
    return [replace(attempt, recipe=attempt.recipe | split.training_settings(with_monolingual=False))]


def _from_scratch(method: str, config: AutoConfig, split: Split, machine: Machine) -> Attempt:
    settings = {"method": "bilingual", "preset": "bilingual" if machine.hardware.gpus else CPU} | config.own(
        method
    )
    recipe = validate(ScratchRecipe, settings)
    layers = {"encoder_layers": recipe.encoder_layers, "decoder_layers": recipe.decoder_layers}
    widths = {
        "d_model": recipe.width,
        "encoder_ffn_dim": recipe.ffn_width,
        "decoder_ffn_dim": recipe.ffn_width,
    }
    shape = Shape.of(layers | widths | {"vocab_size": recipe.vocabulary})
    return _attempt(method, settings, recipe, shape, config, split, machine)


def _nllb(method: str, config: AutoConfig, split: Split, machine: Machine) -> Attempt:
    settings = read_recipe("nllb") | {"zero_shot": False} | config.nllb
    network = validate(NllbRecipe, settings).origin.config()
    if "lora_rank" not in config.nllb and machine.lacks_memory("", training_bytes(network, is_lora=False)):
        settings["lora_rank"] = 16
    recipe, shape = validate(NllbRecipe, settings), Shape.of(network)
    attempt = _attempt(method, settings, recipe, shape, config, split, machine)
    copying = 3 * shape.num_bytes / DISK_BYTES_A_SECOND  # it is loaded, saved and converted
    more = download_seconds(recipe.model, shape.num_bytes) + copying
    obstacle = machine.lacks_memory(recipe.model, training_bytes(network, recipe.lora_rank > 0))
    return replace(_delayed(attempt, more), obstacle=obstacle)


def _attempt(
    method: str,
    settings: dict[str, Any],
    recipe: NeuralRecipe,
    shape: Shape,
    config: AutoConfig,
    split: Split,
    machine: Machine,
) -> Attempt:
    rate, own = shape.flops_a_second(machine), config.own(method)
    token_seconds = 3 * (shape.encoder + shape.decoder) / rate  # half of a row's tokens are on each side
    added = _back_translated_characters(split) if method == "back-translation" else 0
    characters = 2 * (split.characters["train"] + added)
    epoch = token_seconds * characters / CHARACTERS_A_TOKEN
    step_tokens = (recipe.batch_sentences or 0) * split.characters["train"] / split.pairs["train"]
    step = token_seconds * (step_tokens / CHARACTERS_A_TOKEN or recipe.batch_tokens)
    networks = 1 if getattr(recipe, "shared_model", True) else 2
    floor = recipe.min_steps * step * networks if recipe.epochs else 0
    by_epochs = recipe.epochs and max(recipe.epochs * epoch, floor)
    planned = recipe.steps * step * networks if recipe.steps else by_epochs
    # Twice the plan, so that the clock does not cut short a training that is only slower than estimated.
    useful = min(
        2 * planned + START_SECONDS if planned else float("inf"), 60 * (recipe.minutes or MAX_MINUTES)
    )
    least = max(LEAST_EPOCHS[method] * epoch, recipe.warmup_steps * step * networks, floor)
    least = planned if planned and own.keys() & {"steps", "epochs"} else min(least, planned or useful)
    scored = (split.characters["dev"] + split.characters["test"]) / CHARACTERS_A_TOKEN
    scoring = 2 * scored * (shape.encoder + LOOPING * recipe.decoding.beam_size * shape.decoder) / rate
    fixed = START_SECONDS + scoring
    # Naming minutes would cancel a preset's other limits.
    limits = recipe.model_dump(include={"steps", "epochs", "min_steps"}, exclude_none=True)
    # In tokens, so that on a machine that is slower than estimated, training leaves more time for it.
    limits["closing_tokens"] = round((scoring + CLOSING_SECONDS) / token_seconds)
    return Attempt(
        method,
        "train",
        settings | limits | {"workers": recipe.workers or 1, "seed": config.seed},
        [config.identity(method), settings.get("preset"), settings.get("lora_rank")],
        fixed + (useful if "minutes" in own else least),
        fixed + useful,
        fixed,
        CLOSING_SECONDS + 2 * shape.num_bytes / DISK_BYTES_A_SECOND,
        recipe.minutes if "minutes" in own else None,
        min(recipe.workers or 1, machine.slots),
    )


def _as_study(attempt: Attempt, split: Split) -> Attempt:
    """One training, on the pairs and on what the blind phrase-based system makes of the monolingual text."""
    recipe = {
        "method": "study",
        "model": attempt.recipe,
        "baselines": False,
        "dev_pairs": None,
        "back_translation": {"rounds": 1},
        "max_monolingual": MONOLINGUAL_A_PAIR * split.pairs["train"],
        **split.training_settings(with_monolingual=True),
    }
    seconds = START_SECONDS / 3 + 2 * decoding_seconds(_back_translated_characters(split))
    return replace(_delayed(attempt, seconds), recipe=recipe, needs=BLIND)


def _back_translated_characters(split: Split) -> float:
    most = MONOLINGUAL_A_PAIR * split.characters["train"] / 2
    return sum(min(characters, most) for characters in split.monolingual.values())


def _delayed(attempt: Attempt, seconds: float) -> Attempt:
    return replace(
        attempt,
        seconds=attempt.seconds + seconds,
        useful_seconds=attempt.useful_seconds + seconds,
        fixed_seconds=attempt.fixed_seconds + seconds,
    )
