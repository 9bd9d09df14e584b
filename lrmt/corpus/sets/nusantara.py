"""Corpora of Indonesia's languages, from fixed commits of their GitHub repositories."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import ClassVar

from lrmt.corpus.columns import Request
from lrmt.corpus.download import Download, mirrored
from lrmt.corpus.named_set import Batches, NamedSet
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language


class _GitHubSet(NamedSet):
    commit: ClassVar[str]
    codes: ClassVar[str]
    aliases: ClassVar[dict[str, str]] = {}
    """The set's own code for a language, where that is its family's."""

    def languages(self) -> list[Language]:
        return [resolve_language(code) for code in self.codes.split()]

    def own_codes(self, languages: Sequence[Language]) -> list[str]:
        return [self.aliases.get(x.code) or self.find(x, self.codes.split()) for x in languages]

    def download(self, path: str) -> Download:
        url = mirrored(f"https://raw.githubusercontent.com/{self.commit}/{path}")
        return Download(url, self.folder / PurePosixPath(path).name)

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        languages = tuple(map(resolve_language, self.own_codes(request.languages)))
        return super().read(replace(request, languages=languages), left_out)


class NusaX(_GitHubSet):
    name = "nusax"
    summary = "1,000 sentences in English, Indonesian and ten local languages of Indonesia"
    licence = "CC BY-SA 4.0"
    credit = "Winata et al. 2023"
    splits = ("train", "valid", "test")
    commit = "IndoNLP/nusax/75b0be5"
    codes = "ind ace bjn eng mad nij sun ban bug jav min bbc"
    aliases: ClassVar[dict[str, str]] = {"btk": "bbc"}

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        self.own_codes(languages)
        return [self.download(f"datasets/mt/{self.split}.csv")]


class NusaTranslation(_GitHubSet):
    name = "nusatranslation"
    summary = "Indonesian with eleven local languages, up to 9,400 pairs each"
    licence = "Apache-2.0 (the repository's)"
    credit = "Cahyawijaya et al. 2023, NusaWrites"
    splits = ("train", "valid", "test")
    commit = "IndoNLP/nusa-writes/b337f51"
    codes = "ind abs bew bhp btk jav mad mak min mui rej sun"
    aliases: ClassVar[dict[str, str]] = {"bbc": "btk"}

    def languages(self) -> list[Language]:
        return []  # no table holds them all

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        local = [code for code in self.own_codes(languages) if code != "ind"]
        if not local:
            raise InputError(f"{self} needs one of the languages {self.codes.removeprefix('ind ')}")
        return [self.download(f"data/nusa_kalimat-mt-{code}-{self.split}.csv") for code in local]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        codes = self.own_codes(request.languages)
        if request.kind == "parallel" and "ind" not in codes:
            raise InputError(f"{self} pairs each language with Indonesian only")
        columns = tuple("ind_text" if code == "ind" else "tgt_text" for code in codes)
        return super().read(replace(request, columns=columns), left_out)


class Bhinneka(_GitHubSet):
    name = "bhinneka"
    summary = "Up to 4,000 short sentences in Indonesian, English and five local languages"
    licence = "Apache-2.0 (the repository's)"
    credit = "Lopo and Tanone 2024, Bhinneka Korpus"
    commit = "joanitolopo/bhinneka-korpus/f484bfe4504eda07af89808538255996ad7abb2b"
    codes = "ind eng day mkn abs aoz mak"
    aliases: ClassVar[dict[str, str]] = {"beaye": "day"}
    folders: ClassVar[dict[str, str]] = {
        "abs": "ambonese-malay",
        "aoz": "uab-meto",
        "day": "beaye",
        "mak": "makassarese",
        "mkn": "kupang-malay",
    }

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        """A language's own workbook where that will do, since the paper's figures come from those."""
        local = [code for code in self.own_codes(languages) if code != "ind"]
        has_own = len(local) == 1 and local[0] in self.folders
        return [self.download(f"{self.folders[local[0]]}/{local[0]}.xlsx" if has_own else "parallel.xlsx")]
