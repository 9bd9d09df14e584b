"""Large sets in one language, which are downloaded only as far as they are read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from lrmt.corpus.columns import Request
from lrmt.corpus.download import Download, NotFoundError, mirrored
from lrmt.corpus.named_set import Batches, HubSet, NamedSet
from lrmt.corpus.reading import plain_text
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language


class CC100(NamedSet):
    name = "cc100"
    summary = "Web text in about 100 languages, a paragraph a line"
    licence = "none claimed by its makers; Common Crawl's terms of use apply"
    credit = "Conneau et al. 2020 and Wenzek et al. 2020"
    kinds = ("monolingual",)

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        names = [f"{self._code(language)}.txt.xz" for language in languages]
        urls = [mirrored(f"https://data.statmt.org/cc-100/{name}") for name in names]
        return [Download(url, self.folder / name, True) for url, name in zip(urls, names, strict=True)]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        for file in self.files(request.languages):
            yield from plain_text(file)

    def _code(self, language: Language) -> str:
        special = {"zho": "zh-Hans", "zho_Hant": "zh-Hant", "nob": "no", "nso": "ns"}
        if language.code in special or (language.is_listed and language.code == language.base):
            return special.get(language.code, language.short_code)
        if language.is_listed and language.script == "Latn":
            return f"{language.short_code}_rom"
        raise InputError(f"{self} has no {language.name}")


class _Instructions(HubSet):
    """Parquet files of instruction data. As monolingual text, they give the answers."""

    kinds = ("instruction", "monolingual")

    def shards(self, repository: str, folder: str, language: Language) -> list[Download]:
        names = [PurePosixPath(path).name for path in self.listing(repository, folder)]
        names = [name for name in names if name.startswith(f"{self.split}-") and name.endswith(".parquet")]
        if not names:
            raise InputError(f"{self} has no files in {language.name}")
        return [self.download(repository, f"{folder}/{name}", f"{language}.{name}", True) for name in names]


class Alpaca(_Instructions):
    name = "alpaca"
    summary = "52,000 Alpaca instructions, machine-translated into over 100 languages"
    licence = "CC BY-NC 4.0, as Alpaca is: not for commercial use"
    credit = "Upadhayay and Behzadan 2024 (TaCo), after Taori et al. 2023"
    splits = ("train", "test")

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        shards = []
        for language in languages:
            repository = f"saillab/alpaca-{language.name.lower().replace(' ', '_')}-cleaned"
            try:
                shards += self.shards(repository, "data", language)
            except NotFoundError as error:
                raise InputError(f"{self} has no {language.name}: the hub shows no {repository}") from error
        return shards

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        if request.kind == "monolingual":
            yield from super().read(replace(request, columns=request.columns or ("output",)), left_out)
            return
        for instruction, given, output in super().read(request, left_out):
            yield [instruction, pc.if_else(pc.equal(given, "nan"), "", given), output]  # pandas's empty cell


class Aya(_Instructions):
    name = "aya"
    summary = "The Aya Collection: prompts and answers in over 100 languages, many machine-translated"
    licence = "Apache-2.0"
    credit = "Singh et al. 2024"
    splits = ("train", "validation", "test")

    def downloads(self, languages: Sequence[Language]) -> list[Download]:
        repository = "CohereLabs/aya_collection_language_split"
        folders = [path for path in self.listing(repository, "") if "." not in path]
        # A folder holds a language in all its scripts.
        found = {x: self.find(x if x.base == "zho" else resolve_language(x.base), folders) for x in languages}
        return [shard for x in languages for shard in self.shards(repository, found[x], x)]

    def read(self, request: Request, left_out: Counter[str]) -> Batches:
        [language] = request.languages
        if request.columns not in (None, ("inputs",), ("targets",)):
            raise InputError(f"as monolingual text, {self} has the columns inputs and targets")
        asked = Request("instruction", request.languages, ("inputs", "script", "targets"))
        for prompts, scripts, answers in super().read(asked, left_out):
            if language.script in ("Latn", "Arab"):  # Acehnese, Banjarese and Minangkabau come in both
                is_other = pc.equal(scripts, "Arab" if language.script == "Latn" else "Latn")
                left_out += Counter({"in another script": is_other.true_count})
                prompts, answers = (cells.filter(pc.invert(is_other)) for cells in (prompts, answers))
            if request.kind == "monolingual":
                yield [prompts if request.columns == ("inputs",) else answers]
            else:
                yield [prompts, pa.repeat("", len(prompts)), answers]
