"""What every kind of translator has in common."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol

from lrmt.config import Config, validate
from lrmt.corpus.pairs import Pairs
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

    def learned(self, pairs: Pairs, source: Language, target: Language, folder: Folder, stem: str) -> "Spec":
        """The spec for one direction, with any files stored in `folder` under names that begin with `stem`.

        A kind that defines this is a method of `lrmt train`.
        """
        raise NotImplementedError

    def files(self) -> list[str]:
        """The files and directories that `load` reads, so that another run can take a copy."""
        return []

    def located(self, folder: Folder) -> "tuple[Spec, Folder]":
        """The spec that does the work, and the folder that its files are relative to."""
        return self, folder


def parse_spec(settings: Any) -> Spec:
    known = _kinds()
    kind = settings.get("kind") if isinstance(settings, dict) else None
    if kind not in known:
        raise InputError(f"unknown kind of translator '{kind}'; {suggest(str(kind), known)}")
    return validate(_spec_class(kind), settings, f"{kind} translator")


def learning_kinds() -> list[str]:
    return [kind for kind in _kinds() if _spec_class(kind).learned is not Spec.learned]


def _kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(kinds.__path__)]


def _spec_class(kind: str) -> type[Spec]:
    return import_module(f"{kinds.__name__}.{kind}").SPEC
