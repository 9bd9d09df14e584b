"""Any model that a recipe or a spec names: on the hub, in a run folder, or behind an API."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from lrmt.config import Config
from lrmt.errors import InputError
from lrmt.storage import Folder, fingerprint

MODEL_FILES = (".json", ".safetensors", ".jinja", ".model", ".txt")


class Weights(Config):
    name: str = Field(min_length=1)
    revision: str | None = None
    directory: str | None = None
    """Where in the run folder the model's files are, if it is not on the hub."""

    patterns: ClassVar[tuple[str, ...]] = ("*",)
    """Where its files lie in its folder."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def is_remote(self) -> bool:
        return False

    def found(self) -> tuple[Self, Folder]:
        """A model that the user named, with the folder that it is relative to."""
        path = Path(self.name).expanduser()
        if self.is_remote or not path.is_dir():
            return self, Folder.at(".")
        return self.model_copy(update={"directory": "."}), Folder.at(path)

    def location(self, folder: Folder) -> str:
        """What transformers and vLLM load."""
        if self.directory is not None:
            return folder.local_copy(self.directory)
        if Path(self.name).exists():
            raise InputError(f"the model '{self.name}' is neither on the hub nor inside {folder}")
        return self.name

    def pinned(self, folder: Folder) -> Self:
        """With the revision that the name stands for today, or a hash of its files."""
        if self.is_remote:
            return self
        if self.directory is not None:
            digests = [(name, _digest(file)) for name, file in self._files(folder).items()]
            return self.model_copy(update={"revision": fingerprint(digests)})
        from transformers.utils import cached_file

        with self.loading(self.name):
            config = cached_file(self.name, "config.json", revision=self.revision)
        return self.model_copy(update={"revision": Path(str(config)).parent.name})

    def stored(self, origin: Folder, run_folder: Folder) -> Self:
        """A pinned model from a local folder, copied into the run so that the run stands alone."""
        if self.directory is None:
            return self
        directory = f"model/weights-{self.revision}"
        for name, file in self._files(origin).items():
            real = file.resolve()  # the hub's cache is made of links
            run_folder.copy_file(Folder.at(real.parent), real.name, f"{directory}/{name}")
        return self.model_copy(update={"directory": directory})

    def _files(self, folder: Folder) -> dict[str, Path]:
        home = Path(self.location(folder))
        found = (file for pattern in self.patterns for file in home.glob(pattern))
        files = sorted(file for file in found if file.suffix in MODEL_FILES and file.is_file())
        if not any(file.suffix == ".safetensors" for file in files):
            raise InputError(f"the model folder {home} has no .safetensors weights")
        return {file.relative_to(home).as_posix(): file for file in files}

    @property
    def hub_revision(self) -> str | None:
        return self.revision if self.directory is None and not self.is_remote else None

    @property
    def hub_options(self) -> dict[str, Any]:
        return {"revision": self.hub_revision, "trust_remote_code": False}

    @staticmethod
    @contextmanager
    def loading(name: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"cannot find or read the model '{name}' in a folder or on the hub{advice}: {reason}"
            ) from error


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
