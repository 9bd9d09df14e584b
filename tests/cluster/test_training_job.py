"""Training on a cluster of two nodes, and in a bucket."""

from importlib import resources

import pytest
import torch
import yaml
from safetensors.torch import load_file

import lrmt
from lrmt.storage import Folder
from lrmt.training.loop import fit
from lrmt.training.loop.state import FITTED, STATE, Fitted, State, read
from tests.cluster.local_cluster import LocalCluster, wait_for
from tests.training.loop_toys import LOOP, SHAPE, curve, faulty, interrupt, run_here, train_here


def test_a_job_sharded_over_two_nodes_goes_on_where_a_killed_driver_was(gate, tmp_path, monkeypatch):
    settings = {"method": "bilingual", "preset": "bilingual", "shared_model": True, **SHAPE, **LOOP}
    settings |= {"steps": 60, "learning_rate": 1e-3, "decoding": {"beam_size": 1, "max_output_tokens": 4}}
    settings |= {
        "train": str(resources.files("lrmt") / "sample" / "train.tsv"),
        "source": "eng",
        "target": "ind",
    }
    settings |= {"select_by": "last", "average_checkpoints": 2, "clip_norm": 0.5}
    recipe, out = tmp_path / "tiny.yaml", tmp_path / "run"
    recipe.write_text(yaml.safe_dump(settings))
    model = Folder.at(out / "model")

    with LocalCluster() as cluster:
        cluster.start_head("--num-cpus=1")
        cluster.add_node()
        driver = cluster.lrmt("train", recipe, "--out", out, gate=gate)
        wait_for(gate.held, driver)
        driver.kill()
        before = read(model, STATE, State)
        wait_for(lambda: cluster.ask_dashboard("/api/version"), cluster.head)
        # Each node has one CPU, so this also needs the killed driver's worker to have ended.
        output = cluster.submit(
            "--", "jobs/train.py", recipe, "workers=2", "strategy=fsdp", "--out", out
        ).finish()
    assert f"Resuming {model} from step {before.steps}" in output
    assert (out / "report.html").exists()
    fitted = read(model, FITTED, Fitted)
    assert fitted.history[: before.steps] == before.history

    monkeypatch.setattr(fit, "_run", run_here)
    lrmt.train(recipe, out=tmp_path / "alone")
    alone = read(Folder.at(tmp_path / "alone" / "model"), FITTED, Fitted)
    assert (fitted.chosen, fitted.tokens) == ([50, 60], alone.tokens)
    own, whole = (load_file(run / "model/hf/model.safetensors") for run in (out, tmp_path / "alone"))
    torch.testing.assert_close(own["model.shared.weight"], whole["model.shared.weight"], rtol=0, atol=1e-3)
    assert curve(fitted) == pytest.approx(curve(alone), rel=1e-3)


def test_training_resumes_in_a_bucket(bucket, tmp_path):
    out, settings = (
        f"{bucket}/loop",
        {"steps": 6, "eval_steps": 2, "average_checkpoints": 2, "select_by": "last"},
    )
    with pytest.raises(KeyboardInterrupt):
        train_here(out, faulty(interrupt, at=9), **settings)
    fitted = train_here(out, faulty(interrupt, at=5), **settings)
    assert curve(fitted) == curve(train_here(tmp_path, **settings))
    assert Folder.at(out).names("model") == ["fitted.json", "hf", "tensorboard"]
    weights = "model/hf/model.safetensors"
    assert Folder.at(out).read_bytes(weights) == (tmp_path / weights).read_bytes()
