"""Any OpenAI-compatible server. Its address and key come from the environment, never from a spec."""

import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from lrmt.engines.base import Completion, Engine, Request
from lrmt.errors import InputError

KEY, BASE_URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
MAX_RETRIES = 5
MAX_FAILURES_IN_A_ROW = 3  # for each connection, before the server counts as down
REST_SECONDS = 60


def check_credentials() -> None:
    key = os.environ.get(KEY, "")
    if not (key.isascii() and key.isprintable()) or key != key.strip():  # the client's error would quote it
        raise InputError(f"{KEY} holds a character that no key has, perhaps an invisible one; paste it again")
    if not os.environ.get(KEY) and not os.environ.get(BASE_URL):
        raise InputError(
            f"the openai engine needs {KEY} in the environment, or {BASE_URL} for a local server"
        )


def endpoint() -> str:
    """The server, without anything secret that its address may hold."""
    address = urlsplit(os.environ.get(BASE_URL) or "https://api.openai.com/v1")
    return address.netloc.rpartition("@")[2] + address.path.rstrip("/")


def openai_client() -> Any:
    """The official client retries with back-off, and waits as long as `Retry-After` says."""
    import openai

    check_credentials()
    return openai.OpenAI(api_key=os.environ.get(KEY) or "no-key-was-given", max_retries=MAX_RETRIES)


class OpenAIEngine(Engine):
    def __init__(self, name: str, concurrency: int = 8, reasoning_effort: str | None = None) -> None:
        self.client = openai_client()
        self.name, self.concurrency, self.reasoning_effort = name, concurrency, reasoning_effort
        self._threads = ThreadPoolExecutor(concurrency)
        self._finished: SimpleQueue[tuple[Request, Future[Completion]]] = SimpleQueue()
        self._unfinished: set[Future[Completion]] = set()
        self._failures: list[Completion] = []  # since the last answer
        self._failed_at = 0.0

    def submit(self, requests: Sequence[Request]) -> None:
        if time.monotonic() > self._failed_at + REST_SECONDS:
            self._failures = []
        for request in requests:
            future = self._threads.submit(self._complete, request)
            self._unfinished.add(future)
            future.add_done_callback(lambda done, request=request: self._finished.put((request, done)))  # type: ignore[misc]

    def step(self) -> list[tuple[Request, Completion]]:
        if not self._unfinished:
            return []
        try:
            request, future = self._finished.get()
            self._unfinished.remove(future)
            return [(request, future.result())]
        except BaseException:  # also Ctrl-C: what has not been sent must not be paid for
            for unsent in self._unfinished:
                unsent.cancel()
            self._unfinished, self._finished = set(), SimpleQueue()
            raise

    def _complete(self, request: Request) -> Completion:
        import openai

        if len(self._failures) >= MAX_FAILURES_IN_A_ROW * self.concurrency:
            return self._failures[-1]
        try:
            reply = self.client.chat.completions.create(**self._arguments(request))
        except openai.APIError as error:
            return self._failure(error, request)
        except json.JSONDecodeError:
            reply = None
        self._failures = []
        return _completion(reply)

    def _arguments(self, request: Request) -> dict[str, Any]:
        system, examples, question = request.chat
        turns = (("system", system), ("user", examples + question))
        arguments = {
            "model": self.name,
            "messages": [{"role": role, "content": content} for role, content in turns if content],
            "seed": request.seed % (1 << 31),
            "max_completion_tokens": request.max_tokens,
            "temperature": request.temperature,
            "reasoning_effort": self.reasoning_effort,
        }
        return {key: value for key, value in arguments.items() if value is not None}

    def _failure(self, error: Any, request: Request) -> Completion:
        status = getattr(error, "status_code", None)
        # Servers quote a wrong key back, whole or in part.
        detail = str(error.message).replace(self.client.api_key, "[key]")[:300]
        if status == 401:
            raise InputError(f"{endpoint()} refused the key in {KEY}") from None
        is_setting = status == 400 and error.param in (
            "temperature",
            "reasoning_effort",
            "max_completion_tokens",
            "seed",
        )
        if status in (402, 404) or is_setting or error.code == "insufficient_quota":
            raise InputError(f"{endpoint()} will not run {self.name}: {detail}") from None
        # Only a refusal of this very sentence is final. A context too small for the examples can be raised.
        _, examples, question = request.chat
        words = FILTERED + (_TOO_LONG if len(question) > len(examples) else ())
        is_final = status in (400, 403, 413) and any(word in detail.lower() for word in words)
        failure = Completion("error", error=f"{endpoint()}: {detail}", is_retryable=not is_final)
        if status not in (400, 413) and not is_final:
            self._failures.append(failure)
            self._failed_at = time.monotonic()
        return failure


_TOO_LONG = ("context", "too long", "too large")
FILTERED = ("content_filter", "content_policy", "flagged", "moderation")


def _completion(reply: Any) -> Completion:
    choices = getattr(reply, "choices", None)
    if not choices or choices[0].message is None or choices[0].finish_reason == "error":
        return Completion("error", error="the server's reply holds no answer", is_retryable=True)
    choice, usage = choices[0], reply.usage
    counts = {
        "prompt_tokens": getattr(usage, "prompt_tokens", None) or 0,
        "cached_tokens": getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None) or 0,
        "output_tokens": getattr(usage, "completion_tokens", None) or 0,
    }
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return Completion("error", error=f"refused: {choice.message.refusal or 'content filter'}", **counts)  # type: ignore[arg-type]
    reason = "length" if choice.finish_reason == "length" else "stop"
    return Completion(reason, text=choice.message.content or "", **counts)  # type: ignore[arg-type]
