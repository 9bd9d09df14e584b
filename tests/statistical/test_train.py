import json
import random
import shutil

import pytest

import lrmt
from lrmt.config import read_recipe, validate
from lrmt.corpus.pairs import Pairs
from lrmt.errors import InputError
from lrmt.runs.folder import Run
from lrmt.training.data import DataRecipe, read_data
from lrmt.training.methods import ibm1, phrase
from lrmt.training.recipe import parse_recipe
from tests.statistical import toy

LANGUAGES = ("--source", "eng", "--target", "Toyish")


def write(path, pairs):
    rows = [("eng", "Toyish"), *zip(pairs.sources, pairs.targets, strict=True)]
    path.write_text("".join(f"{source}\t{target}\n" for source, target in rows), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    pairs = toy.pairs(400, 1)
    return write(tmp_path_factory.mktemp("corpus") / "toy.tsv", pairs)


@pytest.fixture(scope="module")
def trained(corpus):
    lrmt.train("phrase", train=corpus, source="eng", target="Toyish", out=corpus.parent / "run")
    return corpus.parent / "run"


def test_a_copied_run_translates_both_ways(trained, tmp_path):
    translator = lrmt.load_translator(shutil.copytree(trained, tmp_path / "copy"))
    assert translator.translate(["Eats 3."], "en", "Toyish")[0].hypothesis == "Pangan 3."
    assert translator.translate(["tuor"], "Toyish", "English")[0].hypothesis == "buys"
    assert (trained / "report.html").stat().st_size
    (found,) = lrmt.translate_nbest(trained, ["eats kokalaki"], "eng", "Toyish", 3)
    assert [len(found), found[0]] == [3, ("pangan hohalahi", 0)]


def test_the_same_command_trains_nothing_again(trained, corpus, cli, monkeypatch):
    monkeypatch.setattr(phrase, "train_phrase", None)
    result = cli("train", "phrase", "--train", corpus, *LANGUAGES, "--out", trained)
    assert result.returncode == 0
    assert "★ phrase" in result.stdout and "copy the source" in result.stdout
    assert "With no --test, 40 of the training pairs were held out" in result.stderr


def test_other_settings_or_data_are_refused(trained, corpus, cli, tmp_path):
    before = (trained / "run.json").read_bytes()
    other = write(tmp_path / "other.tsv", toy.pairs(400, 2))
    for words, named in (
        (("phrase", "lm_order=3", "--train", corpus), "lm_order"),
        (("ibm1", "--train", corpus), "method"),
        (("phrase", "--train", other), "train data"),
    ):
        result = cli("train", *words, *LANGUAGES, "--out", trained)
        assert result.returncode == 2 and named in result.stderr
    assert (trained / "run.json").read_bytes() == before


def test_a_damaged_model_is_named(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    for file in copy.glob("model/*.safetensors"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match="damaged"):
        lrmt.load_translator(copy).translate(["eats"], "eng", "Toyish")


def test_ibm1_reports_six_smoothings_and_counts_long_pairs(cli, tmp_path):
    pairs = toy.pairs(300, 1)
    train = write(tmp_path / "train.tsv", Pairs([*pairs.sources, "eats " * 300], [*pairs.targets, "pangan"]))
    dev, test = (write(tmp_path / f"{seed}.tsv", toy.pairs(20, seed)) for seed in (2, 3))
    result = cli(
        "train", "ibm1", "--train", train, "--dev", dev, "--test", test, *LANGUAGES, "--out", tmp_path / "r"
    )
    assert "★ ibm1" in result.stdout and "taught no translations: 1." in result.stderr
    report = (tmp_path / "r" / "report.html").read_text(encoding="utf-8").lower()
    assert [method for method in range(1, 8) if f"smooth {method}" in report] == [1, 2, 3, 4, 5, 7]
    assert (
        lrmt.load_translator(tmp_path / "r").translate(["Eats 4 x!"], "eng", "Toyish")[0].hypothesis
        == "Pangan 4 x!"
    )


def test_smoothed_bleu_ignores_case_and_punctuation_and_takes_one_word():
    assert ibm1.smoothed_bleu(["A b, c d!"], ["a b c d"])[2] == 1
    assert ibm1.smoothed_bleu(["a", "", "!"], ["a", "b", "?"])[2] == pytest.approx(0.5**0.75 / 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("phrase", "--source", "eng"), "needs --train, --target"),
        (("phrase", "--train", "sample", "--source", "en", "--target", "eng"), "both English"),
        (("phrase", "lm_ordr=3"), "did you mean 'lm_order'"),
        (("phrase", "search.beam=0"), "search.beam"),
        (("phrase", "method=phrases"), "did you mean 'phrase'"),
        (("quickstart",), "not a training recipe"),
        (("phrase", "train=sample", "test=sample", "source=en", "target=id"), "no training pair is left"),
        (
            ("ibm1", "train=sample", "dev=sample:dev", "test=sample:dev", "source=en", "target=id"),
            "every dev",
        ),
        (("ibm1", "train=sample", "monolingual.jav=sample", "source=en", "target=id"), "not jav"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(cli, tmp_path, words, message):
    result = cli("train", *words, "--out", tmp_path / "run")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and message in result.stderr
    assert not (tmp_path / "run").exists()


def test_test_sentences_reach_no_training_data(tmp_path):
    test, (train, dev) = toy.pairs(10, 3), (toy.pairs(30, seed) for seed in (1, 2))
    for pairs in (train, dev):
        pairs.sources[0] = test.sources[0].upper()
    (tmp_path / "more.txt").write_text(f"{test.targets[1]}\nPangan tuor.\n", encoding="utf-8")
    files = {"train": train, "dev": dev, "test": test, "lexicon": test.take([2])}
    settings = {name: write(tmp_path / f"{name}.tsv", pairs) for name, pairs in files.items()}
    settings |= {"source": "eng", "target": "Toyish", "monolingual": {"Toyish": tmp_path / "more.txt"}}
    data = read_data(validate(DataRecipe, settings))
    assert [len(pairs) for pairs in (data.train, data.dev, data.test, data.lexicon)] == [29, 29, 10, 0]
    assert data.monolingual == ([], ["Pangan tuor."])
    assert len(data.notes) == 4


@pytest.mark.parametrize("name", ["phrase", "ibm1"])
def test_packaged_recipes_show_the_defaults(name):
    assert parse_recipe(read_recipe(name), name) == parse_recipe({"method": name}, name)
    assert set(read_recipe(name)) | {"columns"} == set(
        type(parse_recipe({"method": name}, name)).model_fields
    )


def test_phrase_beats_ibm1_and_copying_on_real_text(data, tmp_path):
    files = {
        name: data / "nusax" / "mt" / f"{split}.csv" for name, split in (("train", "train"), ("dev", "valid"))
    }
    chrf = {}
    for method in ("ibm1", "phrase"):
        result = lrmt.train(method, **files, source="ind", target="jav", out=tmp_path / method)
        rows = [row for row in result.scores.to_pylist() if row["split"] == "test"]
        chrf |= {(row["method"], row["direction"]): row["chrf++"] for row in rows}
    for direction in json.loads((tmp_path / "phrase" / "best.json").read_text())["directions"]:
        assert chrf["phrase", direction] > chrf["ibm1", direction] + 1 > chrf["copy", direction] + 10


@pytest.mark.parametrize("method", ["phrase", "ibm1"])
def test_held_out_dev_pairs_are_learned_but_only_after_they_are_scored(method, tmp_path):
    draws = random.Random(0)
    sources, targets = (
        ["".join(draws.choices(letters, k=7)) for _ in range(60)] for letters in ("abcde", "vwxyz")
    )
    corpus = write(tmp_path / "words.tsv", Pairs(sources, targets))
    lrmt.train(method, train=corpus, source="eng", target="Toyish", out=tmp_path / "run")
    run, translator = Run.open(tmp_path / "run"), lrmt.load_translator(tmp_path / "run")
    cell = next(c for c in run.cells() if (c.method, c.split, c.source_language) == (method, "dev", "eng"))
    dev = run.rows(run.parts()[cell.id]).to_pydict()
    assert not set(dev["hypothesis"]) & set(dev["reference"])
    learned = {one.hypothesis for one in translator.translate(dev["source"], "eng", "Toyish")}
    assert learned & set(dev["reference"])
