"""The one reader of corpora: files of any format, and named sets."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lrmt.corpus import aligned, formats
from lrmt.corpus.catalog import parse_name
from lrmt.corpus.columns import FIELDS, Request
from lrmt.corpus.files import File, Location, files_of
from lrmt.corpus.heading import headings
from lrmt.corpus.lines import iter_lines, read_lines
from lrmt.corpus.pairs import Pairs, Texts, describe_left_out
from lrmt.corpus.reading import is_plain_text, read_files
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, Languages, resolve_languages

__all__ = [
    "Languages",
    "Pairs",
    "Texts",
    "anchor",
    "corpus_languages",
    "is_available",
    "iter_lines",
    "read_lines",
    "read_pairs",
    "read_texts",
    "stream",
]

Columns = str | Sequence[str] | None


def read_pairs(
    corpus: Location, source: str | Language, target: str | Language, columns: Columns = None
) -> Pairs:
    """The sentence pairs of a corpus, in its order."""
    pairs = Pairs([], [])
    for batch in stream(corpus, "parallel", (source, target), columns, pairs.left_out):
        pairs.sources += batch["source"].to_pylist()
        pairs.targets += batch["target"].to_pylist()
    return pairs


def read_texts(corpus: Location, language: str | Language | None = None, columns: Columns = None) -> Texts:
    """The lines of a text file, or one column of a table."""
    texts = Texts([])
    for batch in stream(corpus, "monolingual", language, columns, texts.left_out):
        texts.texts += batch["text"].to_pylist()
    return texts


def stream(
    corpus: Location,
    kind: str,
    languages: Languages,
    columns: Columns = None,
    left_out: Counter[str] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Batches of trimmed text, none empty, in the corpus's order and in bounded memory.

    Their columns are `source` and `target` for the kind `parallel`, `text` for `monolingual`, and
    `instruction`, `input` and `output` for `instruction`. Rows that lack one are counted in `left_out`.
    """
    request = _request(kind, languages, columns)
    left_out = Counter() if left_out is None else left_out
    name = parse_name(corpus)
    if name and kind not in name.kinds:
        raise InputError(f"{name} is {' or '.join(name.kinds)} data, not {kind}")
    if name and not request.languages and len(name.languages()) != 1:
        raise InputError(f"{name} needs a language: give --language")
    files = [] if name else files_of(corpus)
    is_empty = True
    for cells in name.read(request, left_out) if name else read_files(files, request, left_out):
        batch = _complete_rows(cells, FIELDS[kind], left_out)
        if batch.num_rows:
            is_empty = False
            yield batch
    if is_empty:
        reasons = describe_left_out(left_out)
        what = "pairs" if kind == "parallel" else "text"
        raise InputError(f"{name or ','.join(map(str, files))} holds no {what}{reasons and ': ' + reasons}")


def corpus_languages(corpus: Location) -> list[Language]:
    """The languages that a table's headers name, in their order."""
    if name := parse_name(corpus):
        return name.languages()
    files = files_of(corpus)
    if len(files) > 1 or is_plain_text(files[0]):
        return [language for file in files if (language := aligned.language_of(file))]
    candidates = (
        heading.all_languages() for table in formats.tables(files[0]) for heading in headings(table)
    )
    return max(candidates, key=lambda languages: min(len(languages), 2))


def is_available(corpus: Location, languages: Languages = None) -> bool:
    """Whether the files exist, or the named set is in the cache (for `languages`). Downloads nothing."""
    if name := parse_name(corpus):
        return name.is_cached(resolve_languages(languages))
    return all(file.exists() for file in files_of(corpus))


def anchor(corpus: Location, directory: Location) -> str:
    """`corpus` with its relative paths taken from `directory`. Named sets and URIs are unchanged."""
    text = os.fspath(corpus)

    def absolute(path: str) -> str:
        return path if "://" in path else str(Path(directory).absolute() / Path(path.strip()).expanduser())

    if parse_name(text, directory):
        return text
    if "://" not in text and File.parse(absolute(text)).exists():
        return absolute(text)
    cuts = [comma.start() for comma in re.finditer(r"(?<!#separator=),", text)]
    choices = [[absolute(text[:cut]), absolute(text[cut + 1 :])] for cut in cuts] or [[absolute(text)]]
    return ",".join(max(choices, key=lambda paths: sum("://" in p or File.parse(p).exists() for p in paths)))


def _request(kind: str, languages: Languages, columns: Columns) -> Request:
    if kind not in FIELDS:
        raise InputError(f"unknown kind of corpus '{kind}'; {suggest(kind, FIELDS)}")
    resolved = resolve_languages(languages)
    if kind == "parallel" and len(resolved) != 2:
        raise InputError("pairs need two languages: give --source and --target")
    if kind != "parallel" and len(resolved) > 1:
        raise InputError(f"{kind} data has one language, not {len(resolved)}")
    names = tuple(
        str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns or ())
    )
    if names and len(names) not in {"parallel": (2,), "monolingual": (1,), "instruction": (2, 3)}[kind]:
        raise InputError(f"--columns takes {','.join(FIELDS[kind]).upper()} here, not '{','.join(names)}'")
    if len(set(names)) < len(names):
        raise InputError(f"--columns names one column twice: '{','.join(names)}'")
    return Request(kind, resolved, names or None)


def _complete_rows(cells: list[pa.Array], names: Sequence[str], left_out: Counter[str]) -> pa.RecordBatch:
    batch = pa.RecordBatch.from_arrays([pc.utf8_trim_whitespace(column) for column in cells], names)
    filled = {name: pc.binary_length(batch[name]).cast(pa.bool_()) for name in names if name != "input"}
    first, *others = filled.values()
    complete, started = (pc.and_(first, *others), pc.or_(first, *others)) if others else (first, first)
    if complete.true_count == len(complete):
        return batch
    reasons = {f"with no {name}": started.true_count - mask.true_count for name, mask in filled.items()}
    left_out += Counter({"empty": started.false_count, **reasons})
    return batch.filter(complete)
