"""The loop on Ray Train and Ray Data, against one undisturbed worker in this process."""

from functools import partial

import pytest
import torch
from ray.train import WorkerGroupError
from safetensors.torch import load_file

from lrmt.errors import RunError
from lrmt.storage import Folder
from lrmt.training.loop import fit, launch
from lrmt.training.loop.job import Job
from lrmt.training.loop.settings import LoopSettings
from tests.training.loop_toys import (
    LOOP,
    curve,
    faulty,
    kill_second_worker_once,
    poison,
    toy,
    train,
    train_here,
)


def assert_same(out, fitted, **settings):
    expected = train_here(out / "alone", **settings)
    assert curve(fitted) == pytest.approx(curve(expected), rel=1e-4)
    assert (fitted.tokens, fitted.chosen) == (expected.tokens, expected.chosen)
    own, alone = (load_file(folder / "model/hf/model.safetensors") for folder in (out, out / "alone"))
    torch.testing.assert_close(own["model.shared.weight"], alone["model.shared.weight"], rtol=0, atol=1e-3)


@pytest.fixture
def early_ray_data(monkeypatch):
    """Ray Data encodes all but the first window."""
    monkeypatch.setattr(fit, "Job", partial(Job, head_start_tokens=1))


def test_two_workers_learn_as_one_does_though_one_is_killed(embedded_ray, early_ray_data, tmp_path):
    """They hold every CPU, and Ray Data must still feed them."""
    learner = faulty(kill_second_worker_once, at=13, trace=str(tmp_path / "killed"))
    fitted = train(tmp_path, learner, workers=2)
    assert fitted.notes == ["A worker failed, and training resumed from step 10."]
    assert_same(tmp_path, fitted)


def test_a_workers_own_error_reaches_the_driver_and_is_not_tried_again(embedded_ray, tmp_path):
    with pytest.raises(RunError, match=r"^training stopped at step 1:"):
        train(tmp_path, faulty(poison, at=1), cpus_per_worker=1)


def attempts_until_the_end(tmp_path, monkeypatch, error):
    job, _ = fit.plan(*toy(), LoopSettings(**LOOP), Folder.at(tmp_path), 1)
    sizes = []

    def fail(job, workers):
        sizes.append(job.settings.micro_batch_tokens)
        raise WorkerGroupError("failed", {0: RuntimeError("Connection closed by peer"), 1: error})

    monkeypatch.setattr(launch, "_attempt", fail)
    with pytest.raises(RunError) as ended:
        launch.launch(job, 2)
    return sizes, str(ended.value)


def test_retries_are_bounded(tmp_path, monkeypatch):
    sizes, message = attempts_until_the_end(tmp_path, monkeypatch, OSError("No space left on device"))
    assert sizes == [450] * 4
    assert "failed 4 times after step 0" in message
    assert "No space left on device" in message


def test_a_bug_is_not_tried_again(tmp_path, monkeypatch):
    with pytest.raises(WorkerGroupError):
        attempts_until_the_end(tmp_path, monkeypatch, TypeError())


def test_several_workers_start_again_with_half_the_micro_batch(tmp_path, monkeypatch):
    sizes, message = attempts_until_the_end(tmp_path, monkeypatch, torch.OutOfMemoryError("CUDA"))
    assert sizes == [450, 150, 75, 37, 18]
    assert "even with one sentence at a time" in message
