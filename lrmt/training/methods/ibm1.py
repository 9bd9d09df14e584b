"""IBM Model 1, reported as in the Bhinneka Korpus paper."""

from collections.abc import Sequence

import pyarrow as pa

from lrmt.corpus.words import words
from lrmt.report.tables import add_table
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell
from lrmt.statistical.ibm1 import Ibm1Settings, train_ibm1
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.training.data import TrainingData
from lrmt.training.statistical import StatisticalRecipe
from lrmt.translators.kinds.ibm1 import Ibm1Spec

SMOOTHING_METHODS = (1, 2, 3, 4, 5, 7)


class Ibm1Recipe(Ibm1Settings, StatisticalRecipe):
    spec_class = Ibm1Spec

    def systems(self, text: Prepared, data: TrainingData) -> Sequence[System]:
        return train_ibm1(text, self)

    def add_to_report(self, run: Run, cells: Sequence[Cell]) -> None:
        title = "Mean sentence BLEU on test by NLTK's smoothing methods (lower case, no punctuation)"
        add_table(run, "smoothing", title, smoothing_table(run, cells))


def smoothing_table(run: Run, cells: Sequence[Cell]) -> pa.Table:
    parts, table = run.parts(), []
    for cell in cells:
        if cell.split == "test":
            rows = run.rows(parts[cell.id])
            scores = smoothed_bleu(rows["hypothesis"].to_pylist(), rows["reference"].to_pylist())
            columns = {f"smooth {method}": round(score, 3) for method, score in scores.items()}
            table.append({"direction": cell.direction, "method": cell.method, **columns})
    return pa.Table.from_pylist(table)


def smoothed_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> dict[int, float]:
    """The mean sentence BLEU under each smoothing method of Chen and Cherry (2014) that the paper uses."""
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    pairs = [
        ([words(wanted.lower())], words(given.lower()))
        for wanted, given in zip(references, hypotheses, strict=True)
    ]
    methods = {method: getattr(SmoothingFunction(), f"method{method}") for method in SMOOTHING_METHODS}
    return {
        method: sum(sentence_bleu(*pair, smoothing_function=smooth) for pair in pairs) / len(pairs)
        for method, smooth in methods.items()
    }


RECIPE = Ibm1Recipe
