"""The part of filtering that needs no other row, and so runs on any worker."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lrmt.corpus.sentences import split_sentences
from lrmt.corpus.splits import overlap_key
from lrmt.workbench.characters import Characters
from lrmt.workbench.duplicates import SKETCH_BYTES, Hashes, combine, sketches
from lrmt.workbench.language_id import LanguageIdentifier
from lrmt.workbench.rules import KEPT, REASONS, Reason, Rules, broken_character_rules, broken_text_rules
from lrmt.workbench.spool import slices

_BYTES_AT_ONCE = 1 << 17  # the arrays made from this much text stay in the CPU's cache


@dataclass(frozen=True)
class Judge:
    """Adds to rows their `reason` (an index into REASONS, or KEPT) and the hashes that find duplicates."""

    scripts: Mapping[str, str]
    """The script of each text column."""
    rules: Rules
    test_keys: frozenset[str] = field(default=frozenset(), repr=False)
    identifier: LanguageIdentifier | None = field(default=None, repr=False)
    """Its first languages are those of the text columns."""

    @property
    def needs_sketches(self) -> bool:
        return self.rules.near_duplicate_similarity < 1 and "near-duplicate" not in self.rules.skip

    def __call__(self, rows: pa.Table) -> pa.Table:
        if self.rules.split:
            rows = self._split(rows)
        judged = pa.concat_tables(map(self._measure, slices(rows, _BYTES_AT_ONCE)))
        reasons = judged["reason"].to_numpy().copy()
        for name, script in self.scripts.items():
            self._note(reasons, broken_text_rules(rows[name].combine_chunks(), script, self.rules))
        return judged.set_column(judged.column_names.index("reason"), "reason", [reasons]).combine_chunks()

    def _split(self, rows: pa.Table) -> pa.Table:
        pieces = [split_sentences(text) or [text] for text in rows["text"].to_pylist()]
        numbers = np.repeat(rows["row"].to_numpy(), [len(sentences) for sentences in pieces])
        return pa.table({"text": [text for sentences in pieces for text in sentences], "row": numbers})

    def _measure(self, rows: pa.Table) -> pa.Table:
        texts = [[unicodedata.normalize("NFC", t) for t in rows[name].to_pylist()] for name in self.scripts]
        sides = [Characters(*side) for side in zip(texts, self.scripts.values(), strict=True)]
        hashes = [Hashes(side) for side in sides]
        reasons = np.full(rows.num_rows, KEPT, np.uint8)
        self._note(reasons, broken_character_rules(sides, self.rules))
        self._note(reasons, self._broken_content_rules(texts, sides, hashes))
        added = {
            "reason": reasons,
            "exact": combine([side.exact for side in hashes]),
            "loose": combine([side.loose for side in hashes]),
        }
        if self.needs_sketches:
            buffers = [None, pa.py_buffer(sketches(hashes))]
            added["sketch"] = pa.Array.from_buffers(pa.binary(SKETCH_BYTES), rows.num_rows, buffers)
        return pa.table({name: rows[name] for name in rows.column_names} | added)

    def _broken_content_rules(
        self, texts: Sequence[list[str]], sides: Sequence[Characters], hashes: Sequence[Hashes]
    ) -> Iterator[tuple[Reason, np.ndarray]]:
        if len(sides) == 2:
            is_long = sides[0].word_counts() >= self.rules.min_copied_words
            yield "untranslated", is_long & (hashes[0].loose == hashes[1].loose)
        for index, side in enumerate(texts):
            if self.test_keys:
                yield "test-overlap", np.array([overlap_key(text) in self.test_keys for text in side])
            if self.identifier:
                yield "language", self.identifier.identify(side) != self.identifier.languages[index]

    def _note(self, reasons: np.ndarray, broken: Iterator[tuple[Reason, np.ndarray]]) -> None:
        for reason, is_broken in broken:
            if reason not in self.rules.skip:
                np.minimum(reasons, REASONS.index(reason), out=reasons, where=is_broken)
