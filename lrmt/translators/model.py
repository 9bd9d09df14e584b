"""A chat model as a recipe or a spec names it: on the hub, in a run folder, or behind an API."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lrmt.config import Config
from lrmt.engines.card import ModelCard
from lrmt.errors import InputError
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.storage import Folder, fingerprint

MODEL_FILES = (".json", ".safetensors", ".jinja", ".model", ".txt")


class Model(Config):
    name: str = Field(min_length=1)
    revision: str | None = None
    engine: Literal["auto", "vllm", "shared-prefix", "openai"] = "auto"
    """`auto` is vLLM on GPUs and the shared-prefix engine on a CPU."""
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it, else float32."""
    attention: Literal["auto", "plain"] = "auto"
    """`plain` goes without the Dual Chunk Attention that a model asks for at long lengths."""
    window: int | None = Field(None, ge=1)
    """Tokens of prompt and output, where fewer than the model's own."""
    max_batch: int = Field(256, ge=1)
    tensor_parallel: int | None = Field(None, ge=1)
    pipeline_parallel: int | None = Field(None, ge=1)
    """Both are chosen from the GPUs' memory unless one is set."""
    tokenizer: str | None = None
    """For an API: the hub tokenizer that counts a sweep's budgets. Default: that of `name`."""
    concurrency: int = Field(8, ge=1, le=1024)
    """For an API: requests in flight."""
    reasoning_effort: str | None = None
    directory: str | None = None
    """Where in the run folder the model's files are, if it is not on the hub."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def is_remote(self) -> bool:
        return self.engine == "openai"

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
        from transformers.utils import cached_file

        if self.is_remote:
            return self
        if self.directory is not None:
            return self.model_copy(
                update={"revision": fingerprint(list(map(_digest, _files(self.location(folder)))))}
            )
        with self._loading(self.name):
            config = cached_file(self.name, "config.json", revision=self.revision)
        return self.model_copy(update={"revision": Path(str(config)).parent.name})

    def stored(self, origin: Folder, run_folder: Folder) -> Self:
        """A pinned model from a local folder, copied into the run so that the run stands alone."""
        if self.directory is None:
            return self
        directory = f"model/weights-{self.revision}"
        for file in _files(self.location(origin)):
            real = file.resolve()  # the hub's cache is made of links
            run_folder.copy_file(Folder.at(real.parent), real.name, f"{directory}/{file.name}")
        return self.model_copy(update={"directory": directory})

    def card(self, folder: Folder) -> ModelCard:
        from transformers import AutoConfig

        with self._loading(self.name):
            return ModelCard.from_config(
                AutoConfig.from_pretrained(self.location(folder), **self._hub_options)
            )

    def chat_tokenizer(self, folder: Folder, system: str, is_offline: bool = False) -> ChatTokenizer:
        from transformers import AutoTokenizer, GenerationConfig

        options: dict[str, Any] = self._hub_options | {"local_files_only": is_offline}
        if self.is_remote:  # the server applies the chat template; this one only counts
            with self._loading(
                self.tokenizer or self.name, "; name a tokenizer for its budgets with `tokenizer`"
            ):
                counter = AutoTokenizer.from_pretrained(self.tokenizer or self.name, **options)
            return ChatTokenizer(counter.backend_tokenizer.to_str(), "", "", ())
        location, stop_ids = self.location(folder), None
        with self._loading(self.name):
            tokenizer = AutoTokenizer.from_pretrained(location, **options)
        with suppress(OSError):  # a model need not have a generation config
            stop_ids = GenerationConfig.from_pretrained(location, **options).eos_token_id
        return ChatTokenizer.from_transformers(
            tokenizer, system, stop_ids if isinstance(stop_ids, list) else [stop_ids]
        )

    @property
    def hub_revision(self) -> str | None:
        return self.revision if self.directory is None and not self.is_remote else None

    @property
    def _hub_options(self) -> dict[str, Any]:
        return {"revision": self.hub_revision, "trust_remote_code": False}

    @staticmethod
    @contextmanager
    def _loading(name: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"cannot find or read the model '{name}' in a folder or on the hub{advice}: {reason}"
            ) from error


def _files(directory: str) -> list[Path]:
    files = sorted(
        file for file in Path(directory).iterdir() if file.suffix in MODEL_FILES and file.is_file()
    )
    if not any(file.suffix == ".safetensors" for file in files):
        raise InputError(f"the model folder {directory} has no .safetensors weights")
    return files


def _digest(file: Path) -> tuple[str, str]:
    with file.open("rb") as content:
        return file.name, hashlib.file_digest(content, "sha256").hexdigest()
