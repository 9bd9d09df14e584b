"""What every training recipe has in common."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from lrmt.config import validate
from lrmt.errors import InputError, suggest
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell
from lrmt.training import methods
from lrmt.training.data import DataRecipe, TrainingData
from lrmt.translators.spec import Spec


class TrainingRecipe(DataRecipe):
    method: str

    def fit(self, data: TrainingData, run: Run) -> Sequence[Spec]:
        """Train, and store under model/. Gives the spec from source to target, and the one back."""
        raise NotImplementedError

    def add_to_report(self, run: Run, cells: Sequence[Cell]) -> None:
        """Tables that are particular to the method."""


def parse_recipe(settings: dict[str, Any], origin: str) -> TrainingRecipe:
    known = [module.name for module in pkgutil.iter_modules(methods.__path__)]
    if "method" not in settings:
        raise InputError(f"{origin} is not a training recipe: it needs a 'method', one of {', '.join(known)}")
    if (method := settings["method"]) not in known:
        raise InputError(f"unknown training method '{method}'; {suggest(str(method), known)}")
    return validate(import_module(f"{methods.__name__}.{method}").RECIPE, settings)
