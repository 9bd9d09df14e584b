"""OPUS, through the index that the mtdata package keeps of it."""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import IO

from lrmt.corpus.columns import Request
from lrmt.corpus.download import Download, mirrored
from lrmt.corpus.files import File
from lrmt.corpus.named_set import Batches, NamedSet
from lrmt.corpus.reading import read_files
from lrmt.errors import InputError, RunError, suggest
from lrmt.languages import Language, readings


class Opus(NamedSet):
    """`opus:Tatoeba`, or `opus:Tatoeba:v2023-04-12` for a release other than the last."""

    name = "opus"
    summary = "Any parallel corpus of OPUS, such as opus:Tatoeba"
    licence = "each corpus has its own; see the LICENSE in its archive and opus.nlpl.eu"
    credit = (
        "Tiedemann 2012, and the makers named in the archive's README; index by mtdata (Gowda et al. 2021)"
    )
    splits = ()
    kinds = ("parallel",)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\w[\w.+-]*(:[\w.-]+)?)?", self.split):
            raise InputError(f"'{self.split}' is not the name of a corpus of OPUS")

    @property
    def folder(self) -> Path:
        return super().folder.with_name(self.split.lower().replace(":", "-") or "none")

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        corpus, release, first, second = self._entry(languages)
        name = f"{first}-{second}.txt.zip"
        url = mirrored(f"https://object.pouta.csc.fi/OPUS-{corpus}/{release}/moses/{name}")
        return [Download(url, self.folder / f"{release}.{name}")]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        [archive] = self.fetch(request.languages)
        codes = self._entry(request.languages)[2:]
        files = [
            File(f"{archive}/text.{code}", opener=partial(_open_member, archive, code)) for code in codes
        ]
        return read_files(files, Request("parallel", request.languages), left_out)

    def _entry(self, languages: Sequence[Language]) -> list[str]:
        if len(languages) != 2:
            raise InputError(f"{self} needs two languages: give --source and --target")
        rows = _index()
        codes = {code for row in rows for code in row[2:]}
        source, target = ({code for code in codes if readings(code)[:1] == [x]} for x in languages)
        rows = [r for r in rows if (r[2] in source and r[3] in target) or (r[2] in target and r[3] in source)]
        pair = " and ".join(language.name for language in languages)
        if not rows:
            raise InputError(f"OPUS has no corpus of {pair}")
        corpus, _, release = self.split.partition(":")
        found = [row for row in rows if row[0].lower() == corpus.lower()]
        if not found:
            names = ", ".join(f"opus:{name}" for name in dict.fromkeys(row[0] for row in rows))
            raise InputError(f"for {pair}, choose from {names}")
        if release and release not in (releases := {row[1] for row in found}):
            raise InputError(
                f"opus:{corpus} has no release '{release}' of {pair}; {suggest(release, releases)}"
            )
        # The last release, and in it `en` before `en_GB`.
        return max(
            (row for row in found if release in ("", row[1])),
            key=lambda row: (
                [int(n) for n in re.findall(r"\d+", row[1].replace("-", ""))],
                -len(row[2] + row[3]),
            ),
        )


@cache
def _index() -> list[list[str]]:
    """Corpus, release and two languages. Importing mtdata would take over the process's logging."""
    path = distribution("mtdata").locate_file("mtdata/resource/opus_index.tsv")
    return [line.split("\t") for line in path.read_text().split("\n") if line]


def _open_member(archive: Path, code: str) -> IO[bytes]:
    try:
        with zipfile.ZipFile(archive) as members:
            [name] = (name for name in members.namelist() if name.endswith(f".{code}"))
            return members.open(name)
    except (zipfile.BadZipFile, ValueError) as error:
        raise RunError(f"{archive} is not an archive of OPUS; delete it and try again") from error
