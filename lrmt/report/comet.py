"""COMET scores of a run's sentences, kept beside its rows."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from lrmt.storage import Folder, fingerprint

CURRENT = "comet/model.json"
FORMAT_VERSION = 1


class CometStore:
    """A file for each cell, under a folder for each checkpoint. The report shows the last one used."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        current = folder.read_json(CURRENT) if folder.exists(CURRENT) else {}
        self.signature: str | None = (
            current["signature"] if current.get("format_version") == FORMAT_VERSION else None
        )

    @cached_property
    def names(self) -> set[str]:
        return set(self.folder.names(self._directory)) if self.signature else set()

    def use(self, signature: str) -> None:
        self.signature = signature
        self.__dict__.pop("names", None)

    def read(self, name: str) -> np.ndarray | None:
        if name not in self.names:
            return None
        return self.folder.read_table(f"{self._directory}/{name}")["comet"].to_numpy()

    def write(self, name: str, scores: np.ndarray) -> None:
        self.folder.write_table(f"{self._directory}/{name}", pa.table({"comet": scores}))
        self.names.add(name)

    def make_current(self) -> None:
        self.folder.write_json(CURRENT, {"format_version": FORMAT_VERSION, "signature": self.signature})

    @property
    def _directory(self) -> str:
        return f"comet/{fingerprint(self.signature)[:10]}"
