"""A replica of a model: every translator that shares its weights, loaded and warm."""

import os
from collections.abc import Sequence
from dataclasses import replace

from lrmt.corpus.sentences import split_sentences
from lrmt.errors import RunError
from lrmt.runs.records import Translation
from lrmt.serving.batcher import Answer, Batcher
from lrmt.serving.catalog import Offer
from lrmt.serving.privacy import listen_on_node_address_only, log_failure
from lrmt.serving.settings import Scaling
from lrmt.storage import Folder
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.mbr import MbrSpec, MbrTranslator
from lrmt.translators.spec import Spec, Translator

MAX_THREADS = 8
CRASHED = "the translator raised an exception"


class Translators:
    def __init__(self, offers: Sequence[Offer]) -> None:
        self._offers = {offer.direction: offer for offer in offers}
        self._loaded = _load(offers)
        # One real sentence prefills a prompt's prefix, compiles kernels and loads whatever is lazy.
        for offer in offers:
            worded = (source for source, _ in offer.samples if any(map(str.isalpha, source)))
            sample = min(worded, key=len, default="Hello.")
            if (trial := self._call(offer.direction, [sample])[0]).is_retryable:
                raise RunError(f"{offer.direction} of {offer.run} cannot translate: {trial.error}")

    def translate(self, direction: str, lines: list[str]) -> list[Translation]:
        """Lines go in whole, as they did when the run was scored. One that proves too long is cut up."""
        translations = self._isolated(direction, lines)
        for place, (line, whole) in enumerate(zip(lines, translations, strict=True)):
            if not _is_too_long(whole) or len(sentences := split_sentences(line)) < 2:
                continue
            parts = self._isolated(direction, sentences)
            worst = max(parts, key=lambda part: (part.error is not None, part.finish_reason == "length"))
            translations[place] = replace(worst, hypothesis=" ".join(part.hypothesis for part in parts))
        return [replace(translation, raw_output="") for translation in translations]

    def _isolated(self, direction: str, lines: list[str]) -> list[Translation]:
        """A line that breaks the translator must not fail the other callers in its batch."""
        try:
            return self._call(direction, lines)
        except BaseException as error:  # a panic in Rust is no Exception, and this thread gets no signals
            log_failure(f"Translating a batch of {len(lines)}", error)
        if len(lines) == 1:
            return [Translation.failed(CRASHED)]
        half = len(lines) // 2
        return self._isolated(direction, lines[:half]) + self._isolated(direction, lines[half:])

    def _call(self, direction: str, lines: list[str]) -> list[Translation]:
        offer = self._offers[direction]
        translations = self._loaded[direction].translate(lines, offer.source, offer.target)
        return [translation for translation, _ in zip(translations, lines, strict=True)]


def is_refusal(translation: Translation) -> bool:
    """Whether the fault is the text's: it is too long, or an API's filter holds it back."""
    return translation.error not in (None, CRASHED) and not translation.is_retryable


def _is_too_long(translation: Translation) -> bool:
    return translation.finish_reason == "length" or is_refusal(translation)


def _load(offers: Sequence[Offer]) -> dict[str, Translator]:
    """Each distinct spec once; the prompted ones of a model share an engine that holds all their prefixes."""
    members = {offer.direction: _members(offer) for offer in offers}
    distinct = {key: member for listed in members.values() for key, member in listed}
    loaded: dict[str, Translator] = {}
    if any(spec.kind == "prompted" for spec, _ in distinct.values()):
        from lrmt.translators.kinds.prompted import PromptedSpec, load_together

        prompted = {key: (spec, at) for key, (spec, at) in distinct.items() if isinstance(spec, PromptedSpec)}
        loaded |= zip(prompted, load_together(prompted.values()), strict=True)
    loaded |= {key: spec.load(folder) for key, (spec, folder) in distinct.items() if key not in loaded}
    translators = {direction: [loaded[key] for key, _ in listed] for direction, listed in members.items()}
    return {name: MbrTranslator(some) if len(some) > 1 else some[0] for name, some in translators.items()}


def _members(offer: Offer) -> list[tuple[str, tuple[Spec, Folder]]]:
    specs = offer.spec.members if isinstance(offer.spec, MbrSpec) else [offer.spec]
    located = (spec.located(offer.folder) for spec in specs)
    return [(f"{folder}/{spec_key(spec)}", (spec, folder)) for spec, folder in located]


class Model:
    """The Serve deployment. It reports ready once its constructor has returned."""

    def __init__(self, offers: Sequence[Offer], scaling: Scaling) -> None:
        from joblib import cpu_count

        listen_on_node_address_only()
        # Ray has set it to 1, and the engines read it when they load.
        os.environ["OMP_NUM_THREADS"] = str(scaling.threads or min(cpu_count(), MAX_THREADS))
        wait = None if scaling.batch_wait_ms is None else scaling.batch_wait_ms / 1000
        self._batcher = Batcher(Translators(offers).translate, scaling.batch_size, wait)

    async def translate(self, direction: str, lines: list[str]) -> Answer:
        return await self._batcher.submit(direction, lines)
