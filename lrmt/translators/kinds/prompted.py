"""A chat model with demonstrations in its prompt, from none to a million tokens of them."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import Field

from lrmt.config import validate
from lrmt.engines.base import Engine
from lrmt.languages import Language
from lrmt.prompts.ladder import Ladder, Rung
from lrmt.prompts.prompter import Decoding, Prompter, repeated
from lrmt.prompts.templates import SEPARATOR, Templates
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.translators.hints import Hinter, HintSpec
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup, choose_setup, window_of
from lrmt.translators.spec import Spec

QUERY_ROOM = 8192  # tokens that vLLM is sized for beyond the prefix and the output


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
        return PromptedTranslator(self, folder)

    def files(self) -> list[str]:
        return [*filter(None, [self.demonstrations, self.model.directory]), *self.hints.files()]


class PromptedTranslator:
    def __init__(self, spec: PromptedSpec, folder: Folder) -> None:
        self.repeat, self.hinter = spec.repeat, Hinter(spec.hints, folder)
        model, examples = spec.model, []
        if spec.demonstrations:
            examples = folder.read_table(spec.demonstrations)["example"][: spec.examples].to_pylist()
        if model.is_remote:
            self.prompter = Prompter(
                spec.templates, spec.decoding, "".join(text + SEPARATOR for text in examples)
            )
            self._engine = _engine_source(choose_setup(model, None, 0, Hardware()), folder, (), 0)
            return
        card, tokenizer = model.card(folder), model.chat_tokenizer(folder, spec.templates.system_message())
        rung = Rung(tokenizer, Ladder.tokenise(tokenizer, examples), len(examples))
        self.prompter = Prompter(spec.templates, spec.decoding, rung)
        window = min(window_of(model, card), len(rung.prefix) + QUERY_ROOM + spec.decoding.max_tokens)
        setup = choose_setup(model, card, window, Hardware.of_this_process())
        self._engine = _engine_source(setup, folder, tokenizer.stop_ids, window)

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        queries = self.hinter.queries([text for text in texts if text.strip()], source, target)
        requests = [
            repeated(request, self.repeat) for request in self.prompter.requests(queries, source, target)
        ]
        translations = (
            self.prompter.translation(completion, query, source, target)
            for completion, query in zip(self._engine().generate(requests), queries, strict=True)
        )
        return [next(translations) if text.strip() else Translation("") for text in texts]


def _engine_source(
    setup: Setup, folder: Folder, stop_ids: Sequence[int], window: int
) -> Callable[[], Engine]:
    """vLLM takes nearly all of a GPU, so the translators of a process share or swap one such engine."""
    if setup.engine != "vllm":
        engine = setup.load(folder, stop_ids, window)
        return lambda: engine

    def resident() -> Engine:
        key = setup, setup.model.location(folder)
        if key not in _vllm or _vllm[key][0] < window:
            _vllm.clear()
            gc.collect()  # which shuts the old one down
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
