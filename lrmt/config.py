"""Recipes: YAML files, checked by pydantic models and changed by KEY=VALUE."""

import re
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lrmt.errors import InputError, suggest

MAX_RECIPE_BYTES = 1 << 20


class Config(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggest(str(key), cls.model_fields)}")
        return data


C = TypeVar("C", bound=BaseModel)


class _RecipeLoader(yaml.SafeLoader):
    """Leaves `no`, `nan` and `007` as text; each field's type then decides what they mean."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few lines of aliases can expand to gigabytes
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"the key '{key.value}' stands twice (line {key.start_mark.line + 1})")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_RecipeLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|)$"), ["~", "n", ""])


def recipe_names() -> list[str]:
    files = (resources.files("lrmt") / "recipes").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def packaged_recipe(name: str) -> str:
    """The text of a recipe that comes with lrmt."""
    if name not in recipe_names():
        raise InputError(f"no recipe or file named '{name}'; {suggest(name, recipe_names())}")
    return (resources.files("lrmt") / "recipes" / f"{name}.yaml").read_text(encoding="utf-8")


def read_recipe(recipe: str | Path | Mapping[str, Any], overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The settings of a packaged name, a YAML file or a mapping, with `a.b=value` overrides applied."""
    if isinstance(recipe, Mapping):
        settings = _copy(recipe)
    elif Path(recipe).is_file():
        if Path(recipe).stat().st_size > MAX_RECIPE_BYTES:
            raise InputError(f"{recipe} is too large for a recipe (the limit is 1 MiB)")
        settings = _parse_yaml(Path(recipe).read_bytes(), str(recipe))
    else:
        settings = _parse_yaml(packaged_recipe(str(recipe)), str(recipe))
    if not isinstance(settings, dict):
        raise InputError(f"{recipe} is not a recipe: expected lines of 'key: value'")
    for override in overrides:
        _apply_override(settings, override)
    return settings


def validate(model: type[C], settings: Any, what: str = "recipe") -> C:
    """`settings` as a `model`, or one line that names the first wrong key."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            problem += f", not {first['input']!r:.60}"
        raise InputError(f"{what}: {where + ': ' if where else ''}{problem}") from error


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _RecipeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def _apply_override(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"expected KEY=VALUE, not '{override}'")
    *parents, last = key.split(".")
    node: Any = settings
    try:
        for part in parents:
            if isinstance(node, dict) and node.get(part) is None:  # absent, or left empty as in `related:`
                node[part] = {}
            node = node[int(part) if isinstance(node, list) else part]
        node[int(last) if isinstance(node, list) else last] = _parse_yaml(value, f"the value of {key}")
    except InputError:
        raise
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"cannot set '{key}': the recipe has no such place") from error
