"""What a worker's process does. Each job is a call of one of lrmt's workflows."""

import logging
import os
from pathlib import Path
from typing import Any

import lrmt
from lrmt.auto.split import COLUMNS, Split, file_name
from lrmt.auto.worker import serve
from lrmt.config import validate
from lrmt.errors import RunError
from lrmt.storage import Folder

Request = dict[str, Any]


def train(request: Request, split: Split) -> str | None:
    """Gives "minutes" if the clock ended a network's training."""
    from lrmt.report.trainings import TRAININGS

    recipe = network = request["recipe"]
    if request["blind"]:  # a study of back-translation
        recipe["back_translation"]["backward"], network = request["blind"], recipe["model"]
    network |= {key: request[key] for key in ("minutes", "deadline")} if request["minutes"] else {}
    folder = _usable(lrmt.train(recipe, out=request["out"]))
    endings = (folder.read_json(f"{TRAININGS}/{name}").get("stopped") for name in folder.names(TRAININGS))
    return "minutes" if "minutes" in endings else None


def sweep(request: Request, split: Split) -> None:
    slots, recipe = request["slots"], request["recipe"]
    recipe["cluster"] = {"gpus": slots, "replicas": slots} | recipe.get("cluster", {})
    if request["blind"]:
        recipe["hints"] = [{"dictionary": _dictionary(split), "draft": request["blind"]}]
    _usable(lrmt.run_sweep(recipe, out=request["out"]))


def learning_curve(request: Request, split: Split) -> list[dict[str, Any]]:
    from lrmt.auto.curve import measure_curve

    return measure_curve(
        **request["recipe"], split=split, blind=request["blind"], scratch=Path(request["scratch"])
    )


def survey(request: Request, split: Split) -> dict[str, Any]:
    from lrmt.auto import survey
    from lrmt.auto.settings import AutoConfig

    return survey.survey(validate(AutoConfig, request["recipe"]), split)


def _dictionary(split: Split) -> str:
    """The user's lexicon, or else one that is induced from the training pairs."""
    if split.pairs["lexicon"]:
        return split.file("lexicon")
    folder = Folder.at(split.out)
    if not folder.exists(file_name("induced")):
        languages = split.source, split.target
        lrmt.write_induced_lexicon(
            split.file("train"), split.file("induced"), *languages, columns=COLUMNS, overwrite=True
        )
    return split.file("induced")


def _usable(result: Any) -> Folder:
    if result.incomplete or not any(
        row["is_winner"] and row["method"] != "copy" for row in result.board.rows
    ):
        raise RunError(" ".join(result.warnings).removesuffix("."))
    return result.folder


def work(request: Request) -> Any:
    is_verbose = bool(os.environ.get("LRMT_VERBOSE"))
    log = logging.getLogger("lrmt")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO if request["slots"] or is_verbose else logging.WARNING)  # the others are short
    if not is_verbose:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    jobs = {job.__name__: job for job in (train, sweep, learning_curve, survey)}
    return jobs[request["job"]](request, Split(**request["split"]))


if __name__ == "__main__":
    serve(work)
