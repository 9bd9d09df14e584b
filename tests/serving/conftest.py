import pytest

import lrmt
from lrmt.translators.kinds.copy import CopySpec
from tests.serving.runs import many_shot_specs, neural_specs, write_run


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="session")
def phrase_run(runs):
    data = {split: f"sample:{split}" for split in ("train", "dev", "test")}
    lrmt.train("phrase", ["tuning_rounds=0"], **data, source="ind", target="jav", out=runs / "phrase")
    return runs / "phrase"


@pytest.fixture(scope="session")
def copy_run(runs):
    return write_run(runs / "copy", lambda _: dict.fromkeys(("ind-jav", "jav-ind"), CopySpec()))


@pytest.fixture(scope="session")
def many_shot_run(runs):
    return write_run(runs / "many-shot", many_shot_specs)


@pytest.fixture(scope="session")
def neural_run(runs):
    return write_run(runs / "neural", neural_specs)
