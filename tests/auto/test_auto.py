import csv
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import lrmt
from lrmt.auto import supervisor, worker
from lrmt.auto.combine import _selected, _spec
from lrmt.auto.gather import Entrant
from lrmt.languages import resolve_language
from lrmt.runs.folder import Run
from lrmt.translators.seen import Seen
from lrmt.translators.spec import parse_spec
from tests.conftest import ROOT

CORPUS = ROOT / "lrmt/sample/train.tsv"
LANGUAGES = {"source": "eng", "target": "jav"}
OPTIONS = ["--source", "eng", "--target", "jav"]
METHODS = "methods=phrase,ibm1,mbr,learning-curve"


def attempts(folder):
    return json.loads((folder / "run.json").read_text())["attempts"]


def translate(run, text="The meeting starts at nine."):
    return lrmt.load_translator(run).translate([text], "eng", "jav")[0].hypothesis


def assert_ended(pids):
    """An orphan stays a zombie where no init process reaps it."""
    deadline = time.monotonic() + 60
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A run that got SIGKILL while its second method ran."""
    out = tmp_path_factory.mktemp("killed") / "run"
    (out.parent / "tokenize.py").write_text("raise SystemExit('a script in the working directory ran')")
    command = [sys.executable, ROOT / "jobs/auto.py", CORPUS, METHODS, *OPTIONS, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=out.parent) as process:
        assert any(line.startswith("Finished phrase") for line in process.stderr)
        while not (workers := psutil.Process(process.pid).children()):
            assert process.poll() is None
        process.kill()
    assert_ended(one.pid for one in workers)
    return out


@pytest.fixture(scope="module")
def resumed(killed, tmp_path_factory):
    out = shutil.copytree(killed, tmp_path_factory.mktemp("resumed") / "run")
    return out, lrmt.run_auto(CORPUS, [METHODS], **LANGUAGES, out=out)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "alone"
    return out, lrmt.train("phrase", train=CORPUS, **LANGUAGES, out=out)


def test_a_killed_run_translates(killed, alone):
    assert attempts(killed)["ibm1"]["outcome"] == "unfinished"
    assert translate(killed) == translate(alone[0])


def test_resuming_adds_the_rest_and_repeats_nothing(killed, resumed, cli):
    out, result = resumed
    assert attempts(out)["phrase"] == attempts(killed)["phrase"]
    assert {entry["outcome"] for entry in attempts(out).values()} == {"finished"}
    assert [row["method"] for row in result.board.rows] == ["phrase", "ibm1", "copy"] * 2
    again = cli("auto", CORPUS, METHODS, *OPTIONS, "--out", out)
    assert (again.stdout, "Starting" in again.stderr) == (result.summary() + "\n", False)


def test_the_split_and_the_phrase_row_are_those_of_lrmt_train(resumed, alone):
    out, result = resumed
    assert Run.open(out).manifest()["data"] == Run.open(alone[0]).manifest()["data"]
    ours, theirs = (
        [r["chrf++"] for r in one.board.rows if r["method"] == "phrase"] for one in (result, alone[1])
    )
    assert ours == theirs


def test_the_system_that_drafts_and_stands_in_on_dev_never_saw_dev(resumed):
    folder = Run.open(resumed[0]).folder
    for part, name, is_seen in [
        ("dev", "", True),  # by which a sweep or a study refuses this run as its helper
        ("test", "", False),
        ("dev", "methods/phrase", True),
        ("dev", "methods/phrase-blind", False),
        ("test", "methods/phrase-blind", False),
    ]:
        seen = Seen([folder.subfolder(name)])
        assert {seen.has_pair(**pair) for pair in folder.read_table(f"data/{part}.parquet").to_pylist()} == {
            is_seen
        }


def test_a_copy_serves_the_scored_translations_for_every_row(resumed, tmp_path):
    run = Run.open(shutil.copytree(resumed[0], tmp_path / "copy"))
    cells = [cell for cell in run.cells() if cell.direction == "eng-jav" and cell.split == "test"]
    members = [Entrant(parse_spec(run.translators()[cell.translator]), cell, cell) for cell in cells[1:]]
    translators = [
        (cells[1], lrmt.load_translator(tmp_path / "copy")),
        (cells[2], lrmt.load_translator(tmp_path / "copy/methods/ibm1")),
        (_selected(run, members, "test"), _spec(members).load(run.folder)),
    ]
    for cell, translator in translators:
        rows = run.rows(run.parts()[cell.id])
        served = translator.translate(rows["source"].to_pylist(), *map(resolve_language, ("eng", "jav")))
        assert [one.hypothesis for one in served] == rows["hypothesis"].to_pylist()


def test_the_board_and_the_learning_curve(resumed, alone, tmp_path):
    out, result = resumed
    winner, other, copying = result.board.rows[:3]
    model = out / "methods/phrase" / lrmt.load_translator(out).spec("eng", "jav").spec["file"]
    assert (winner["bytes"], winner["licence"]) == (model.stat().st_size, "your data's")
    assert winner["sentences_a_second"] > 0 and other["over_winner_p"] and copying["over_winner_high"] < 0
    with (out / "tables/learning-curve.csv").open() as file:
        points = list(csv.DictReader(file))[:4]
    assert [int(point["pairs"]) for point in points] == [24, 48, 96, 192]
    assert (
        float(points[0]["chrf++"]) < float(points[3]["chrf++"]) == pytest.approx(winner["dev_chrf++"], 1e-4)
    )
    lrmt.compare_runs([out, alone[0]], tmp_path)
    for page in ((out / "report.html").read_text(), (tmp_path / "board.html").read_text()):
        assert all(
            word in page
            for word in ("Sentences/s", "Licence", " MB<", "Sample translations", "ibm1</td><td dir")
        )


def test_methods_that_hang_or_crash_leave_the_winner_and_no_process(resumed, tmp_path, monkeypatch, cli):
    out, pids = shutil.copytree(resumed[0], tmp_path / "run"), tmp_path / "pids"
    pids.mkdir()
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, str(Path(__file__).with_name("faulty.py")), pids])

    def hung():
        return len(list(pids.iterdir()))

    # The clock stands still until a method hangs. The first is then overdue, and the second uses up the time.
    monkeypatch.setattr(supervisor.Supervisor, "left", property(lambda _: 600 * (hung() < 2)))
    monkeypatch.setattr(supervisor, "patience", lambda *_: 9999 if hung() else 0.5)
    monkeypatch.setattr(worker.Worker, "seconds", property(lambda _: hung()))
    result = cli("auto", CORPUS, METHODS, "phrase.lm_order=3", "ibm1.iterations=3", *OPTIONS, "--out", out)
    assert result.returncode == 0
    for line in (
        "Stopped phrase-2: it ran far past its estimate while other methods waited.",
        "Failed ibm1-2: its process was killed by signal 9.",
        "Stopped phrase-blind-2: the time ran out.",
    ):
        assert line in result.stdout and line in result.stderr
    assert "the time ran out" in (out / "report.html").read_text()
    assert translate(out) == translate(resumed[0])
    assert not Path((tmp_path / "temporary").read_text()).exists()
    assert_ended([int((tmp_path / "orphan").read_text()), *(int(file.name) for file in pids.iterdir())])


def test_too_little_time_for_any_method(tmp_path, cli):
    result = cli("auto", CORPUS, METHODS, *OPTIONS, "--minutes", 0.1, "--out", tmp_path)
    assert result.returncode == 1 and "no method gave a translator. Skipped phrase" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--minutes", "0"], "minutes: Input should be greater than 0"),
        (["--minutes", "nan"], "minutes"),
        (["methods=frase"], "did you mean 'phrase'"),
        (["methods=mbr"], "name one that translates"),
        (["scratch.widht=8"], "did you mean 'width'"),
        (["phrase.test=other.csv"], "cannot have its own 'test'"),
        (["many_shot.decoding.temperature=0.7"], "temperature must be 0"),
        (["--model", "gpt", "model.engine=openai"], "needs OPENAI_API_KEY"),
        (["seed=1"], "was run on other data"),
    ],
)
def test_wrong_input_is_refused_and_changes_nothing(killed, cli, monkeypatch, words, message):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    before = (killed / "run.json").read_bytes()
    result = cli("auto", CORPUS, *OPTIONS, *words, "--out", killed)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and message in result.stderr
    assert (killed / "run.json").read_bytes() == before
