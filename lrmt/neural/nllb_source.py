"""Where an NLLB checkpoint comes from: the hub, or a folder."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lrmt.errors import InputError
from lrmt.storage import Folder

LICENCE = (
    "NLLB-200 is licensed by Meta under CC BY-NC 4.0: it, and any model fine-tuned from it, "
    "is for non-commercial use only (https://creativecommons.org/licenses/by-nc/4.0/)."
)
SMALL_FILES = ("config.json", "tokenizer.json")
WEIGHTS = (("model*.safetensors*",), ("pytorch_model*.bin*",))
"""In order of preference, each with the index of its shards."""


@dataclass(frozen=True)
class Source:
    """Every worker finds the same files by it."""

    name: str
    """On the hub, an absolute path, or a URI."""
    revision: str | None = None

    @classmethod
    def named(cls, name: str, revision: str | None = None) -> "Source":
        path = Path(name).expanduser()
        is_path = path.exists() or name.startswith((".", "~", os.sep))
        return cls(str(path.resolve()) if is_path else name, revision)

    @property
    def is_on_hub(self) -> bool:
        return not ("://" in self.name or Path(self.name).is_absolute())

    def description(self) -> Path:
        """A directory with the config and the tokenizer, but perhaps not yet the weights."""
        directory = self._fetch(SMALL_FILES)
        for file in SMALL_FILES:
            if not (directory / file).is_file():
                raise InputError(f"{self.name} is not an NLLB checkpoint: it has no {file}")
        return directory

    def checkpoint(self) -> Path:
        """The same with the weights."""
        self.description()
        for patterns in WEIGHTS:
            directory = self._fetch(patterns)
            if any(directory.glob(patterns[0])):
                return directory
        raise InputError(f"{self.name} has no weights: neither model.safetensors nor pytorch_model.bin")

    def read(self, file: str) -> Any:
        real = (self.description() / file).resolve()  # the hub's cache is made of links
        return Folder.at(real.parent).read_json(real.name)

    def config(self) -> dict[str, Any]:
        config = self.read("config.json")
        if (kind := config.get("model_type")) != "m2m_100":
            raise InputError(
                f"{self.name} is a model of type {kind}; NLLB's dense models are of type m2m_100"
            )
        return config

    def _fetch(self, patterns: tuple[str, ...]) -> Path:
        if not self.is_on_hub:
            if not (folder := Folder.at(self.name)).names():
                raise InputError(f"this machine has no model in {folder}")
            return Path(folder.local_copy("."))
        import httpx
        from huggingface_hub import snapshot_download

        download = partial(snapshot_download, self.name, revision=self.revision, allow_patterns=[*patterns])
        try:
            return Path(download())
        except (OSError, ValueError, httpx.HTTPError) as error:
            with suppress(OSError, ValueError):  # for a commit, the library does not turn to its cache
                return Path(download(local_files_only=True))
            reason = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"cannot get '{self.name}' from the hub; with a copy in a folder, set model=FOLDER: {reason}"
            ) from error
