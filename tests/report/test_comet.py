"""With the real unbabel-comet package in its own environment, and a tiny model with random weights."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lrmt
from lrmt.errors import RunError
from lrmt.metrics.comet import comet_python
from lrmt.report import stages
from lrmt.report.results import Results
from lrmt.report.stages import actor_resources, add_comet
from lrmt.runs.records import Translation
from tests.report.runs import RunBuilder, first_half, made_up, noised

SOURCES, REFERENCES = made_up("ind", 60), made_up("ban", 60)
HYPOTHESES = ["", "long " * 400, *noised(REFERENCES, 0.5, seed=0)[2:]]
JOB = Path(__file__).parents[2] / "jobs" / "score.py"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The checkpoint's folder, and what COMET's own `predict` gives for HYPOTHESES."""
    home = tmp_path_factory.mktemp("comet")
    triples = json.dumps(list(zip(SOURCES, HYPOTHESES, REFERENCES, strict=True)))
    command = [comet_python(), "-I", Path(__file__).with_name("tiny_comet.py"), home]
    subprocess.run(command, input=triples, text=True, check=True)
    return home, 100 * np.array(json.loads((home / "scores.json").read_text()))


def known_outputs(rows):
    return dict(enumerate(map(Translation, HYPOTHESES)))


def test_the_score_command_gives_comets_own_score(model, cli, tmp_path):
    for name, lines in {"src": SOURCES, "hyp": HYPOTHESES, "ref": REFERENCES}.items():
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
    options = ["--target", "Balinese", "--src", tmp_path / "src", "--comet-model", model[0], "--json"]
    scores = json.loads(cli("score", tmp_path / "hyp", tmp_path / "ref", *options).stdout)
    assert scores["comet"] == pytest.approx(model[1].mean(), abs=1e-3)
    assert scores["comet_outside_encoder"] == ["ban"]


def test_a_checkpoint_that_lacks_a_weight_is_refused(model, cli, tmp_path):
    (text := tmp_path / "text").write_text("one line\n")
    partial = model[0] / "checkpoints" / "partial.ckpt"
    result = cli("score", text, text, "--target", "ban", "--src", text, "--comet-model", partial)
    assert result.returncode == 1
    assert "lacks 1 of the model's weights, such as estimator.ff.0.weight" in result.stderr


def test_comet_is_added_to_a_finished_run(model, embedded_ray, tmp_path, monkeypatch, capsys):
    builder = RunBuilder(tmp_path)
    builder.baseline("ind-ban")
    builder.system("perfect", 1, 1, "ind-ban")
    known = builder.add("known", 1, direction="ind-ban", edit=known_outputs)
    builder.add("twin", 1, direction="ind-ban", edit=known_outputs)
    builder.add("partial", 0.5, direction="ind-ban", edit=first_half)
    builder.done()
    lrmt.report_run(tmp_path)
    winner = json.loads((tmp_path / "best.json").read_text())["directions"]["ind-ban"]

    results = Results(builder.run)
    distinct = 30 + 30 + len({*enumerate(SOURCES), *enumerate(REFERENCES), *enumerate(HYPOTHESES)})
    assert add_comet(results, str(model[0])) == distinct
    assert results.comet.read(results.name(known)) == pytest.approx(model[1], abs=1e-3)

    builder.curve({0: 1, 128: 1}, direction="ind-ban", repeats=1)  # new cells, but no new triples
    builder.done()
    monkeypatch.setattr("lrmt.report.stages.start_ray", lambda: pytest.fail("scored again"))
    monkeypatch.setenv("LRMT_COMET_MODEL", str(model[0]))
    monkeypatch.setattr(sys, "argv", [str(JOB), str(tmp_path)])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(JOB))
    assert not ended.value.code and os.access(JOB, os.X_OK)
    assert "Outside the languages of COMET's encoder: Balinese" in capsys.readouterr().out

    rows = {row["cell"]: row for row in lrmt.report_run(tmp_path).scores.to_pylist()}  # it stays, unasked
    assert rows[known.id]["comet"] == pytest.approx(model[1].mean(), abs=1e-3)
    assert all((row["comet"] is not None) == row["is_complete"] for row in rows.values())
    assert all(row["comet_outside_encoder"] for row in rows.values())
    assert json.loads((tmp_path / "best.json").read_text())["directions"]["ind-ban"]["cell"] == winner["cell"]
    assert (tmp_path / "figures" / "comet-model.pdf").exists()
    assert "ind→ban¶" in (tmp_path / "report.html").read_text()


def test_comet_never_picks_the_winner(tmp_path):
    builder = RunBuilder(tmp_path)
    for name, quality in {"better": 0.8, "worse": 0.3}.items():
        builder.system(name, quality, quality, "ind-min")
    results = Results(builder.done())
    results.comet.use("one that prefers the worse")
    for cell, score in zip(results.cells, (10, 10, 90, 90), strict=True):
        results.comet.write(results.name(cell), np.full(cell.sentences, score, np.float32))
    results.comet.make_current()
    assert "90.00¶" in lrmt.report_run(tmp_path).summary()
    assert (
        json.loads((tmp_path / "best.json").read_text())["directions"]["ind-min"]["spec"]["name"] == "better"
    )


def test_a_model_that_cannot_load_ends_in_one_line_and_keeps_the_report(embedded_ray, cli, tmp_path):
    builder = RunBuilder(tmp_path / "run")
    builder.baseline()
    builder.done()
    (tmp_path / "model.ckpt").write_text("not a model")
    result = cli("report", tmp_path / "run", "--comet-model", tmp_path / "model.ckpt")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.split("\n")[-2].startswith("lrmt: COMET could not score with")
    assert "hparams.yaml" in result.stderr and (tmp_path / "run" / "report.html").exists()


def test_a_worker_that_keeps_dying_ends_in_an_error(embedded_ray, tmp_path, monkeypatch):
    class Dying(stages._CometActor):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            stages.CometScorer, stages.MAX_TRIES = lambda _: os._exit(1), 1

    builder = RunBuilder(tmp_path)
    builder.baseline()
    monkeypatch.setattr(stages, "_CometActor", Dying)
    with pytest.raises(RunError, match="worker died"):
        add_comet(Results(builder.done()), "never/loaded")


@pytest.mark.parametrize(
    ("nodes", "free_cpus", "expected"),
    [
        ([{"CPU": 8}, {"CPU": 96, "GPU": 8}], 8, {"num_gpus": 1, "num_cpus": 0}),
        ([{"CPU": 2}], 2, {"num_cpus": 2}),
        ([{"CPU": 2}], 1, {"num_cpus": 1}),
        ([{}, {"CPU": 64}], 0, {"num_cpus": 8}),
    ],
)
def test_what_an_actor_holds(nodes, free_cpus, expected):
    assert actor_resources(nodes, free_cpus) == expected
