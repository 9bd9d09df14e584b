"""What a run folder holds: cells, and a row for each of their sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from lrmt.config import Config

FinishReason = Literal["stop", "length", "error"]


@dataclass(frozen=True)
class Translation:
    """What a translator returns for one text."""

    hypothesis: str
    raw_output: str = ""
    finish_reason: FinishReason = "stop"
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    error: str | None = None
    is_retryable: bool = False
    """The error may pass, as a time-out does and a sentence that is too long does not."""

    @classmethod
    def failed(cls, error: str, is_retryable: bool = False) -> "Translation":
        return cls("", finish_reason="error", error=error, is_retryable=is_retryable)


class Cell(Config):
    """One system translating one split in one direction: a row of the scores."""

    id: str
    """A fingerprint of all that changes the output. Cells that would compute the same share it."""
    method: str
    """`copy` for the baseline, `many-shot`, `phrase`, ..."""
    translator: str
    """The key of its spec among the run's translators."""
    source_language: str
    target_language: str
    split: Literal["dev", "test"]
    sentences: int
    rank: int | None = None
    """Among the methods of `lrmt auto`, 0 for the cheapest to run. A dearer one must win beyond noise."""

    # Where the cell stands in a sweep's grid.
    model: str | None = None
    engine: str | None = None
    dtype: str | None = None
    attention: Literal["full", "dual-chunk", "plain"] | None = None
    """`plain` is full attention beyond the length at which the model asks for dual chunks."""
    corpus: str | None = None
    language: str | None = None
    order: Literal["first", "random"] | None = None
    hints: str | None = None
    k: int | None = None
    """How many examples are retrieved for each sentence."""
    prompt: str | None = None
    """The label of a tone sweep's prompt."""
    repeat: int = 0
    budget: int | None = None
    """The token budget; where the corpus or the window held less, the tokens that it did hold."""
    demonstration_tokens: int | None = None
    examples: int | None = None
    limited_by: Literal["corpus", "window"] | None = None

    @property
    def direction(self) -> str:
        return direction_name(self.source_language, self.target_language)


def direction_name(source: str, target: str) -> str:
    return f"{source}-{target}"


SENTENCE_SECONDS = b"seconds_a_sentence"
"""In the metadata of a row file."""
ROW_SCHEMA = pa.schema(
    [
        ("cell", pa.string()),
        ("index", pa.int32()),
        ("source", pa.string()),
        ("reference", pa.string()),
        ("hypothesis", pa.string()),
        ("raw_output", pa.string()),
        ("finish_reason", pa.string()),
        ("prompt_tokens", pa.int32()),
        ("cached_tokens", pa.int32()),
        ("output_tokens", pa.int32()),
        ("error", pa.string()),
        ("is_retryable", pa.bool_()),
    ]
)


def make_rows(
    cell_id: str,
    indices: Sequence[int],
    sources: Sequence[str],
    references: Sequence[str],
    translations: Sequence[Translation],
    seconds: float | None = None,
) -> pa.Table:
    """`seconds` is how long one loaded translator took over them."""
    rows = [
        {"cell": cell_id, "index": index, "source": source, "reference": reference, **vars(translation)}
        for index, source, reference, translation in zip(
            indices, sources, references, translations, strict=True
        )
    ]
    table = pa.Table.from_pylist(rows, ROW_SCHEMA)
    if seconds is None or not rows:
        return table
    return table.replace_schema_metadata({SENTENCE_SECONDS: f"{seconds / len(rows):.3e}"})
