"""Exact search by cosine similarity, and embeddings that are computed once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from lrmt.errors import InputError
from lrmt.storage import Folder, fingerprint

Encode = Callable[[Sequence[str]], np.ndarray]
TEXTS_A_FILE = 4096
SCORES_AT_ONCE = 1 << 25
VERSION = b"1"


class Embeddings:
    """One model's unit vectors, kept in `folder` by the hash of their text."""

    def __init__(self, encode: Encode, folder: Folder, is_read_only: bool = False) -> None:
        self._encode, self._folder, self._is_read_only = encode, folder, is_read_only

    @cached_property
    def _known(self) -> dict[bytes, np.ndarray]:
        known: dict[bytes, np.ndarray] = {}
        for name in self._folder.names():
            table = self._folder.read_table(name)
            if (table.schema.metadata or {}).get(b"version") != VERSION:
                raise InputError(f"{self._folder}/{name} holds no embeddings that this lrmt reads")
            vectors = (np.frombuffer(vector, "<f4") for vector in table["vector"].to_pylist())
            known.update(zip(table["hash"].to_pylist(), vectors, strict=True))
        return known

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension], for at least one text. No text may be blank."""
        hashes = [blake2b(text.encode(), digest_size=16).digest() for text in texts]
        missing = {key: text for key, text in zip(hashes, texts, strict=True) if key not in self._known}
        keys, vectors = list(missing), {} if self._is_read_only else self._known
        starts = range(0, len(keys), TEXTS_A_FILE)
        for start in tqdm(starts, "Embedding", leave=False, delay=5, disable=None) if keys else ():
            part = keys[start : start + TEXTS_A_FILE]
            vectors.update(zip(part, self._compute(part, [missing[key] for key in part]), strict=True))
        return np.stack([vectors[key] if key in missing else self._known[key] for key in hashes])

    def _compute(self, hashes: list[bytes], texts: list[str]) -> np.ndarray:
        vectors = np.asarray(self._encode(texts), "<f4")
        size = len(next(iter(self._known.values()), vectors[0]))
        if vectors.shape[1] != size:
            raise InputError(
                f"the embedding model gives {vectors.shape[1]} numbers for a text, but those in "
                f"{self._folder} have {size}: it is not the model that made them"
            )
        if not np.isfinite(vectors).all():
            raise InputError("the embedding model gave values that are not numbers")
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        if not self._is_read_only:
            columns = {"hash": hashes, "vector": [vector.tobytes() for vector in vectors]}
            table = pa.table(columns, metadata={"version": VERSION})
            self._folder.write_table(f"{fingerprint(texts)}.parquet", table)
        return vectors

    def similarities(self, first: Sequence[str], second: Sequence[str]) -> np.ndarray:
        """The cosine of each pair of texts; 0 where one is blank."""
        pairs = enumerate(zip(first, second, strict=True))
        rows = [row for row, (one, other) in pairs if one.strip() and other.strip()]
        cosines = np.zeros(len(first))
        if rows:
            vectors = self.of([texts[row] for texts in (first, second) for row in rows])
            cosines[rows] = (vectors[: len(rows)] * vectors[len(rows) :]).sum(axis=1).clip(-1, 1)
        return cosines


class Cosine:
    def __init__(self, texts: Sequence[str], embeddings: Embeddings) -> None:
        self._embeddings, self._vectors = embeddings, embeddings.of(texts)

    def scores(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """For each query, the score of every text."""
        if not queries:
            return
        vectors, step = self._embeddings.of(queries), max(1, SCORES_AT_ONCE // len(self._vectors))
        for start in range(0, len(queries), step):
            yield from vectors[start : start + step] @ self._vectors.T
