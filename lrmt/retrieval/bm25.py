"""Okapi BM25 over words in any script, with Lucene's inverse document frequency."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lrmt.corpus.words import words

K1, B = 1.5, 0.75


def terms(text: str) -> list[str]:
    return words(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


class Bm25:
    def __init__(self, texts: Sequence[str]) -> None:
        self._vocabulary: dict[str, int] = {}
        counts = self._count(texts)
        lengths = counts.sum(axis=1)
        damping = (K1 * (1 - B + B * lengths / (lengths.mean() or 1))).astype(np.float32)
        self._weights = counts.T.tocsr()  # [term, text]
        holders, frequencies = np.diff(self._weights.indptr), self._weights.data
        rarity = np.log1p((len(texts) - holders + 0.5) / (holders + 0.5)).astype(np.float32)
        self._weights.data = (
            rarity.repeat(holders) * frequencies / (frequencies + damping[self._weights.indices])
        )

    def _count(self, texts: Sequence[str]) -> sparse.csr_array:
        """[text, term]. What stands between spaces recurs, so each such chunk is cut into words once."""
        split = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
        chunks = split.flatten().dictionary_encode()
        found = [
            [self._vocabulary.setdefault(term, len(self._vocabulary)) for term in terms(chunk)]
            for chunk in chunks.dictionary.to_pylist()
        ]
        ids = pa.array(found, pa.list_(pa.int32())).take(chunks.indices)
        starts = ids.offsets.to_numpy()[split.offsets.to_numpy()]
        columns = ids.flatten().to_numpy().copy()
        counts = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(texts), len(self._vocabulary))
        )
        counts.sum_duplicates()
        return counts

    def scores(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """For each query, the score of every text."""
        for query in queries:
            known = np.array(
                [self._vocabulary[term] for term in terms(query) if term in self._vocabulary], int
            )
            rows, repeats = np.unique(known, return_counts=True)
            yield repeats.astype(np.float32) @ self._weights[rows]
