"""A chat model with demonstrations in its prompt, from none to a million tokens of them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from lrmt.config import validate
from lrmt.engines.base import Engine, Prefix, Request
from lrmt.languages import Language
from lrmt.prompts.ladder import Ladder, Rung
from lrmt.prompts.prompter import Decoding, Prompter, repeated
from lrmt.prompts.templates import SEPARATOR, Query, Templates
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.translators.hints import Hinter, HintSpec
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup, choose_setup, window_of
from lrmt.translators.spec import Spec

QUERY_ROOM = 8192  # tokens that vLLM is sized for beyond the prefix and the output
EXAMPLE_ROOM = 32  # and for the labels of each retrieved example


class PromptedSpec(Spec):
    kind: Literal["prompted"] = "prompted"
    model: Model
    templates: Templates = Templates()
    decoding: Decoding = Decoding()
    repeat: int = 0
    """Which repeat's random draws it makes."""
    demonstrations: str | None = None
    """A Parquet file with the column `example`, of which the first `examples` are used."""
    examples: int = Field(0, ge=0)
    hints: HintSpec = HintSpec()

    def load(self, folder: Folder) -> "PromptedTranslator":
        return load_together([(self, folder)])[0]

    def files(self) -> list[str]:
        return [*filter(None, [self.demonstrations, self.model.directory]), *self.hints.files()]


class PromptedTranslator:
    """`load_together` makes these, and gives each its engine."""

    def __init__(self, spec: PromptedSpec, folder: Folder, rungs: dict[Hashable, Rung]) -> None:
        """Translators with the same prefix share one of `rungs`, so that an engine holds it once."""
        self.spec, self.folder, self.hinter = spec, folder, Hinter(spec.hints, folder)
        self.engine_source: Callable[[], Engine]
        model, examples = spec.model, []
        if spec.demonstrations:
            examples = folder.read_table(spec.demonstrations)["example"][: spec.examples].to_pylist()
        if model.is_remote:
            self.prompter = Prompter(
                spec.templates, spec.decoding, "".join(text + SEPARATOR for text in examples)
            )
            self.prefix, self.stop_ids, self.window = Prefix(), tuple[int, ...](), 0
            self.setup = choose_setup(model, None, 0, Hardware())
            return
        card, system = model.card(folder), spec.templates.system_message()
        if (key := (model, model.location(folder), system, *examples)) not in rungs:
            tokenizer = model.chat_tokenizer(folder, system)
            rungs[key] = Rung(tokenizer, Ladder.tokenise(tokenizer, examples), len(examples))
        self.prompter = Prompter(spec.templates, spec.decoding, rungs[key])
        self.prefix, self.stop_ids = rungs[key].prefix, rungs[key].tokenizer.stop_ids
        room = QUERY_ROOM + spec.decoding.max_tokens
        if retriever := self.hinter.retriever:
            room += retriever.most_bytes() + EXAMPLE_ROOM * retriever.spec.k
        self.window = min(window_of(model, card), len(self.prefix) + room)
        self.setup = choose_setup(model, card, self.window, Hardware.of_this_process())

    @property
    def engine(self) -> Engine:
        return self.engine_source()

    @property
    def prefix_tokens(self) -> int:
        return len(self.prefix)

    def prepare(
        self, texts: Sequence[str], source: Language, target: Language
    ) -> list[tuple[Query, Request]]:
        """For texts that are not blank. `prompter.translation` reads what the engine makes of each."""
        queries = self.hinter.queries(texts, source, target)
        requests = (
            repeated(one, self.spec.repeat) for one in self.prompter.requests(queries, source, target)
        )
        return list(zip(queries, requests, strict=True))

    def warm(self, source: Language, target: Language) -> None:
        """Prefill the prefix and load what the hints need, so that the first sentence does not wait."""
        ((_, request),) = self.prepare(["A"], source, target)
        if not self.spec.model.is_remote:
            self.engine.generate([replace(request, max_tokens=1)])

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        prepared = self.prepare([text for text in texts if text.strip()], source, target)
        completions = self.engine.generate([request for _, request in prepared])
        translations = (
            self.prompter.translation(completion, query, source, target)
            for completion, (query, _) in zip(completions, prepared, strict=True)
        )
        return [next(translations) if text.strip() else Translation("") for text in texts]


def load_together(specs: Iterable[tuple[PromptedSpec, Folder]]) -> list[PromptedTranslator]:
    """Translators with the same model share an engine, which holds all their prefixes at once."""
    rungs: dict[Hashable, Rung] = {}
    translators = [PromptedTranslator(spec, folder, rungs) for spec, folder in specs]
    sharing: dict[Hashable, list[PromptedTranslator]] = {}
    for one in translators:
        location = None if one.spec.model.is_remote else one.spec.model.location(one.folder)
        sharing.setdefault((one.setup, location), []).append(one)
    for members in sharing.values():
        first, window = members[0], max(one.window for one in members)
        prefixes = len({one.prefix for one in members})
        source = _engine_source(first.setup, first.folder, first.stop_ids, window, prefixes)
        for one in members:
            one.engine_source = source
    return translators


def _engine_source(
    setup: Setup, folder: Folder, stop_ids: Sequence[int], window: int, max_prefixes: int
) -> Callable[[], Engine]:
    """vLLM takes nearly all of a GPU, so the translators of a process share or swap one such engine."""
    if setup.engine != "vllm":
        engine = setup.load(folder, stop_ids, window, max_prefixes=max_prefixes)
        return lambda: engine

    def resident() -> Engine:
        key = setup, setup.model.location(folder)
        if key not in _vllm or _vllm[key][0] < window:
            while _vllm:
                _vllm.popitem()[1][1].close()
            _vllm[key] = window, setup.load(folder, stop_ids, window)
        return _vllm[key][1]

    return resident


_vllm: dict[tuple[Setup, str], tuple[int, Engine]] = {}


def zero_shot(decoding: dict[str, Any] | None = None, **settings: Any) -> tuple[PromptedSpec, Folder]:
    """A translator from the settings of a `Model` alone, and the folder to load it from."""
    model, folder = validate(Model, settings, "model").found()
    return PromptedSpec(
        model=model.pinned(folder), decoding=validate(Decoding, decoding or {}, "decoding")
    ), folder


SPEC = PromptedSpec
