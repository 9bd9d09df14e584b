"""Exact search by cosine similarity, and embeddings that are computed once."""

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import count

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from lrmt.errors import InputError
from lrmt.storage import Folder, fingerprint

Encode = Callable[[Sequence[str]], np.ndarray]
TEXTS_A_FILE = 4096
SCORES_AT_ONCE = 1 << 25
MIN_MEAN_RUN = 256  # vectors; shorter runs are multiplied faster once they are copied together


def _schema(size: int) -> pa.Schema:
    return pa.schema({"hash": pa.binary(16), "vector": pa.list_(pa.float32(), size)}, {"version": "1"})


@dataclass
class _Shelf:
    """Vectors in the blocks that they came in. A place is a block's number in the high bits, and a row."""

    blocks: list[np.ndarray] = field(default_factory=list)
    places: MutableMapping[bytes, int] = field(default_factory=dict)

    def add(self, hashes: list[bytes], vectors: np.ndarray) -> None:
        self.places.update(zip(hashes, count(len(self.blocks) << 32)))
        self.blocks.append(vectors)

    def runs(self, hashes: list[bytes]) -> list[np.ndarray]:
        places = np.fromiter(map(self.places.__getitem__, hashes), np.int64, len(hashes))
        starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        spans = zip(places[starts].tolist(), np.diff(starts, append=len(places)).tolist(), strict=True)
        return [self.blocks[place >> 32][place & 0xFFFFFFFF :][:length] for place, length in spans]


class Embeddings:
    """One model's unit vectors, kept in `folder` by the hash of their text."""

    def __init__(self, encode: Encode, folder: Folder, is_read_only: bool = False) -> None:
        self._encode, self._folder, self._is_read_only = encode, folder, is_read_only

    @cached_property
    def _known(self) -> _Shelf:
        known = _Shelf()
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            for hashes, vectors in threads.map(self._read, self._folder.names()):
                known.add(hashes, vectors)
        if len({block.shape[1] for block in known.blocks}) > 1:
            raise InputError(f"{self._folder} holds embeddings of different sizes")
        return known

    def _read(self, name: str) -> tuple[list[bytes], np.ndarray]:
        """A file's hashes, and its vectors where they lie in its bytes."""
        with suppress(pa.ArrowException, ValueError, OSError, IndexError, StopIteration):
            batch = pa.ipc.open_stream(self._folder.read_bytes(name)).read_next_batch()
            batch.validate(full=True)
            size = getattr(batch.schema.types[-1], "list_size", 0)
            if size and batch.schema.equals(_schema(size), check_metadata=True):
                vectors = batch["vector"].flatten().to_numpy().reshape(len(batch), size)
                return batch["hash"].to_pylist(), vectors
        raise InputError(f"{self._folder}/{name} holds no embeddings that this lrmt reads")

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension], for at least one text. No text may be blank."""
        return np.concatenate(self.runs_of(texts))

    def runs_of(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The same without a copy: stretches of the vectors that lie in order."""
        hashes, shelf = [blake2b(text.encode(), digest_size=16).digest() for text in texts], self._known
        missing = {key: text for key, text in zip(hashes, texts, strict=True) if key not in shelf.places}
        if keys := list(missing):
            if self._is_read_only:  # a server must not grow with each sentence
                shelf = _Shelf(list(shelf.blocks), ChainMap({}, shelf.places))
            for start in tqdm(
                range(0, len(keys), TEXTS_A_FILE), "Embedding", leave=False, delay=5, disable=None
            ):
                part = keys[start : start + TEXTS_A_FILE]
                shelf.add(part, self._compute(part, [missing[key] for key in part]))
        return shelf.runs(hashes)

    def _compute(self, hashes: list[bytes], texts: list[str]) -> np.ndarray:
        vectors = np.asarray(self._encode(texts), "<f4")
        size = next(iter(self._known.blocks), vectors).shape[1]
        if vectors.shape[1] != size:
            raise InputError(
                f"the embedding model gives {vectors.shape[1]} numbers for a text, but those in "
                f"{self._folder} have {size}: it is not the model that made them"
            )
        if not np.isfinite(vectors).all():
            raise InputError("the embedding model gave values that are not numbers")
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        if not self._is_read_only:
            self._write(f"{fingerprint(texts)}.arrows", hashes, vectors)
        return vectors

    def _write(self, name: str, hashes: list[bytes], vectors: np.ndarray) -> None:
        """Not Parquet: vectors hardly compress, and decoding them takes as long as the search."""
        size, sink = vectors.shape[1], pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema := _schema(size)) as file:
            file.write(
                pa.record_batch([hashes, pa.FixedSizeListArray.from_arrays(vectors.ravel(), size)], schema)
            )
        self._folder.write_bytes(name, sink.getvalue().to_pybytes())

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
        self._embeddings, self._size, runs = embeddings, len(texts), embeddings.runs_of(texts)
        self._runs = runs if len(runs) * MIN_MEAN_RUN <= len(texts) else [np.concatenate(runs)]

    def scores(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """For each query, the score of every text. A later query's scores overwrite it."""
        if not queries:
            return
        vectors, step = self._embeddings.of(queries), max(1, SCORES_AT_ONCE // self._size)
        scores = np.empty((min(step, len(queries)), self._size), np.float32)
        for start in range(0, len(queries), step):
            part, at = vectors[start : start + step], 0
            for run in self._runs:
                np.matmul(part, run.T, out=scores[: len(part), at : at + len(run)])
                at += len(run)
            yield from scores[: len(part)]
