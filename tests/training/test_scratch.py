"""Training from scratch, on real Ray."""

import json
import shutil
import threading

import pytest

import lrmt
from lrmt.runs.folder import Run
from lrmt.training import neural
from tests.training.languages import corpora, sentences, write_lines

TINY = {
    "preset": "bilingual",  # plain, and not tuned again as `cpu` may be
    **{"encoder_layers": 1, "decoder_layers": 1, "width": 64, "ffn_width": 128, "heads": 2, "dropout": 0},
    **{"shared_model": True, "vocabulary": 600, "batch_tokens": 700, "learning_rate": 0.005},
    **{"warmup_steps": 30, "average_checkpoints": 2, "cpus_per_worker": 1, "decoding": {"beam_size": 2}},
}


def test_one_model_learns_three_languages(embedded_ray, tmp_path, cli, monkeypatch):
    recipe = {"method": "multilingual", "languages": "eng,ban,fur", "steps": 300, "eval_steps": 100, **TINY}
    recipe |= corpora(tmp_path, 500, ("eng", "ban", "fur"))
    scores = lrmt.train(recipe, out=tmp_path / "run").scores.to_pylist()
    tested = {
        row["direction"]: row["chrf++"]
        for row in scores
        if (row["method"], row["split"]) == ("multilingual", "test")
    }
    assert tested.keys() == {"eng-ban", "ban-eng", "eng-fur", "fur-eng"}
    assert min(tested.values()) > 90

    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    asked = write_lines(tmp_path / "in.txt", ["cat sees red boat."])
    assert (
        cli("translate", moved, asked, "--source", "eng", "--target", "fur").stdout
        == "gjat viôt barcje ros.\n"
    )
    assert (moved / "model/hf/config.json").exists()
    assert (moved / "figures/losses.pdf").read_bytes().startswith(b"%PDF")
    assert "its last step" in (moved / "report.html").read_text(encoding="utf-8")

    monkeypatch.setattr(neural.NeuralRecipe, "fit", None)
    lrmt.train(recipe, ["decoding.beam_size=1", "workers=2"], out=moved)
    assert lrmt.load_translator(moved).spec("eng", "ban").beam_size == 1
    with pytest.raises(lrmt.InputError, match=r"other settings \(width\)"):
        lrmt.train(recipe, ["width=32"], out=moved)


def test_a_studys_trials_train_side_by_side(embedded_ray, tmp_path, monkeypatch):
    from lrmt.training.loop import fit

    both, kinds, fit_network = threading.Barrier(2, timeout=200), {}, fit.fit_network

    def watched(learner, rows, dev, settings, folder, name, seed):
        kinds[name] = {
            (row.kind, row.source_language, row.target_language) for row in rows if row.kind != "pair"
        }
        both.wait()
        return fit_network(learner, rows, dev, settings, folder, name, seed)

    monkeypatch.setattr(fit, "fit_network", watched)
    data = corpora(tmp_path) | {"source": "eng", "target": "ban"}
    lrmt.train({"method": "ibm1"} | data, out=tmp_path / "words")
    study = {
        "method": "study",
        "model": TINY | {"steps": 20, "decoding": {"beam_size": 1}},
        "monolingual": {"ban": write_lines(tmp_path / "more.txt", sentences("ban", 1000, 1100))},
        "back_translation": {"rounds": 1, "backward": str(tmp_path / "words"), "replicas": 1},
        **{"denoising": True, "baselines": False},
    }
    result = lrmt.train(study | data, out=tmp_path / "run")
    assert result.incomplete == 0
    assert kinds == {
        "model/bilingual-all-BT-words-eng-ban": {("back-translated", "eng", "ban")},
        "model/bilingual-all-denoising-eng-ban": {("denoising", "ban", "ban")},
    }
    assert Run.open(tmp_path / "run").manifest()["study"][0]["back_translated"] == {
        "eng-ban": 100,
        "ban-eng": 0,
    }
    best = json.loads((tmp_path / "run/best.json").read_text())["directions"]
    assert {one["spec"]["kind"] for one in best.values()} == {"neural"}
