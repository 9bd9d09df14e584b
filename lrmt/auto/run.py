"""The `lrmt auto` workflow."""

import logging
import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from lrmt.auto.attempts import SURVEY, Attempt, Journal, not_done
from lrmt.auto.publish import publish
from lrmt.auto.settings import NETWORKS, PROMPTED, AutoConfig, load_config
from lrmt.auto.split import Split, store_split
from lrmt.auto.statistical import statistical_attempts
from lrmt.auto.supervisor import Supervisor
from lrmt.auto.worker import in_background
from lrmt.errors import InputError, RunError
from lrmt.languages import Language
from lrmt.report.finish import RunResult
from lrmt.runs.folder import MANIFEST, Run
from lrmt.training.data import Bitexts, TrainingData, read_data
from lrmt.translators.seen import hashes_of, record_seen

log = logging.getLogger(__name__)

KIND = "auto"
SURVEY_SECONDS = 10.0
REPORT_SECONDS, REPORT_SECONDS_A_PAIR = 2.0, 3e-4  # until one has been timed
Location = str | os.PathLike[str]


def run_auto(
    corpus: Location,
    overrides: Iterable[str] = (),
    *,
    source: Language | str | None = None,
    target: Language | str | None = None,
    dev: Location | None = None,
    test: Location | None = None,
    columns: str | None = None,
    minutes: float | None = None,
    model: str | None = None,
    out: Location | None = None,
    began: float | None = None,
) -> RunResult:
    """Try the methods that fit into `minutes`, and leave the winners and their board in the folder `out`.

    The minutes count from `began`, a value of `time.monotonic()`, or else from this call.
    """
    called = time.monotonic()
    began = called if began is None else began
    given = {"train": corpus, "dev": dev, "test": test, "source": source, "target": target}
    given |= {"columns": columns, "model": model}
    texts = {key: None if value is None else str(value) for key, value in given.items()}
    config = load_config(texts | {"minutes": minutes}, overrides)
    deadline = began + 60 * config.minutes
    data, seen = _read_by(deadline, config)
    location = os.fspath(out or f"runs/auto-{data.name}")
    location = location if "://" in location else str(Path(location).expanduser().resolve())
    with Run.write(location, KIND) as run:
        _start(run, config, data)
        record_seen(run.folder, seen)
        split, journal = Split.of(location, data), Journal(run)
        write_report = partial(publish, run, config, data, journal)
        report_seconds = REPORT_SECONDS + REPORT_SECONDS_A_PAIR * (len(data.dev) + len(data.test))
        report_seconds = max(report_seconds, called - began)  # slow imports tell of a busy machine
        supervisor = Supervisor(run, split, journal, deadline, write_report, report_seconds)
        supervisor.add([*_survey(config), *statistical_attempts(config, split)])
        supervisor.work()
        if not (result := write_report()):
            raise RunError(f"no method gave a translator. {' '.join(not_done(journal.entries))}")
        return result


def _read_by(deadline: float, config: AutoConfig) -> tuple[TrainingData, set[bytes]]:
    """The data, and the hashes of all that a method may learn."""

    def read() -> tuple[TrainingData, set[bytes]]:
        data = read_data(config)
        data.monolingual = data.unseen_monolingual(data.notes, keeps_lines=True)
        return data, hashes_of(Bitexts([data]).learned())

    try:
        return in_background(read).result(max(0, deadline - time.monotonic() - 1))
    except TimeoutError as error:
        raise RunError("the time ran out while the corpora were read; give more --minutes") from error


def _start(run: Run, config: AutoConfig, data: TrainingData) -> None:
    described = data.describe()
    if run.folder.exists(MANIFEST) and (earlier := run.manifest()["data"]) != described:
        changed = next(key for key in described if described[key] != earlier.get(key))
        raise InputError(f"{run.folder} was run on other data ({changed}); choose another --out")
    run.start(KIND, config.model_dump(mode="json", exclude_defaults=True), described, data.notes)
    store_split(run.folder, data)
    for note in data.notes:
        log.info(note)
    log.info(
        f"Pairs: {len(data.train):,} to train on, {len(data.dev):,} for dev and {len(data.test):,} for test"
    )


def _survey(config: AutoConfig) -> list[Attempt]:
    """The job that plans the methods whose costs depend on the hardware and on a model."""
    methods = [method for method in config.methods if method in (*NETWORKS, *PROMPTED)]
    recipe = config.model_dump(mode="json") | {"methods": methods}
    return [Attempt(SURVEY, "survey", recipe, seconds=SURVEY_SECONDS)] if methods else []
