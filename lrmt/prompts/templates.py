"""The wording of a prompt: a system message, then the examples and the query as the user's turn."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

from jinja2 import Environment, StrictUndefined, Template, TemplateError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import Field, model_validator

from lrmt.config import Config
from lrmt.errors import InputError
from lrmt.languages import Language

CorpusKind = Literal["parallel", "monolingual", "instruction"]
SEPARATOR = "\n\n"
MAX_TEMPLATE_CHARACTERS = 20_000

QUERY = """\
{% if entries %}Dictionary:
{% for word, meanings in entries %}{{ word }} = {{ meanings | join(", ") }}
{% endfor %}
{% endif %}{% if draft %}A rough {{ target_language }} draft, which may have mistakes: {{ draft }}

{% endif %}Put this {{ source_language }} sentence into {{ target_language }}. \
Answer with the translation alone.
{{ source_language }}: {{ text }}"""


@dataclass(frozen=True)
class Query:
    """A sentence, and the hints that go with it."""

    text: str
    entries: tuple[tuple[str, tuple[str, ...]], ...] = ()
    draft: str = ""
    examples: tuple[tuple[str, str], ...] = ()
    """Retrieved pairs, the most similar first."""


class Templates(Config):
    """Jinja templates. Text is only ever a value in them, so `{{ x }}` in a corpus stays as it is."""

    system: str = "You are a careful translator. Keep the meaning of each text exactly."
    parallel: str = "{{ source_language }}: {{ source }}\n{{ target_language }}: {{ target }}"
    monolingual: str = "{{ text }}"
    instruction: str = "{{ instruction }}\n{% if input %}{{ input }}\n{% endif %}{{ output }}"
    query: str = QUERY
    reply: Literal["plain", "headed"] = Field("plain", exclude_if=lambda reply: reply == "plain")
    """`headed` where the query asks for the translation under `Translation:`, perhaps after an analysis."""

    @model_validator(mode="after")
    def _try_them(self) -> Self:
        first, second = Language("a", "A"), Language("b", "B")
        _render(self.system, {})
        self.example("parallel", {"source": "", "target": ""}, (first, second))
        self.example("monolingual", {"text": ""}, (first,))
        self.example("instruction", {"instruction": "", "input": "-", "output": ""}, (first,))
        if "⟦⟧" not in self.question(Query("⟦⟧", (("a", ("b",)),), "c"), first, second):
            raise ValueError("the query template must hold {{ text }}")
        return self

    def system_message(self) -> str:
        return _render(self.system, {})

    def example(self, kind: CorpusKind, row: Mapping[str, str], languages: tuple[Language, ...]) -> str:
        names = {"language": languages[-1].name}
        if kind == "parallel":
            names = {"source_language": languages[0].name, "target_language": languages[1].name}
        return _render(getattr(self, kind), {**row, **names})

    def question(self, query: Query, source: Language, target: Language) -> str:
        """Retrieved examples go where the template names them, or else first; the most similar is last."""
        examples = SEPARATOR.join(
            self.example("parallel", {"source": one, "target": other}, (source, target))
            for one, other in reversed(query.examples)
        )
        names = {"source_language": source.name, "target_language": target.name, "examples": examples}
        question = _render(self.query, vars(query) | names)
        return examples + SEPARATOR + question if examples and not _shows_examples(self.query) else question


def as_template(text: str) -> str:
    """A template that renders as `text`."""
    return text.replace("{", '{{ "{" }}')


@lru_cache(maxsize=64)
def _shows_examples(template: str) -> bool:
    return any(node.name == "examples" for node in Environment().parse(template).find_all(nodes.Name))


def _render(template: str, values: Mapping[str, Any]) -> str:
    try:
        # Some chat templates trim the user's turn, so its parts come trimmed to all of them.
        return _compile(template).render(values).strip()
    except (TemplateError, RecursionError, TypeError) as error:
        raise InputError(
            f"prompt template {template[:40]!r}: {error}; it can use {', '.join(values) or 'no names'}"
        ) from error


@lru_cache(maxsize=64)
def _compile(template: str) -> Template:
    """Templates arrive in other people's run folders: no calls, products or nested loops to run wild."""
    if len(template) > MAX_TEMPLATE_CHARACTERS:
        raise TemplateError(f"longer than {MAX_TEMPLATE_CHARACTERS} characters")
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    environment.globals.clear()
    environment.filters = {name: environment.filters[name] for name in _FILTERS}
    tree = environment.parse(template)
    has_nested_loop = any(loop.find(nodes.For) for loop in tree.find_all(nodes.For))
    if has_nested_loop or any(map(tree.find, _REFUSED)):
        raise TemplateError("only names, filters, `if` and one level of `for` are allowed")
    return environment.from_string(tree)


_FILTERS = (
    "capitalize",
    "default",
    "first",
    "join",
    "last",
    "length",
    "lower",
    "title",
    "tojson",
    "trim",
    "upper",
)
_REFUSED: tuple[type[nodes.Node], ...] = (
    nodes.Call,
    nodes.Mul,
    nodes.Pow,
    nodes.Mod,
    nodes.Assign,
    nodes.AssignBlock,
    nodes.With,
    nodes.Macro,
)
