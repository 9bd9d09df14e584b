"""The sets that can stand for a corpus by name, as in `flores200:devtest`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lrmt.corpus.files import Location
from lrmt.corpus.named_set import NamedSet
from lrmt.corpus.sets import flores, nusantara, opus, sample, web
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, resolve_language

SETS: dict[str, type[NamedSet]] = {
    kind.name: kind
    for kind in (
        sample.Sample,
        flores.FloresPlus,
        flores.Flores200,
        flores.NllbSeed,
        nusantara.NusaX,
        nusantara.NusaTranslation,
        nusantara.Bhinneka,
        web.CC100,
        web.Alpaca,
        web.Aya,
        opus.Opus,
    )
}


@dataclass(frozen=True)
class Fetched:
    name: str
    licence: str
    credit: str
    paths: list[Path]

    def __str__(self) -> str:
        return "\n".join(
            [self.name, f"Licence: {self.licence}", f"Credit: {self.credit}", *map(str, self.paths)]
        )


def parse_name(corpus: Location, directory: Location = ".") -> NamedSet | None:
    """The set that `corpus` names. A file of that name in `directory` comes first."""
    text = os.fspath(corpus)
    name, colon, split = text.partition(":")
    if "://" in text or os.path.isfile(Path(directory, text)):  # noqa: PTH113  never raises on an odd name
        return None
    if kind := SETS.get(name.lower()):
        return kind(split or next(iter(kind.splits), ""))
    if colon and len(name) > 1 and not set(text) & set("/\\.,#"):
        raise InputError(f"no file or named set '{name}'; {suggest(name, SETS)}")
    return None


def describe_sets() -> str:
    """Each named set with its splits, licence and credit."""
    entries = []
    for kind in SETS.values():
        splits = f":{'|'.join(kind.splits) or 'NAME'}" if len(kind.splits) != 1 else ""
        entries.append(
            f"{kind.name}{splits}\n  {kind.summary}\n  Licence: {kind.licence}\n  Credit: {kind.credit}"
        )
    return "\n".join(entries)


def fetch_corpus(name: str, languages: Sequence[str | Language] = ()) -> Fetched:
    """Downloads all of a named set's files for these languages into the cache."""
    named = parse_name(name)
    if named is None:
        raise InputError(f"no named set '{name}'; {suggest(name, SETS)}")
    resolved = [resolve_language(language) for language in languages]
    if not resolved and not named.languages():
        raise InputError(f"{named} needs languages: give --source and --target, or --language")
    return Fetched(str(named), named.licence, named.credit, named.fetch(resolved))
