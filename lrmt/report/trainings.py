"""How each network of a run was trained: its steps, its time and its losses."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from lrmt.config import validate
from lrmt.report.sections import Picture, Section
from lrmt.report.tables import Column, Table
from lrmt.storage import Folder

TRAININGS = "trainings"
MAX_PANELS = 16
STOPS = {"steps": "its last step", "minutes": "its time limit", "patience": "no more gain on dev"}


class Loss(BaseModel):
    step: int
    seconds: float
    loss: float
    dev_loss: float | None = None
    dev_chrf: float | None = None


class Training(BaseModel):
    name: str
    steps: int
    seconds: float
    tokens: int
    stopped: str
    chosen: list[int]
    dev_loss: float | None
    history: list[Loss]


def record_training(folder: Folder, name: str, fitted: Mapping[str, Any]) -> None:
    """`name` is the model's folder in the run."""
    label = name.removeprefix("model/")
    folder.write_json(f"{TRAININGS}/{label.replace('/', '.')}.json", {"name": label, **fitted}, indent=None)


def training_sections(folder: Folder) -> list[Section]:
    files = [f"{TRAININGS}/{name}" for name in folder.names(TRAININGS)]
    if not (trainings := [validate(Training, folder.read_json(file), file) for file in files]):
        return []
    from lrmt.report.training_figures import loss_figure

    columns = [
        Column.text("Model", "name"),
        Column.number("Steps", "steps", "{:,}"),
        Column.number("Tokens", "tokens", "{:,}"),
        Column("Minutes", lambda row: f"{row['seconds'] / 60:,.1f}"),
        Column("Ended by", lambda row: STOPS.get(row["stopped"]) or row["stopped"], False),
        Column.text("Steps kept", "chosen"),
        Column.number("Dev loss", "dev_loss"),
    ]
    rows = [
        one.model_dump(exclude={"history"}) | {"chosen": ", ".join(map(str, one.chosen))} for one in trainings
    ]
    table = Table("trainings", "Trainings", columns, rows, "A model is the mean of the checkpoints kept.")
    table.save(folder)
    points = [{"name": one.name, **point.model_dump()} for one in trainings for point in one.history]
    Table("losses", "Losses", [], points).save(folder)
    picture = Picture.save(
        folder, "losses", loss_figure(trainings[:MAX_PANELS]), "Loss against training steps"
    )
    caption = (
        "Loss is the negative log-likelihood of a target token, so it compares only within one vocabulary. "
        + f"The figure has the first {MAX_PANELS} models. " * (len(trainings) > MAX_PANELS)
        + "Every point is in tables/losses.csv."
    )
    return [Section("Training", caption, [picture], [table])]
