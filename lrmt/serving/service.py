"""Answering a request to translate, from its texts to the model and back."""

import time
from collections.abc import Sequence
from typing import Protocol

from starlette.exceptions import HTTPException

from lrmt.serving.batcher import Answer
from lrmt.serving.catalog import Offer
from lrmt.serving.directory import Directory, code_of
from lrmt.serving.markup import Markup
from lrmt.serving.metrics import Metrics
from lrmt.serving.protocol import Translated, TranslateRequest
from lrmt.serving.replica import is_refusal
from lrmt.serving.text import Document, PlainText

RETRY_SOON = {"Retry-After": "5"}


class Backend(Protocol):
    async def translate(self, direction: str, lines: list[str]) -> Answer: ...

    async def is_ready(self) -> bool:
        """Whether every direction has a running replica."""


class Service:
    def __init__(self, offers: Sequence[Offer], backend: Backend) -> None:
        self.directory, self.backend, self.metrics = Directory(offers), backend, Metrics()

    async def translate(self, request: TranslateRequest) -> Translated:
        is_auto = request.source.lower() == "auto"
        source = None if is_auto else self.directory.find(request.source)
        target = self.directory.find(request.target)
        documents: list[Document] = list(
            map(Markup if request.format == "html" else PlainText, request.texts)
        )
        lines = list(dict.fromkeys(line for document in documents for line in document.lines()))
        detection = None
        if source is None:
            detection = self.directory.detect("\n".join(lines), target)
            source = self.directory.find(detection.language)
        if source != target and (source, target) not in self.directory.offers:
            raise HTTPException(
                400,
                f"{target.name} ({code_of(target)}) is not available as a target language "
                f"from {source.name} ({code_of(source)})",
            )
        texts, warnings = request.texts, None
        if source != target and lines:
            translations, warnings = await self._translate(self.directory.offers[source, target], lines)
            texts = [document.translated(translations) for document in documents]
        result = Translated(translatedText=texts[0], detectedLanguage=detection, warnings=warnings or None)
        if is_list := isinstance(request.q, list):
            result.translatedText, result.detectedLanguage = texts, detection and [detection] * len(texts)
        if request.alternatives > 0:
            result.alternatives = [list[str]() for _ in texts] if is_list else []
        return result

    async def _translate(self, offer: Offer, lines: list[str]) -> tuple[dict[str, str], list[str]]:
        started = time.perf_counter()
        answer = await self.backend.translate(offer.direction, lines)
        self.metrics.answered(offer.direction, answer, time.perf_counter() - started)
        # A model's own message may name its API's address or a part of its key, so callers do not get it.
        if failure := next((one for one in answer.translations if one.error), None):
            if is_refusal(failure):
                raise HTTPException(
                    400, "Invalid request: the model refused a sentence, which may be too long"
                )
            if failure.is_retryable:
                raise HTTPException(503, "Cannot translate text now; try again", RETRY_SOON)
            raise HTTPException(500, "Cannot translate text: the model failed")
        texts = [one.hypothesis.replace("\n", " ").strip() for one in answer.translations]
        counts = {
            "cut short at the model's limit": sum(
                one.finish_reason == "length" for one in answer.translations
            ),
            "left empty by the model": texts.count(""),
        }
        warnings = [f"{count} of {len(lines)} lines {what}" for what, count in counts.items() if count]
        return dict(zip(lines, texts, strict=True)), warnings
