"""What the named sets have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import ClassVar

import pyarrow as pa

from lrmt.corpus.columns import Request
from lrmt.corpus.download import Download, hub_endpoint, hub_listing
from lrmt.corpus.files import File
from lrmt.corpus.reading import read_files
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, readings
from lrmt.storage import cache_dir

Batches = Iterator[list[pa.Array]]


@dataclass(frozen=True)
class NamedSet:
    """One split of a public data set. A subclass says where its files are."""

    split: str

    name: ClassVar[str]
    summary: ClassVar[str]
    licence: ClassVar[str]
    credit: ClassVar[str]
    splits: ClassVar[tuple[str, ...]] = ("train",)
    """The first is what the bare name means."""
    kinds: ClassVar[tuple[str, ...]] = ("parallel", "monolingual")

    def __post_init__(self) -> None:
        if self.splits and self.split not in self.splits:
            raise InputError(f"{self.name} has no split '{self.split}'; {suggest(self.split, self.splits)}")

    def __str__(self) -> str:
        return self.name if len(self.splits) == 1 else f"{self.name}:{self.split}"

    @property
    def folder(self) -> Path:
        return cache_dir() / "corpora" / self.name / self.split

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        raise NotImplementedError

    def fetch(self, languages: Sequence[Language]) -> list[Path]:
        """The whole files for these languages."""
        return [download.fetch() for download in self.downloads(languages)]

    def files(self, languages: Sequence[Language]) -> list[File]:
        return [download.file() for download in self.downloads(languages)]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        for file in self.files(request.languages):
            yield from read_files([file], request, left_out)

    def languages(self) -> list[Language]:
        """Those of a set that is one table. The others leave the choice to the caller."""
        return []

    def is_cached(self, languages: Sequence[Language] = ()) -> bool:
        """With no languages: whether any of the split's text is."""
        names = [path.name for path in self.folder.glob("[!.]*")]
        if not names or not languages:
            return bool(names)
        return all(download.is_cached for download in self.downloads(languages))

    def find(
        self, language: Language, names: Iterable[str], spelling: Callable[[str], str] = lambda name: name
    ) -> str:
        """The one of the set's `names` that stands for `language`."""
        spelled = {spelling(name): name for name in names}
        meanings = {text: found[0] for text in spelled if (found := readings(text))}
        same = [text for text, meaning in meanings.items() if meaning == language]
        same = same or [text for text in spelled if text.casefold().replace("_", "-") == language.code]
        near = [text for text, meaning in meanings.items() if meaning.base == language.base]
        if same or (len(near) == 1 and language.script is None):
            return spelled[(same or near)[0]]
        others = f"it has {', '.join(near)}" if near else suggest(language.code, spelled)
        raise InputError(f"{self} has no {language.name} ({language.code}); {others}")


class HubSet(NamedSet):
    """A set on the Hugging Face hub."""

    def listing(self, repository: str, folder: str) -> list[str]:
        kept_at = self.folder / f".{repository.rpartition('/')[2]}-{folder}.json"
        return hub_listing(repository, folder, kept_at)

    def download(self, repository: str, path: str, name: str, is_large: bool = False) -> Download:
        url = f"{hub_endpoint()}/datasets/{repository}/resolve/main/{path}"
        return Download(url, self.folder / PurePosixPath(name).name, is_large)

    def is_cached(self, languages: Sequence[Language] = ()) -> bool:
        # Finding a language's files may need a listing from the hub, so their names start with its code.
        return all(any(self.folder.glob(f"{start}*")) for start in [f"{x}." for x in languages] or ["[!.]"])
