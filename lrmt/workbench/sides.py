"""Monolingual text and pairs, as the one or two sides of a corpus."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lrmt.corpus import writers
from lrmt.corpus.columns import FIELDS
from lrmt.corpus.files import File, Location
from lrmt.corpus.pairs import describe_left_out
from lrmt.corpus.read import Columns, Languages, stream
from lrmt.corpus.write import check_destination, spare_workbooks
from lrmt.errors import InputError
from lrmt.languages import Language, resolve_language

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sides:
    languages: tuple[Language, ...]
    """Two for pairs. For monolingual text one, or none where the user did not say."""

    @classmethod
    def of(cls, languages: Languages) -> "Sides":
        given = [languages] if isinstance(languages, str | Language) else languages or []
        return cls(tuple(resolve_language(language) for language in given if language is not None))

    @property
    def kind(self) -> str:
        return "parallel" if len(self.languages) > 1 else "monolingual"

    @property
    def fields(self) -> Sequence[str]:
        return FIELDS[self.kind]

    def stream(
        self, corpus: Location, columns: Columns = None, left_out: Counter[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The reader's batches. Rows that it leaves out are logged."""
        left_out = Counter() if left_out is None else left_out
        yield from stream(corpus, self.kind, self.languages, columns, left_out)
        if left_out.total():
            log.info("%s: %s", File(str(corpus)), describe_left_out(left_out))

    def read(self, corpus: Location, columns: Columns = None) -> pa.Table:
        return pa.Table.from_batches(list(self.stream(corpus, columns)))

    def check_out(self, corpus: Location, out: Location, overwrite: bool) -> list[File]:
        """Refuses, before any work, what the writer would refuse after it."""
        spare_workbooks(out, corpus)
        files = check_destination(out, overwrite)
        if self.kind == "parallel" and len(files) == 1:
            writers.for_suffix(files[0])
        if self.kind == "monolingual" and len(files) == 2:
            raise InputError(f"only pairs go to two files; give one name, not {out}")
        return files


def check_table_out(out: Location, overwrite: bool) -> None:
    """For rows with more columns than plain text or TMX can hold."""
    suffixes = [suffix for suffix in writers.WRITERS if suffix != ".tmx"]
    if File(str(out)).suffix not in suffixes:
        raise InputError(f"{out} will hold a table: end its name in {', '.join(suffixes)}")
    check_destination(out, overwrite)
