"""What every kind of translator has in common."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol

from lrmt.config import Config, validate
from lrmt.errors import InputError, suggest
from lrmt.languages import Language
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.translators import kinds


class Translator(Protocol):
    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        """One record for each text, in order. A text that fails has a record with its error."""


class Spec(Config):
    """A translator as JSON. The files that it needs are named relative to its run folder."""

    kind: str

    def load(self, folder: Folder) -> Translator:
        raise NotImplementedError

    def files(self) -> list[str]:
        """The files and directories that `load` reads, so that another run can take a copy."""
        return []

    def located(self, folder: Folder) -> "tuple[Spec, Folder]":
        """The spec that does the work, and the folder that its files are relative to."""
        return self, folder


def parse_spec(settings: Any) -> Spec:
    known = [module.name for module in pkgutil.iter_modules(kinds.__path__)]
    kind = settings.get("kind") if isinstance(settings, dict) else None
    if kind not in known:
        raise InputError(f"unknown kind of translator '{kind}'; {suggest(str(kind), known)}")
    return validate(import_module(f"{kinds.__name__}.{kind}").SPEC, settings, f"{kind} translator")
