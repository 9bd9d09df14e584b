"""The one reader of corpora: files of any format, and named sets."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lrmt.corpus import aligned, formats
from lrmt.corpus.catalog import parse_name
from lrmt.corpus.columns import FIELDS, Layout, NoColumnError, Request, find_layout, headings
from lrmt.corpus.files import File, Location, files_of
from lrmt.corpus.lines import iter_lines, line_blocks, read_lines
from lrmt.corpus.pairs import Pairs, Texts, describe_left_out
from lrmt.corpus.table import Table, peek, strings
from lrmt.errors import InputError, suggest
from lrmt.languages import Language, resolve_language

__all__ = [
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
Languages = str | Language | Sequence[str | Language | None] | None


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
    if name := parse_name(corpus):
        parts = name.parts(request)
    else:
        parts = iter([(files_of(corpus), request)])
    is_empty = True
    for files, asked in parts:
        for cells in _read(files, asked, left_out):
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
    if len(files) > 1 or _is_plain_text(files[0]):
        return [language for file in files if (language := aligned.language_of(file))]
    candidates = (
        heading.all_languages() for table in formats.tables(files[0]) for heading in headings(table)
    )
    return max(candidates, key=lambda languages: min(len(languages), 2))


def is_available(corpus: Location) -> bool:
    """Whether the files exist, or the named set is in the cache. Downloads nothing."""
    if name := parse_name(corpus):
        return name.is_cached()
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
    choices = [(absolute(text[:cut]), absolute(text[cut + 1 :])) for cut in cuts] or [(absolute(text),)]
    return ",".join(max(choices, key=lambda paths: sum("://" in p or File.parse(p).exists() for p in paths)))


def _request(kind: str, languages: Languages, columns: Columns) -> Request:
    if kind not in FIELDS:
        raise InputError(f"unknown kind of corpus '{kind}'; {suggest(kind, FIELDS)}")
    given = [languages] if isinstance(languages, str | Language) else languages or []
    resolved = tuple(resolve_language(language) for language in given if language is not None)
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


def _read(files: list[File], request: Request, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
    if len(files) == 2 and request.kind == "parallel":
        sides = aligned.in_order(files, request.languages)
        return aligned.side_by_side(
            sides, [_side(file, lang) for file, lang in zip(sides, request.languages, strict=True)]
        )
    file = files[0] if len(files) == 1 else aligned.pick(files, request)
    if header := file.options.get("header"):
        request = replace(request, has_header=header == "yes")
    if (
        request.kind == "monolingual"
        and not request.columns
        and not request.has_header
        and _is_plain_text(file)
    ):
        return ([strings(lines, str(file))] for lines in line_blocks(file))
    return _from_table(file, request, left_out)


def _side(file: File, language: Language) -> "aligned.Side":
    def lines() -> Iterator[list[str]]:
        if file.suffix not in formats.READERS:
            return line_blocks(file)
        cells = _from_table(file, Request("monolingual", (language,)), Counter())
        return (batch[0].to_pylist() for batch in cells)

    return lines


def _is_plain_text(file: File) -> bool:
    """A sentence a line, unless tabs show it to be a spreadsheet's export."""
    if file.suffix in formats.READERS or "separator" in file.options:
        return False
    first, _ = peek(filter(str.strip, chain.from_iterable(line_blocks(file))), 50)
    return sum("\t" in line.strip() for line in first) <= len(first) / 2


def _from_table(file: File, request: Request, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
    table, layout = _choose_table(file, request)
    titles = table.head[: max(0, layout.start - 1)]
    left_out += Counter({"above the header": sum(any(cell.strip() for cell in row) for row in titles)})
    present = [index for index in layout.indices if index is not None]
    for cells in table.columns(present, layout.start):
        if len(present) < len(layout.indices):
            cells.insert(1, pa.repeat("", len(cells[0])))
        yield cells


def _choose_table(file: File, request: Request) -> tuple[Table, Layout]:
    found, errors = [], []
    for table in formats.tables(file):
        try:
            found.append((table, find_layout(table, request)))
        except NoColumnError as error:
            errors.append((len(table.head), error))
    if not found:
        raise max(errors, key=lambda error: error[0])[1]
    found = [(table, layout) for table, layout in found if layout.header] or found
    if len(found) > 1:
        names = " or ".join(table.name for table, _ in found[:3])
        raise InputError(f"{len(found)} sheets of {file} hold such columns; choose one, as in {names}")
    return found[0]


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
