"""Exact search by cosine similarity, and embeddings that are computed once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
SCHEMA = pa.schema({"hash": pa.binary(), "vector": pa.binary()}, {"version": "1"})


class Embeddings:
    """One model's unit vectors, kept in `folder` by the hash of their text."""

    def __init__(self, encode: Encode, folder: Folder, is_read_only: bool = False) -> None:
        self._encode, self._folder, self._is_read_only = encode, folder, is_read_only

    @cached_property
    def _known(self) -> dict[bytes, np.ndarray]:
        known: dict[bytes, np.ndarray] = {}
        sizes = set()
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            for hashes, vectors in threads.map(self._read, self._folder.names()):
                known.update(zip(hashes, vectors, strict=True))
                sizes.add(vectors.shape[1])
        if len(sizes) > 1:
            raise InputError(f"{self._folder} holds embeddings of different sizes")
        return known

    def _read(self, name: str) -> tuple[list[bytes], np.ndarray]:
        """A file's hashes, and its vectors where Arrow has put them."""
        table = self._folder.read_table(name)
        if len(table) and table.schema.equals(SCHEMA) and table.schema.metadata == SCHEMA.metadata:
            with suppress(ValueError):  # vectors of unequal lengths
                size = len(table["vector"][0].as_py() or b"")
                column = table["vector"].cast(pa.binary(size))
                whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                vectors = np.frombuffer(whole.buffers()[1], "<f4", len(table) * size // 4)
                return table["hash"].to_pylist(), vectors.reshape(len(table), -1)
        raise InputError(f"{self._folder}/{name} holds no embeddings that this lrmt reads")

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension], for at least one text. No text may be blank."""
        hashes = [blake2b(text.encode(), digest_size=16).digest() for text in texts]
        missing = {key: text for key, text in zip(hashes, texts, strict=True) if key not in self._known}
        keys, vectors = list(missing), {} if self._is_read_only else self._known
        starts = range(0, len(keys), TEXTS_A_FILE)
        for start in tqdm(starts, "Embedding", leave=False, delay=5, disable=None) if keys else ():
            part = keys[start : start + TEXTS_A_FILE]
            vectors.update(zip(part, self._compute(part, [missing[key] for key in part]), strict=True))
        rows = [vectors[key] if key in missing else self._known[key] for key in hashes]
        return np.concatenate(rows).reshape(len(rows), -1)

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
            self._folder.write_table(f"{fingerprint(texts)}.parquet", pa.table(columns, SCHEMA))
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
        """For each query, the score of every text. A later query's scores overwrite it."""
        if not queries:
            return
        vectors, step = self._embeddings.of(queries), max(1, SCORES_AT_ONCE // len(self._vectors))
        scores = np.empty((min(step, len(queries)), len(self._vectors)), np.float32)
        for start in range(0, len(queries), step):
            part = vectors[start : start + step]
            yield from np.matmul(part, self._vectors.T, out=scores[: len(part)])
