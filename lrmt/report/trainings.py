"""How each network of a run was trained: its steps, its time and its losses."""

from collections.abc import Mapping
from typing import Any

from lrmt.storage import Folder

TRAININGS = "trainings"


def record_training(folder: Folder, name: str, fitted: Mapping[str, Any]) -> None:
    """`name` is the model's folder in the run."""
    label = name.removeprefix("model/")
    folder.write_json(f"{TRAININGS}/{label.replace('/', '.')}.json", {"name": label, **fitted}, indent=None)
