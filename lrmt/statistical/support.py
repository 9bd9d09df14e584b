"""IBM Model 1 as a feature (Och et al., 2004): how well the whole source sentence supports each target word.

It needs no links, so it holds back words that a phrase picked up from a loose or mismatched pair.
"""

from dataclasses import dataclass

import numpy as np

from lrmt.statistical.arrays import Ragged, find, offsets_of, pack, ranges
from lrmt.statistical.bitext import Bitext
from lrmt.statistical.ibm1 import Ibm1Settings, TranslationTable
from lrmt.statistical.options import Options

ITERATIONS = 8
MIN_PROBABILITY = 0.005
FLOOR, USUAL = 0.03, 0.3
"""The support that any word has, and that of a copied or respelled word, which scores about 0."""


@dataclass(frozen=True)
class Support:
    first_entry: np.ndarray
    """For each source word, where its target words begin."""
    targets: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def train(cls, bitext: Bitext) -> "Support":
        table = TranslationTable.train(bitext, Ibm1Settings(iterations=ITERATIONS))
        kept = np.flatnonzero(table.probability >= MIN_PROBABILITY)
        kept = kept[np.argsort(table.source[kept], kind="stable")]
        first_entry = offsets_of(np.bincount(table.source[kept], minlength=len(bitext.source_words)))
        return cls(
            first_entry, table.target[kept].astype(np.int32), table.probability[kept].astype(np.float16)
        )

    def score(self, source: Ragged, options: Options, is_spelled: np.ndarray) -> np.ndarray:
        counts = self.first_entry[source.values + 1] - self.first_entry[source.values]
        entries, sentences = ranges(self.first_entry[source.values], counts), source.rows
        keys, inverse = np.unique(
            pack(np.repeat(sentences, counts), self.targets[entries]), return_inverse=True
        )
        sums = np.append(
            np.bincount(inverse, self.probabilities[entries], len(keys)), 0
        )  # for words not found
        support = sums[find(keys, pack(sentences[options.start][options.words.rows], options.words.values))]
        return options.sum_over_words(np.log((np.maximum(support, USUAL * is_spelled) + FLOOR) / USUAL))
