"""Embedding models. An API's address and key come from the environment, never from a spec."""

import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import islice

import numpy as np

from lrmt.engines.openai_api import KEY, endpoint, error_detail, openai_client
from lrmt.errors import InputError, RunError
from lrmt.metrics.pieces import halves, pieces, token_limit

TEXTS_A_REQUEST = 32  # the most that some self-hosted servers take
REQUESTS_IN_FLIGHT = 8
MIN_CUT_CHARACTERS = 64  # a server that calls less too long has some other fault
MIN_GPU_TEXTS = 64  # fewer are done on the CPU before the weights have moved

_TOO_LONG = re.compile(r"context|too (?:long|large)|\d tokens|input length|per.request", re.IGNORECASE)


def _blend(vectors: Sequence[np.ndarray], parts: Sequence[str]) -> np.ndarray:
    """A long text's vector: the mean of its pieces', by their length."""
    return vectors[0] if len(parts) == 1 else np.average(vectors, 0, list(map(len, parts)))


class LocalEncoder:
    """It rests on the CPU, since the GPUs are for the models that translate."""

    def __init__(self, name: str, revision: str | None) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        if not sys.stderr.isatty():
            logging.disable_progress_bar()
        self._model = SentenceTransformer(
            name,
            device="cpu",
            revision=revision,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
        self._lock = threading.Lock()  # a tokenizer takes one thread at a time

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:
            parts = list(map(self._pieces, texts))
            vectors = iter(self._encode([piece for one in parts for piece in one]))
        return np.array([_blend(list(islice(vectors, len(one))), one) for one in parts], np.float32)

    def _pieces(self, text: str) -> list[str]:
        """The library would drop all beyond its limit, which is 128 tokens for the default model."""
        limit = self._model.max_seq_length
        if not limit or len(text.encode()) < limit // 2 or not callable(self._model.tokenizer):
            return [text]
        return pieces(text, token_limit(self._model.tokenizer, limit))

    def _encode(self, texts: list[str]) -> np.ndarray:
        import torch

        if len(texts) >= MIN_GPU_TEXTS and torch.cuda.is_available():
            try:
                with suppress(torch.OutOfMemoryError):  # an engine holds the GPU
                    return np.asarray(self._model.encode(texts, device="cuda", show_progress_bar=False))
            finally:
                self._model.to("cpu")
                torch.cuda.empty_cache()
        return np.asarray(self._model.encode(texts, show_progress_bar=False))


@lru_cache(maxsize=2)
def shared_encoder(name: str, revision: str | None) -> LocalEncoder:
    """A run has a retriever for each direction, and the default model takes half a gigabyte."""
    return LocalEncoder(name, revision)


class ApiEncoder:
    def __init__(self, name: str) -> None:
        self.name, self._client = name, openai_client()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        batches = (texts[start : start + TEXTS_A_REQUEST] for start in range(0, len(texts), TEXTS_A_REQUEST))
        with ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as threads:
            vectors = [vector for batch in threads.map(self._request, batches) for vector in batch]
        if len(set(map(len, vectors))) > 1:
            raise RunError(f"{endpoint()} gave embeddings of different sizes")
        return np.array(vectors, np.float32)

    def _request(self, texts: Sequence[str]) -> list[np.ndarray]:
        import openai

        try:
            reply = self._client.embeddings.create(model=self.name, input=list(texts))
            by_place = {item.index: np.array(item.embedding, np.float32) for item in reply.data}
            return [by_place[place] for place in range(len(texts))]
        except openai.AuthenticationError:
            raise InputError(f"{endpoint()} refused the key in {KEY}") from None
        except openai.APIError as error:
            detail = error_detail(self._client, error)
            status = getattr(error, "status_code", None)
            is_too_long = status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(detail))
            if is_too_long and sum(map(len, texts)) >= MIN_CUT_CHARACTERS:
                return self._in_halves(texts)
            kind = InputError if status in (400, 402, 403, 404, 413, 422) else RunError
            raise kind(f"{endpoint()} gave no embeddings of {self.name}: {detail}") from None
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise RunError(f"the reply of {endpoint()} lacks an embedding for each text") from error

    def _in_halves(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Only the server knows its limit, and it does not say which text passed it."""
        if middle := len(texts) // 2:
            return self._request(texts[:middle]) + self._request(texts[middle:])
        parts = halves(texts[0])
        return [_blend(self._request(parts), parts)]
