"""A corpus, or several joined, from one format into another."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lrmt.corpus.files import File, Location
from lrmt.corpus.pairs import describe_left_out
from lrmt.corpus.read import Columns, stream
from lrmt.corpus.write import spare_workbooks, write_corpus
from lrmt.errors import InputError
from lrmt.languages import Language


@dataclass(frozen=True)
class Conversion:
    out: str
    num_rows: int
    left_out: Counter[str]

    def __str__(self) -> str:
        written = f"{self.num_rows:,} {'row' if self.num_rows == 1 else 'rows'} written to {self.out}"
        return "; ".join(filter(None, [written, describe_left_out(self.left_out)]))


def convert_corpus(
    corpus: Location | Sequence[Location],
    out: Location,
    source: str | Language | None = None,
    target: str | Language | None = None,
    *,
    language: str | Language | None = None,
    kind: str | None = None,
    columns: Columns = None,
    overwrite: bool = False,
) -> Conversion:
    """Streams pairs (give `source` and `target`), text or instruction data (give `language`) into `out`.

    Several corpora follow one another, each read by its own headers.
    """
    if language and (source or target):
        raise InputError("give --source and --target for pairs, or --language for text, but not both")
    kind = kind or ("monolingual" if language else "parallel")
    languages = [language] if language else [source, target]
    left_out: Counter[str] = Counter()
    corpora = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    spare_workbooks(out, *corpora)
    batches = (batch for one in corpora for batch in stream(one, kind, languages, columns, left_out))
    num_rows = write_corpus(out, batches, languages, overwrite)
    return Conversion(str(File(str(out))), num_rows, left_out)
