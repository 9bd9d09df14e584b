"""Where a corpus keeps each language: a column, a file in a folder, or a path that holds `{language}`."""

from collections.abc import Sequence
from pathlib import Path

from lrmt.corpus import formats
from lrmt.corpus.catalog import parse_name
from lrmt.corpus.files import File, files_of
from lrmt.corpus.headers import file_names_language
from lrmt.corpus.heading import headings
from lrmt.errors import InputError
from lrmt.languages import Language

PLACEHOLDER = "{language}"


def has_language_files(corpus: str) -> bool:
    return PLACEHOLDER in corpus or (not parse_name(corpus) and _folder(corpus) is not None)


def file_of(corpus: str, language: Language) -> str | None:
    if folder := _folder(corpus):
        files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
        found = [str(path) for path in files if file_names_language(File(str(path)).name, language)]
        if len(found) > 1:
            first, second = (Path(path).name for path in found[:2])
            raise InputError(
                f"{corpus}: {first} and {second} could each be {language.name}; "
                f"choose with a path such as {corpus.rstrip('/')}/train.{PLACEHOLDER}"
            )
        return next(iter(found), None)
    paths = (corpus.replace(PLACEHOLDER, spelling) for spelling in _spellings(language))
    return next((path for path in paths if File.parse(path).exists()), None)


def location_for(corpus: str, *languages: Language) -> str:
    """What the corpus reader takes for one language or two."""
    if not has_language_files(corpus):
        return corpus
    files = []
    for language in languages:
        if not (file := file_of(corpus, language)):
            tried = ", ".join(_spellings(language))
            raise InputError(f"{File(corpus)} has no file for {language.name} ({tried})")
        files.append(file)
    return ",".join(files)


def held_languages(corpus: str, languages: Sequence[Language]) -> set[Language]:
    if has_language_files(corpus):
        return {language for language in languages if file_of(corpus, language)}
    if named := parse_name(corpus):
        return set(languages) if not named.languages() else set(named.languages())
    files = files_of(corpus)
    if len(files) == 2:
        return {one for one in languages for file in files if file_names_language(file.name, one)}
    rows = (heading for table in formats.tables(files[0]) for heading in headings(table))
    return max(({one for one in languages if row.of_language(one) is not None} for row in rows), key=len)


def _folder(corpus: str) -> Path | None:
    try:
        return folder if corpus.strip() and (folder := Path(corpus).expanduser()).is_dir() else None
    except (OSError, RuntimeError):  # too long for a name, or the home of no user
        return None


def _spellings(language: Language) -> list[str]:
    """FLORES's first. A language in an unusual script is never taken from the usual script's file."""
    with_script = [f"{language.base}_{language.script}"] if language.script else []
    plain = [language.short_code, language.name, language.name.lower()] * (language.code == language.base)
    return list(dict.fromkeys([*with_script, language.code, *plain]))
