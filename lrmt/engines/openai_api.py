"""Any OpenAI-compatible server. Its address and key come from the environment, never from a spec."""

import json
import os
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from lrmt.engines.base import REFUSED, Completion, Engine, Request
from lrmt.errors import InputError

KEY, BASE_URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
MAX_RETRIES = 5
MAX_FAILURES_IN_A_ROW = 3  # for each connection, before the server counts as down
REST_SECONDS = 60
REJECTED = (400, 403, 413, 422)
FILTERED = ("content_filter", "content_policy", "flagged", "moderation")
TOO_LONG = ("context", "too long", "too large")
MIN_UNREAD_TOKENS = 256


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


def error_detail(client: Any, error: Any) -> str:
    """Servers quote a wrong key back, whole or in part."""
    return str(error.message).replace(client.api_key, "[key]")[:300]


class OpenAIEngine(Engine):
    def __init__(self, name: str, concurrency: int = 8, reasoning_effort: str | None = None) -> None:
        self.client = openai_client()
        self.name, self.concurrency, self.reasoning_effort = name, concurrency, reasoning_effort
        self._threads = ThreadPoolExecutor(concurrency)
        self._finished: SimpleQueue[tuple[Request, Future[Completion]]] = SimpleQueue()
        self._unfinished: set[Future[Completion]] = set()
        self._fatal: InputError | None = None
        self._failures: list[Completion] = []  # since the last answer
        self._failed_at = 0.0
        # OpenAI's reasoning models refuse the older name, and Ollama and others ignore the newer one.
        self._limit_key = "max_tokens" if os.environ.get(BASE_URL) else "max_completion_tokens"
        self._sends_seed, self._has_answered, self._probing = True, False, threading.Lock()
        self._counted = "", "", 0  # the last system message and examples, and the least that they count

    def submit(self, requests: Sequence[Request]) -> None:
        if time.monotonic() > self._failed_at + REST_SECONDS:
            self._failures = []
        for request in requests:
            future = self._threads.submit(self._complete, request)
            self._unfinished.add(future)
            future.add_done_callback(lambda done, request=request: self._finished.put((request, done)))  # type: ignore[misc]

    def step(self) -> list[tuple[Request, Completion]]:
        """An error that ends the run comes after the answers that were on their way, which are paid for."""
        try:
            while self._unfinished:
                request, future = self._finished.get()
                self._unfinished.remove(future)
                if not isinstance(future.exception(), InputError):
                    return [(request, future.result())]
        except BaseException:  # also Ctrl-C: what has not been sent must not be paid for
            for unsent in self._unfinished:
                unsent.cancel()
            self._unfinished, self._finished, self._fatal = set(), SimpleQueue(), None
            raise
        fatal, self._fatal = self._fatal, None
        if fatal:
            raise fatal
        return []

    def _complete(self, request: Request) -> Completion:
        if self._fatal:
            raise self._fatal
        if len(self._failures) >= MAX_FAILURES_IN_A_ROW * self.concurrency:
            return self._failures[-1]
        try:
            return self._ask(request)
        except InputError as error:
            self._fatal = error
            raise

    def _ask(self, request: Request) -> Completion:
        import openai

        arguments = self._arguments(request)
        try:
            reply = self.client.chat.completions.create(**arguments)
        except openai.APIError as error:
            if self._is_rejection(error):
                self._probe(request)
                if arguments.keys() != self._arguments(request).keys():
                    return self._ask(request)
            return self._failure(error, request)
        except json.JSONDecodeError:
            reply = None
        self._failures, self._has_answered = [], True
        return self._if_read_whole(request, _completion(reply))

    def _arguments(self, request: Request) -> dict[str, Any]:
        system, examples, question = request.chat
        turns = (("system", system), ("user", examples + question))
        arguments = {
            "model": self.name,
            "messages": [{"role": role, "content": content} for role, content in turns if content],
            "seed": request.seed % (1 << 31) if self._sends_seed else None,
            self._limit_key: request.max_tokens,
            "temperature": request.temperature,
            "reasoning_effort": self.reasoning_effort,
        }
        return {key: value for key, value in arguments.items() if value is not None}

    def _probe(self, request: Request) -> None:
        """Servers word their errors freely. If one rejects a greeting too, the settings are at fault."""
        import openai

        greeting = replace(request, chat=(request.chat[0], "", "Hello"))
        with self._probing:
            while not self._has_answered:
                try:
                    self.client.chat.completions.create(**self._arguments(greeting))
                    self._has_answered = True
                except (openai.APIError, json.JSONDecodeError) as error:
                    if not self._is_rejection(error):
                        return
                    if self._sends_seed and self._mentions(error, "seed"):
                        self._sends_seed = False
                    elif self._limit_key == "max_tokens" and self._mentions(error, "max_completion_tokens"):
                        self._limit_key = "max_completion_tokens"
                    else:
                        raise self._will_not_run(error) from None

    def _is_rejection(self, error: Any) -> bool:
        return getattr(error, "status_code", None) in REJECTED and not self._mentions(error, *FILTERED)

    def _mentions(self, error: Any, *words: str) -> bool:
        """A model or a host may have such a word in its name."""
        message = str(error.message)
        for name in (self.name, self.client.base_url.host):
            message = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", "", message)
        return any(word in message.lower() for word in words)

    def _will_not_run(self, error: Any) -> InputError:
        return InputError(f"{endpoint()} will not run {self.name}: {error_detail(self.client, error)}")

    def _failure(self, error: Any, request: Request) -> Completion:
        status = getattr(error, "status_code", None)
        if status == 401:
            raise InputError(f"{endpoint()} refused the key in {KEY}") from None
        if status in (402, 404) or error.code == "insufficient_quota":
            raise self._will_not_run(error) from None
        message = f"{endpoint()}: {error_detail(self.client, error)}"
        if status in REJECTED and self._mentions(error, *FILTERED):
            return Completion("error", error=REFUSED + message)
        # Only a refusal of this very sentence is final. A context too small for the examples can be raised.
        is_final = status in REJECTED and _is_mostly_question(request) and self._mentions(error, *TOO_LONG)
        failure = Completion("error", error=message, is_retryable=not is_final)
        if status not in (400, 413, 422) and not is_final:
            self._failures.append(failure)
            self._failed_at = time.monotonic()
        return failure

    def _if_read_whole(self, request: Request, completion: Completion) -> Completion:
        """Ollama and OpenRouter cut a prompt that passes the context, and answer as if they had read it.

        Under any tokenizer a word is at least one token, and a byte at most one.
        """
        system, examples, question = request.chat
        if not (read := completion.prompt_tokens) or completion.cached_tokens > read:
            return completion  # the server does not count, or leaves out what it had cached
        known_system, known, least = self._counted
        if system != known_system or not examples.startswith(known):
            known, least = "", 0
        least += len(examples[len(known) :].split())
        if read + MIN_UNREAD_TOKENS > least + len(question.split()):
            self._counted = system, examples, max(least, read - len(question.encode()))
            return completion
        problem = f"{endpoint()} cut a prompt of {self.name} to {read:,} tokens"
        if _is_mostly_question(request):
            return Completion("error", error=f"too long: {problem}")
        raise InputError(f"{problem}; raise the server's context length, or set the model's `window`")


def _is_mostly_question(request: Request) -> bool:
    _, examples, question = request.chat
    return len(question) > len(examples)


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
        return Completion("error", error=REFUSED + (choice.message.refusal or "content filter"), **counts)  # type: ignore[arg-type]
    reason = "length" if choice.finish_reason == "length" else "stop"
    return Completion(reason, text=choice.message.content or "", **counts)  # type: ignore[arg-type]
