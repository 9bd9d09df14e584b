"""Monolingual text fit to learn from: in the right language, and each sentence once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random

from lrmt.corpus.pairs import Texts
from lrmt.languages import Language
from lrmt.workbench.language_id import LanguageIdentifier

SAMPLE_SENTENCES = 5000


def identifier_of(samples: Mapping[Language, Sequence[str]]) -> LanguageIdentifier:
    return LanguageIdentifier.train(
        {language.code: texts[:: 1 + len(texts) // SAMPLE_SENTENCES] for language, texts in samples.items()}
    )


def cleaned(
    texts: Sequence[str], language: Language, identifier: LanguageIdentifier | None, most: int, seed: int
) -> Texts:
    kept = distinct = list(dict.fromkeys(texts))
    if identifier:
        found = identifier.identify(distinct)
        kept = [text for text, code in zip(distinct, found, strict=True) if code == language.code]
    rows = sorted(Random(seed).sample(range(len(kept)), most)) if len(kept) > most else range(len(kept))
    left_out = {
        "repeated": len(texts) - len(distinct),
        "in another language": len(distinct) - len(kept),
        "beyond max_monolingual": len(kept) - len(rows),
    }
    return Texts([kept[row] for row in rows], Counter(left_out))
