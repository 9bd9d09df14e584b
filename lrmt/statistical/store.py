"""A system as one safetensors file: its arrays, and all else as JSON in the array `json`."""

import json
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, TypeAdapter

from lrmt.errors import InputError
from lrmt.statistical.segments import Model, System
from lrmt.statistical.writing import Writing

FORMAT_VERSION = 1
M = TypeVar("M", bound=Model)


def to_bytes(system: System) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    tree = {"format_version": FORMAT_VERSION, **_flatten(system, "", arrays)}
    arrays["json"] = np.frombuffer(json.dumps(tree, ensure_ascii=False).encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def from_bytes(data: bytes, model: type[M], origin: str) -> System[M]:
    """The classes come from `model`'s annotations, never from the file."""
    try:
        arrays = safetensors.numpy.load(data)
        tree = json.loads(arrays["json"].tobytes())
        if (version := tree["format_version"]) == FORMAT_VERSION:
            source, target = (_build(Writing, tree[side], arrays) for side in ("source", "target"))
            return System(source, target, _build(model, tree["model"], arrays))
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{origin} is not a model of this kind: {error!r:.200}") from error
    raise InputError(f"{origin} has format version {version}; this lrmt reads {FORMAT_VERSION}")


def _flatten(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return path
    if is_dataclass(value):
        return {
            part.name: _flatten(getattr(value, part.name), f"{path}/{part.name}", arrays)
            for part in fields(value)
        }
    if isinstance(value, dict) and is_dataclass(next(iter(value.values()), None)):
        return {name: _flatten(part, f"{path}/{name}", arrays) for name, part in value.items()}
    if isinstance(value, BaseModel):
        return value.model_dump()
    return sorted(value) if isinstance(value, frozenset) else value


def _build(kind: Any, stored: Any, arrays: dict[str, np.ndarray]) -> Any:
    if kind is np.ndarray:
        return arrays[stored]
    if isinstance(kind, UnionType):  # X | None
        return None if stored is None else _build(get_args(kind)[0], stored, arrays)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(
            **{name: _build(hint, stored[name], arrays) for name, hint in get_type_hints(kind).items()}
        )
    if get_origin(kind) is dict and is_dataclass(part_kind := get_args(kind)[1]):
        return {name: _build(part_kind, part, arrays) for name, part in stored.items()}
    return TypeAdapter(kind).validate_python(stored)
