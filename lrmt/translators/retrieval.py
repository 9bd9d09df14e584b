"""Retrieval prompting: the examples most like each sentence stand in its prompt, after the cached prefix."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import ClassVar, Literal

import pyarrow as pa
from pydantic import Field

from lrmt.config import Config
from lrmt.corpus.pairs import Pairs
from lrmt.engines.openai_api import check_credentials, endpoint
from lrmt.errors import InputError
from lrmt.retrieval.dense import Cosine, Embeddings, Encode
from lrmt.retrieval.encoders import ApiEncoder, LocalEncoder, shared_encoder
from lrmt.retrieval.search import Example, Index, nearest
from lrmt.storage import Folder, fingerprint
from lrmt.translators.weights import Weights

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_K = 1000


class Embedder(Weights):
    engine: Literal["sentence-transformers", "openai"] = "sentence-transformers"

    patterns: ClassVar[tuple[str, ...]] = ("*", "[0-9]*_*/*")  # its modules, as 1_Pooling

    @property
    def is_remote(self) -> bool:
        return self.engine == "openai"

    def looked_up(self) -> tuple["Embedder", Folder]:
        """Pinned, with the folder that it is relative to."""
        if self.is_remote:
            check_credentials()
        embedder, origin = self.found()
        return embedder.pinned(origin), origin

    def vectors_directory(self) -> str:
        """Where a run keeps what this pinned model has embedded."""
        identity = [endpoint(), self.name] if self.is_remote else self.revision
        return f"model/embeddings-{fingerprint(identity)}"

    def encoder(self, folder: Folder) -> Encode:
        """The model loads when it is first needed, which in a resumed run may be never."""

        @cache
        def model() -> ApiEncoder | LocalEncoder:
            if self.is_remote:
                return ApiEncoder(self.name)
            with self.loading(self.name):
                return shared_encoder(self.location(folder), self.hub_revision)

        return lambda texts: model().encode(texts)

    def embeddings(self, run_folder: Folder) -> Embeddings:
        return Embeddings(self.encoder(run_folder), run_folder.subfolder(self.vectors_directory()))


class RetrievalSpec(Config):
    pool: str
    """A Parquet file with the columns `source` and `target`, in the direction that is translated."""
    k: int = Field(ge=1, le=MAX_K)
    embedder: Embedder | None = None
    """None retrieves by BM25."""
    vectors: str | None = None
    """The directory of the pool's embeddings."""
    skips_itself: bool = False
    """Whether a pair that holds the very sentence is passed over, as it must be where the pool is scored."""

    def files(self) -> list[str]:
        weights = self.embedder.directory if self.embedder else None
        return list(filter(None, [self.pool, self.vectors, weights]))


def store_pool(
    folder: Folder, pairs: Pairs, k: int, embedder: Embedder | None = None, skips_itself: bool = False
) -> RetrievalSpec:
    """Put a pool into a run folder, each pair once. `embedder` is pinned, and stored there if it is local."""
    distinct = list(dict.fromkeys(zip(pairs.sources, pairs.targets, strict=True)))
    name = f"model/pool-{fingerprint(distinct)}.parquet"
    if not folder.exists(name):
        columns = {side: [pair[at] for pair in distinct] for at, side in enumerate(("source", "target"))}
        folder.write_table(name, pa.table(columns))
    vectors = embedder.vectors_directory() if embedder else None
    return RetrievalSpec(pool=name, k=k, embedder=embedder, vectors=vectors, skips_itself=skips_itself)


class Retriever:
    def __init__(self, spec: RetrievalSpec, folder: Folder, embeddings: Embeddings | None = None) -> None:
        """Without the `embeddings` of a run that is being written, nothing is added to `folder`."""
        self.spec, self._embeddings = spec, embeddings
        columns = folder.read_table(spec.pool).to_pydict()
        if not (columns.get("source") and columns.get("target")):
            raise InputError(f"{folder}/{spec.pool} holds no pairs to retrieve from")
        self.pool = Pairs(columns["source"], columns["target"])
        if spec.embedder and embeddings is None:
            kept = folder.subfolder(spec.vectors or spec.embedder.vectors_directory())
            self._embeddings = Embeddings(spec.embedder.encoder(folder), kept, is_read_only=True)

    @cached_property
    def _index(self) -> Index:
        if self.spec.embedder and self._embeddings:
            return Cosine(self.pool.sources, self._embeddings)
        from lrmt.retrieval.bm25 import Bm25  # scipy is slow to import

        return Bm25(self.pool.sources)

    def examples(self, texts: Sequence[str], originals: Sequence[str] | None = None) -> list[list[Example]]:
        """Each text's examples, best first. A back-translation never sees its sentence in `originals`."""
        avoided: list[tuple[str, ...]] = [(text,) if self.spec.skips_itself else () for text in texts]
        if originals is not None:
            avoided = [(*own, original) for own, original in zip(avoided, originals, strict=True)]
        return nearest(self._index, self.pool, texts, self.spec.k, avoided)

    def most_bytes(self) -> int:
        """The most that a sentence's examples can hold."""
        pairs = zip(self.pool.sources, self.pool.targets, strict=True)
        return sum(sorted(len((source + target).encode()) for source, target in pairs)[-self.spec.k :])
