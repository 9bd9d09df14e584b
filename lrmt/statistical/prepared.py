"""Training text, tokenised for both directions."""

from collections.abc import Sequence
from dataclasses import dataclass

from lrmt.corpus.pairs import Pairs
from lrmt.statistical.bitext import MAX_TOKENS, Bitext, Sentences, can_align
from lrmt.statistical.vocabulary import Vocabulary
from lrmt.statistical.writing import Writing


@dataclass(frozen=True)
class Prepared:
    """Each pair of things has the source language's first."""

    writings: tuple[Writing, Writing]
    bitext: Bitext
    lexicon_rows: int
    """How many of the bitext's last pairs come from a lexicon."""
    sentences: tuple[Sentences, Sentences]
    """Of the pairs, whether they could be aligned or not."""
    monolingual: tuple[Sentences, Sentences]
    unaligned: int

    @classmethod
    def of(
        cls, pairs: Pairs, lexicon: Pairs | None = None, monolingual: Sequence[Sequence[str]] = ((), ())
    ) -> "Prepared":
        lexicon = lexicon or Pairs([], [])
        writings, sentences, entries, extra, words = [], [], [], [], []
        for texts, listed, more in zip(
            (pairs.sources, pairs.targets), (lexicon.sources, lexicon.targets), monolingual, strict=True
        ):
            writing, keys = Writing.learn([*texts, *more])
            writings.append(writing)
            sentences.append(keys[: len(texts)])
            extra.append(keys[len(texts) :])
            entries.append([writing.keys(text) for text in listed])
            words.append(Vocabulary.of(sentences[-1] + entries[-1]).extended(extra[-1]))
        bitext = Bitext.of(sentences[0] + entries[0], sentences[1] + entries[1], (words[0], words[1]))
        return cls(
            (writings[0], writings[1]),
            bitext,
            sum(map(can_align, *entries)),
            (sentences[0], sentences[1]),
            (extra[0], extra[1]),
            len(pairs) + len(lexicon) - len(bitext.source),
        )

    def notes(self) -> list[str]:
        note = (
            f"Pairs with over {MAX_TOKENS} words on a side, which taught no translations: {self.unaligned:,}."
        )
        return [note] if self.unaligned else []
