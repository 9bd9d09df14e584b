"""The sentences that a run learned from, as hashes, so that another run is never tested on them."""

from collections.abc import Iterable
from hashlib import blake2b

import pyarrow as pa

from lrmt.corpus.splits import overlap_key
from lrmt.storage import Folder

FILE = "seen.parquet"


def hashes_of(sentences: Iterable[str]) -> set[bytes]:
    return set(map(_hash, sentences))


def record_seen(folder: Folder, hashes: set[bytes]) -> None:
    folder.write_table(FILE, pa.table({"hash": pa.array(sorted(hashes), pa.binary(8))}))


class Seen:
    def __init__(self, folders: Iterable[Folder]) -> None:
        tables = (folder.read_table(FILE) for folder in folders if folder.exists(FILE))
        self._hashes = {value for table in tables for value in table["hash"].to_pylist()}

    def has_pair(self, source: str, target: str) -> bool:
        return bool(self._hashes) and _hash(source) in self._hashes and _hash(target) in self._hashes


def _hash(sentence: str) -> bytes:
    return blake2b(overlap_key(sentence).encode(), digest_size=8).digest()
