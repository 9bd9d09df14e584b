"""From sentences to an engine's requests, and from its completions to translations."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from lrmt.config import Config
from lrmt.engines.base import REFUSED, Completion, Request
from lrmt.languages import Language
from lrmt.prompts.headed import read_headed
from lrmt.prompts.ladder import Rung
from lrmt.prompts.replies import extract_translation
from lrmt.prompts.templates import Query, Templates
from lrmt.runs.records import Translation
from lrmt.storage import fingerprint

MIN_LIMIT = 16
NO_TRANSLATION = "the reply holds no translation"


class Decoding(Config):
    temperature: float | None = Field(0.0, ge=0)
    """0 is greedy. None leaves it to an API, as reasoning models require."""
    max_tokens: int = Field(512, ge=1)
    max_tokens_per_byte: float | None = Field(None, gt=0)
    """A lower limit for short sentences, by their UTF-8 bytes: it ends a small model's loops early."""
    seed: int = 0

    def limit(self, text: str) -> int:
        if self.max_tokens_per_byte is None:
            return self.max_tokens
        return min(self.max_tokens, max(MIN_LIMIT, round(self.max_tokens_per_byte * len(text.encode()))))


class Prompter:
    """Prompts that share their demonstrations: a `Rung` for a local engine, text for a remote one."""

    def __init__(self, templates: Templates, decoding: Decoding, demonstrations: Rung | str) -> None:
        self.templates, self.decoding, self.demonstrations = templates, decoding, demonstrations

    def requests(self, queries: Sequence[Query], source: Language, target: Language) -> list[Request]:
        """A sentence's seed comes from its text, so it draws alike in any batch and on any replica."""
        questions = [self.templates.question(query, source, target) for query in queries]
        blanks = [
            Request(
                max_tokens=self.decoding.limit(query.text),
                temperature=self.decoding.temperature,
                seed=int(fingerprint(self.decoding.seed, source.code, target.code, query.text)[:12], 16),
            )
            for query in queries
        ]
        if isinstance(self.demonstrations, str):
            start = self.templates.system_message(), self.demonstrations
            return [replace(blank, chat=(*start, end)) for blank, end in zip(blanks, questions, strict=True)]
        prompts = zip(blanks, self.demonstrations.prompts(questions), strict=True)
        return [replace(blank, prefix=prefix, tail=tail) for blank, (prefix, tail) in prompts]

    def translation(
        self, completion: Completion, query: Query, source: Language, target: Language
    ) -> Translation:
        reply = completion.text or ""
        if isinstance(self.demonstrations, Rung):
            reply = self.demonstrations.tokenizer.decode(completion.token_ids)
        reason, error = completion.finish_reason, completion.error
        if self.templates.reply == "plain" or error:
            found = extract_translation(reply, query.text, source, target)
        else:
            found, is_refusal = read_headed(reply, query.text, source, target, reason == "length")
            if is_refusal:
                reason, error = "error", REFUSED + " ".join(reply.split())[:200]
            elif not found:
                error = NO_TRANSLATION + ("; raise decoding.max_tokens" if reason == "length" else "")
        return Translation(
            found,
            reply,
            reason,
            completion.prompt_tokens,
            completion.cached_tokens,
            completion.output_tokens,
            error,
            completion.is_retryable,
        )


def repeated(request: Request, repeat: int) -> Request:
    """The same prompt with the draws of another repeat."""
    return replace(request, seed=request.seed + repeat)
