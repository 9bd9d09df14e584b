"""The kind of translator that docs/architecture.md shows, added as its one file."""

import re
import shutil
import sys

import pytest

import lrmt
from lrmt.translators import kinds
from tests.conftest import ROOT
from tests.serving.test_api import client_of

DATA = {"train": "sample:train", "dev": "sample:dev", "test": "sample:test", "source": "ind", "target": "jav"}
OPTIONS = [f"--{name}={value}" for name, value in DATA.items()]


@pytest.fixture(autouse=True)
def memory(tmp_path_factory, monkeypatch):
    page, folder = (ROOT / "docs/architecture.md").read_text("utf-8"), tmp_path_factory.mktemp("kinds")
    (folder / "memory.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(folder)])
    yield
    sys.modules.pop(f"{kinds.__name__}.memory", None)


def test_it_is_trained_scored_reported_and_served(cli, tmp_path):
    done = cli("train", "memory", "min_similarity=50", *OPTIONS, "--out", tmp_path / "first")
    assert done.returncode == 0, done.stderr
    assert "★ memory" in done.stdout
    run = shutil.move(tmp_path / "first", tmp_path / "moved")
    assert cli("report", run).returncode == 0
    assert "memory" in (run / "report.html").read_text("utf-8")

    pairs = lrmt.read_pairs("sample:train", "ind", "jav")
    near, expected = pairs.sources[0][:-2], pairs.targets[0]
    assert lrmt.load_translator(run).spec("ind", "jav").min_similarity == 50
    (tmp_path / "lines.txt").write_text(f"{near}\n123\n", "utf-8")
    assert cli("translate", run, tmp_path / "lines.txt", *OPTIONS[-2:]).stdout == f"{expected}\n123\n"
    reply = client_of(run).post("/translate", json={"q": expected, "source": "jv", "target": "id"})
    assert reply.json()["translatedText"] == pairs.sources[0]


def test_it_is_a_studys_model(tmp_path):
    scores = lrmt.train(
        "seed-data", ["model=memory", "sizes=[20,all]"], **DATA, out=tmp_path
    ).scores.to_pylist()
    assert {row["corpus"] for row in scores if row["method"] == "memory"} == {"20", "all"}


@pytest.mark.parametrize(
    ("setting", "problem"),
    [("min_similarty=5", "did you mean 'min_similarity'"), ("monolingual.jav=sample:dev", "pairs only")],
)
def test_its_settings_are_checked_before_any_work(cli, tmp_path, setting, problem):
    done = cli("train", "memory", setting, *OPTIONS, "--out", tmp_path / "run")
    assert done.returncode == 2 and problem in done.stderr
    assert not (tmp_path / "run").exists()
