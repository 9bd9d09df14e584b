"""Embedding models. An API's address and key come from the environment, never from a spec."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from lrmt.engines.openai_api import KEY, endpoint, openai_client
from lrmt.errors import InputError, RunError

TEXTS_A_REQUEST = 32  # the most that some self-hosted servers take
REQUESTS_IN_FLIGHT = 8


class LocalEncoder:
    def __init__(self, name: str, revision: str | None) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        if not sys.stderr.isatty():
            logging.disable_progress_bar()
        self._model = SentenceTransformer(
            name, revision=revision, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
        self._lock = threading.Lock()  # a tokenizer takes one thread at a time

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:
            return np.asarray(self._model.encode(list(texts)))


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

    def _request(self, texts: Sequence[str]) -> list[list[float]]:
        import openai

        try:
            reply = self._client.embeddings.create(model=self.name, input=list(texts))
            by_place = {item.index: item.embedding for item in reply.data}
            return [by_place[place] for place in range(len(texts))]
        except openai.AuthenticationError:
            raise InputError(f"{endpoint()} refused the key in {KEY}") from None
        except openai.APIError as error:
            detail = str(error.message).replace(self._client.api_key, "[key]")[:300]
            is_wrong = getattr(error, "status_code", None) in (400, 402, 403, 404, 413, 422)
            kind = InputError if is_wrong else RunError
            raise kind(f"{endpoint()} gave no embeddings of {self.name}: {detail}") from None
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise RunError(f"the reply of {endpoint()} lacks an embedding for each text") from error
