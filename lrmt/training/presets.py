"""The presets and language groups of presets.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrmt.config import read_recipe
from lrmt.errors import InputError, suggest

FILE = Path(__file__).with_suffix(".yaml")
METHODS = ("bilingual", "multilingual")
LIMITS, BATCH_SIZES = {"steps", "epochs", "minutes"}, {"batch_tokens", "batch_sentences"}
RIVALS = ((LIMITS, LIMITS | {"min_steps"}), (BATCH_SIZES, BATCH_SIZES))
"""Giving a key of one set cancels the preset's of the other: `steps=9000` is not cut short by its minutes."""


def with_preset(settings: dict[str, Any], name: str, method: str) -> dict[str, Any]:
    preset = _entry("presets", name)
    values = {
        key: value for key, value in (preset | (preset.get(method) or {})).items() if key not in METHODS
    }
    return overridden(values, settings)


def overridden(base: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    values, settings = dict(base), dict(settings)
    for given, rivals in RIVALS:
        if any(settings.get(key) is not None for key in given):
            values = {key: value for key, value in values.items() if key not in rivals}
    if isinstance(settings.get("decoding"), dict):
        settings["decoding"] = (values.get("decoding") or {}) | settings["decoding"]
    return values | settings


def group_languages(name: str) -> list[str]:
    return _entry("groups", name)


def _entry(section: str, name: str) -> Any:
    entries = read_recipe(FILE)[section]
    if name not in entries:
        raise InputError(f"unknown {section.removesuffix('s')} '{name}'; {suggest(name, entries)}")
    return entries[name]
