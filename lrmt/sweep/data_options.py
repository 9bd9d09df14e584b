"""The data that a sweep is given beside its recipe."""

from dataclasses import dataclass

from lrmt.corpus.files import Location
from lrmt.errors import InputError


@dataclass(frozen=True)
class DataOptions:
    train: Location | None = None
    dev: Location | None = None
    test: Location | None = None
    source: str | None = None
    target: str | None = None
    columns: str | None = None

    def __post_init__(self) -> None:
        if bool(self.source) != bool(self.target):
            raise InputError("give both --source and --target, or neither")
