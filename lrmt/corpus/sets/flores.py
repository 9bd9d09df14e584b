"""FLORES and NLLB-Seed: a file for each language."""

import re
import tarfile
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import ClassVar

from filelock import FileLock

from lrmt.corpus.columns import Request
from lrmt.corpus.download import Download, mirrored
from lrmt.corpus.files import File
from lrmt.corpus.named_set import Batches, HubSet, NamedSet
from lrmt.corpus.reading import read_files
from lrmt.corpus.table import strings
from lrmt.errors import RunError
from lrmt.languages import Language


class _OpenLanguageData(HubSet):
    """JSON Lines with `id` and `text`. Not every language has every id."""

    repository: ClassVar[str]
    licence = "CC BY-SA 4.0"

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        folder = "seed" if self.split == "train" else self.split
        paths = [path for path in self.listing(self.repository, folder) if path.endswith(".jsonl")]
        found = {x: self.find(x, paths, lambda path: PurePosixPath(path).stem) for x in languages}
        return [self.download(self.repository, found[x], f"{x}.jsonl") for x in languages]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        sides = []
        for file in self.files(request.languages):
            batches = read_files([file], Request("parallel", (), ("id", "text")), left_out)
            sides.append(
                {k: v for ids, texts in batches for k, v in zip(ids.tolist(), texts.tolist(), strict=True)}
            )
        ids = sorted(set().union(*sides), key=lambda key: (len(key), key))  # numbers, in their order
        yield [strings([side.get(key, "") for key in ids], str(self)) for side in sides]


class FloresPlus(_OpenLanguageData):
    name = "flores-plus"
    summary = "The maintained FLORES test set, in over 200 languages; gated"
    credit = "NLLB Team et al. 2024 and the Open Language Data Initiative"
    splits = ("devtest", "dev")
    repository = "openlanguagedata/flores_plus"


class NllbSeed(_OpenLanguageData):
    name = "nllb-seed"
    summary = "6,193 sentences from Wikipedia, translated into about 40 languages"
    credit = "Maillard et al. 2023 and the Open Language Data Initiative"
    repository = "openlanguagedata/oldi_seed"


class Flores200(NamedSet):
    name = "flores200"
    summary = "The FLORES test set of 2022, in about 200 languages"
    licence = "CC BY-SA 4.0"
    credit = "NLLB Team et al. 2022"
    splits = ("devtest", "dev")

    def fetch(self, languages: Sequence[Language]) -> list[Path]:
        if not self.folder.exists():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder.parent / ".lock"):
                if not self.folder.exists():
                    self._unpack()
        names = [path.name for path in self.folder.glob(f"*.{self.split}")]
        return [self.folder / self.find(x, names, lambda name: Path(name).stem) for x in languages]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        files = [File(str(path)) for path in self.fetch(request.languages)]
        return read_files(files, Request(request.kind, request.languages), left_out)

    def is_cached(self, languages: Sequence[Language] = ()) -> bool:
        return self.folder.exists()

    def _unpack(self) -> None:
        url = mirrored("https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz")
        archive = Download(url, self.folder.parent / "flores200_dataset.tar.gz").fetch()
        try:
            with tarfile.open(archive) as members, tempfile.TemporaryDirectory(dir=archive.parent) as root:
                (draft := Path(root, self.split)).mkdir()
                for member in members:
                    name = PurePosixPath(member.name).name
                    if member.isfile() and re.fullmatch(rf"\w+\.{self.split}", name):
                        (draft / name).write_bytes(members.extractfile(member).read())  # type: ignore[union-attr]
                draft.rename(self.folder)
        except (tarfile.TarError, EOFError) as error:
            archive.unlink()
            raise RunError(f"{File(url)} did not give an archive; try again") from error
