import io
import json
import shutil
import threading
import time

import pyarrow.parquet as pq
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lrmt
from lrmt.config import read_recipe
from lrmt.corpus.read import read_pairs
from lrmt.prompts.ladder import Ladder
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.ray_runtime import WITNESS, start_ray
from lrmt.runs.folder import Run
from lrmt.storage import Folder
from lrmt.sweep import dispatch
from lrmt.sweep.config import load_config
from lrmt.sweep.evaluation_sets import read_evaluation_sets
from lrmt.sweep.pool import Pool
from lrmt.sweep.queries import build_query_sets
from lrmt.sweep.replica import Context, EngineReplica, Piece
from lrmt.sweep.run import look_up_subjects, revisions
from lrmt.translators.model import Model
from lrmt.translators.setup import Hardware, Setup
from tests.api_server import api_server
from tests.tiny_models import REAL_MODEL, save_tiny_model

SMALL = ["test_sentences=5", "dev_sentences=3", "decoding.max_tokens=6"]


def rows_of(run, cell):
    return run.rows(run.parts()[cell.id]).to_pylist()


def cells_of(run, **wanted):
    return [cell for cell in run.cells() if all(getattr(cell, key) == value for key, value in wanted.items())]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Every kind of corpus, both orders, sampled repeats, hints, and a sentence that is too long."""
    folder = tmp_path_factory.mktemp("sweep")
    test = read_pairs("sample:test", "eng", "jav").take(range(5))
    test.sources[2] = "much too long " * 400
    (folder / "test.eng").write_text("\n".join(test.sources))
    (folder / "test.jav").write_text("\n".join(test.targets))
    (folder / "small.txt").write_text(f"Iki ukara cekak.\n{test.targets[0]}\nIki uga cekak.\n")
    (folder / "words.csv").write_text("English,Javanese\nthe,si\nis,iku\n")
    recipe = read_recipe("quickstart", SMALL) | {
        "models": [
            {"name": save_tiny_model(folder / "model", max_position_embeddings=700), "dtype": "float32"}
        ],
        "corpora": [
            {"label": "indonesian", "path": "sample:train", "reference": "Indonesian"},
            {"label": "small", "kind": "monolingual", "path": str(folder / "small.txt")},
            {"label": "tasks", "kind": "instruction", "path": "sample:instructions"},
        ],
        "test": f"{folder}/test.eng,{folder}/test.jav",
        "budgets": [0, 128, 1024],
        "orders": ["first", "random"],
        "repeats": 2,
        "hints": ["none", {"dictionary": str(folder / "words.csv")}],
        "decoding": {"temperature": 0.7, "max_tokens": 6},
    }
    start_ray(num_cpus=2)
    return recipe, lrmt.run_sweep(recipe, out=folder / "run"), Run.open(folder / "run")


def test_the_grid_is_whole_and_no_row_stands_twice(swept):
    _, result, run = swept
    assert not result.incomplete
    # Rungs of the three corpora × directions × hints × (4 test and 3 dev cells), and the baseline.
    assert len(result.scores) == (3 + 2 + 3) * 2 * 2 * 7 + 4
    rows = pq.read_table(f"{run.folder}/translations")
    assert len(rows) == sum({cell.id: cell.sentences for cell in run.cells()}.values())
    assert len({cell.id for cell in cells_of(run, budget=0, split="test", hints=None)}) == 2 * 2
    assert (
        len({cell.id for cell in cells_of(run, budget=128, corpus="indonesian", split="test", hints=None)})
        == 8
    )


def test_rungs_are_reported_at_their_true_size(swept):
    _, _, run = swept
    (small,) = {
        (c.budget, c.demonstration_tokens, c.examples)
        for c in cells_of(run, limited_by="corpus", order="first")
    }
    assert small[0] == small[1] < 30 and small[2] == 2
    for cell in cells_of(run, limited_by="window", split="test"):
        assert 300 < cell.budget == cell.demonstration_tokens < 700
        assert all(
            cell.budget < row["prompt_tokens"] <= 700 - 6 for row in rows_of(run, cell) if not row["error"]
        )
    notes = " ".join(run.manifest()["notes"])
    assert all(words in notes for words in ("is too small", "the window of", "1 examples hold a dev or test"))


def test_the_plan_counts_the_cells_that_the_run_computed(swept):
    recipe, _, run = swept
    plan = lrmt.plan_sweep(recipe, ["orders=first", "hints=none"])
    cells = cells_of(run, order="first", hints=None)
    assert (plan.num_cells, plan.num_distinct_cells) == (len(cells), len({cell.id for cell in cells}))


def test_a_sentence_that_is_too_long_fails_alone(swept):
    _, _, run = swept
    for cell in cells_of(run, method="many-shot", split="test", source_language="eng"):
        assert [bool(row["error"]) for row in rows_of(run, cell)] == [False, False, True, False, False]


def test_each_rung_reuses_the_one_below(swept):
    _, _, run = swept
    below, above = (
        [
            c
            for c in cells_of(run, corpus="indonesian", order="first")
            if (c.budget == 128) == is_below and c.budget
        ]
        for is_below in (True, False)
    )
    cached = [row["cached_tokens"] for cell in above for row in rows_of(run, cell) if not row["error"]]
    assert below[0].demonstration_tokens < min(cached) < above[0].demonstration_tokens


def test_a_copied_folder_translates_as_it_scored(swept, cli, tmp_path, monkeypatch):
    _, _, run = swept
    shutil.copytree(run.folder.root, tmp_path / "copy")
    winner = json.loads((tmp_path / "copy/best.json").read_text())["directions"]["jav-eng"]
    assert winner["spec"]["model"]["directory"].startswith("model/")
    rows = rows_of(run, cells_of(run, id=winner["cell"])[0])
    text = "\n\n".join(row["source"] for row in rows)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    result = cli("translate", tmp_path / "copy", "--source", "Javanese", "--target", "en")
    assert result.stdout == "\n\n".join(row["hypothesis"] for row in rows) + "\n"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"demonstrations": "../secret.parquet"}, "leads outside"),
        ({"model": {"name": "x", "directory": "/etc"}}, "leads outside"),
        ({"model": {"name": "/etc"}}, "neither on the hub nor inside"),
        ({"model": {"name": "x", "trust_remote_code": True}}, "unknown key"),
        ({"model": {"name": "x", "engine": "openai", "base_url": "http://127.0.0.1:1"}}, "unknown key"),
    ],
)
def test_a_spec_from_someone_else_stays_in_its_folder(swept, tmp_path, change, problem):
    _, _, run = swept
    shutil.copy(run.folder.path("run.json"), tmp_path)
    spec = {"kind": "prompted", "model": "x"} | change
    (tmp_path / "best.json").write_text(json.dumps({"directions": {"eng-jav": {"spec": spec}}}))
    with pytest.raises(lrmt.InputError, match=problem):
        lrmt.load_translator(tmp_path).translate(["Hello"], "eng", "jav")


def test_only_what_is_new_is_computed(swept, embedded_ray, tmp_path, monkeypatch):
    recipe, _, run = swept
    shutil.copytree(run.folder.root, tmp_path / "run")
    recipe = recipe | {"corpora": recipe["corpora"][:1], "hints": ["none"], "orders": ["first"]}
    copy = Run.open(tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(Pool, "start", lambda *_: pytest.fail("a model was loaded"))
        lrmt.run_sweep(recipe, out=tmp_path / "run")
    assert copy.parts() == run.parts()
    draft = f"hints=[none, {{draft: {run.folder}}}]"
    lrmt.run_sweep(recipe, ["budgets=0,128,256", "repeats=3", draft], out=tmp_path / "run")
    new = set(copy.parts()) - set(run.parts())
    assert new == {c.id for c in copy.cells() if c.budget == 256 or c.repeat == 2 or c.hints == "draft"}
    assert len(list((tmp_path / "run/history").iterdir())) == 2


def test_early_stopping_ends_a_ladder_and_says_what_it_saved(swept, embedded_ray, tmp_path):
    overrides = [*SMALL, f"models={swept[0]['models'][0]}", "budgets=0,64,128,256,512"]
    result = lrmt.run_sweep(
        "quickstart", [*overrides, "early_stopping={patience: 2, min_gain: 99}"], out=tmp_path
    )
    assert (set(result.scores["budget"].to_pylist()), result.incomplete) == ({None, 0, 64, 128}, 0)
    assert "skipped 2 rungs" in Run.open(tmp_path).manifest()["notes"][-1]


def test_rungs_that_the_remaining_nodes_cannot_hold_are_given_up(swept, embedded_ray, tmp_path, monkeypatch):
    monkeypatch.setattr("lrmt.sweep.run.find_hardware", lambda _: Hardware(cpus_per_replica=64))  # now lost
    monkeypatch.setattr(dispatch, "CENSUS_SECONDS", 0)
    monkeypatch.setattr(dispatch, "REJOIN_SECONDS", 0)
    result = lrmt.run_sweep("quickstart", [*SMALL, f"models={swept[0]['models'][0]}", "budgets=0"], tmp_path)
    assert result.incomplete == 4
    assert "the nodes that are left cannot hold" in Run.open(tmp_path).manifest()["notes"][-1]


def test_answers_that_were_paid_for_outlast_the_account(embedded_ray, tmp_path, monkeypatch):
    credit = threading.Semaphore(4)

    def reply(*_):
        if not credit.acquire(blocking=False):
            return 402, {"error": {"message": "out of credit"}}
        time.sleep(0.3)  # so that the refusals overtake it
        return "Sugeng"

    overrides = [*SMALL, "models=[{name: paid, engine: openai}]", "budgets=0"]
    with api_server(monkeypatch, reply), pytest.raises(lrmt.InputError, match="out of credit"):
        lrmt.run_sweep("quickstart", overrides, tmp_path)
    assert pq.read_table(tmp_path / "translations")["hypothesis"].to_pylist().count("Sugeng") == 4


def test_a_slow_task_commits_before_it_ends(tmp_path, monkeypatch):
    config, run = load_config("quickstart", SMALL), Run(Folder.at(tmp_path))
    query_sets = build_query_sets(config, read_evaluation_sets(config), run.folder, [])
    monkeypatch.setattr("lrmt.sweep.replica.PAID_COMMIT_SECONDS", 0)
    replica, tokenizer = EngineReplica(), ChatTokenizer.for_no_counting()
    context = Context(run, b"mark", config.decoding, tokenizer, query_sets)
    run.folder.write_bytes(WITNESS, context.mark)
    with api_server(monkeypatch, lambda *_: "Sugeng"):
        replica.load(context, Setup(Model(name="paid", engine="openai"), "openai"), 0, 1, {})
        reports = replica.run(Ladder.tokenise(tokenizer, []), 0, [Piece("cell", 0, 0, [0, 1, 2])])
        stored = [len(run.done(run.parts().get("cell", []))) for _ in reports]
    assert stored == [1, 2, 3]


def test_a_resumed_run_keeps_the_revision_that_it_began_with(tmp_path, monkeypatch):
    config = load_config("quickstart")
    with Run.write(tmp_path, "sweep") as run:
        began_with = revisions(one.model for one in look_up_subjects(config, run.folder))
        run.start("sweep", {}, {"revisions": began_with})

    def after_a_new_commit(name, file, revision=None):
        return f"snapshots/{revision or 'newer'}/{file}"

    monkeypatch.setattr("transformers.utils.cached_file", after_a_new_commit)
    assert config.models[0].pinned(run.folder).revision == "newer"
    assert revisions(one.model for one in look_up_subjects(config, run.folder)) == began_with


@pytest.mark.parametrize(("shared", "kept"), [(2, 3), (5, 7)])
def test_the_winner_is_never_chosen_on_test_sentences(tmp_path, shared, kept):
    test, dev = (read_pairs(f"sample:{split}", "eng", "jav") for split in ("test", "dev"))
    (tmp_path / "dev.eng").write_text("\n".join(test.sources[:shared] + dev.sources[shared:5]))
    (tmp_path / "dev.jav").write_text("\n".join(test.targets[:shared] + dev.targets[shared:5]))
    overrides = [f"dev={tmp_path}/dev.eng,{tmp_path}/dev.jav", "dev_sentences=7"]
    chosen_on = next(iter(read_evaluation_sets(load_config("quickstart", overrides))))
    assert (chosen_on.split, len(chosen_on.sources)) == ("dev", kept)
    assert not set(chosen_on.sources) & set(test.sources)


def test_each_partner_can_have_files_of_its_own(tmp_path):
    for code in ("eng", "ind", "jav"):
        (tmp_path / f"test.{code}").write_text("\n".join(f"{code} {number}" for number in range(3)))
    overrides = ["partners=eng,ind", f"test={tmp_path}/test.{{partner}},{tmp_path}/test.{{language}}"]
    sets = [one for one in read_evaluation_sets(load_config("quickstart", overrides)) if one.split == "test"]
    assert [(one.sources[0], one.references[0]) for one in sets] == [
        (f"{source} 0", f"{target} 0")
        for source, target in (("eng", "jav"), ("ind", "jav"), ("jav", "eng"), ("jav", "ind"))
    ]


def test_drafts_come_from_a_translator_that_never_saw_the_test(swept, embedded_ray, tmp_path):
    data = {"train": "sample:train", "source": "ind", "target": "jav"}
    lrmt.train("ibm1", out=tmp_path / "ibm1", **data)
    overrides = [*SMALL, f"models={swept[0]['models'][0]}", "budgets=0", f"hints={{draft: {tmp_path}/ibm1}}"]
    with pytest.raises(lrmt.InputError, match="the drafting run was trained on"):
        lrmt.run_sweep("quickstart", overrides, tmp_path / "run", test="sample:train", **data)
    lrmt.run_sweep("quickstart", overrides, tmp_path / "run", **data)
    shutil.rmtree(tmp_path / "ibm1")
    run, translator = Run.open(tmp_path / "run"), lrmt.load_translator(tmp_path / "run")
    rows = rows_of(run, cells_of(run, hints="draft", split="test")[0])
    again = translator.translate([row["source"] for row in rows], "ind", "jav")
    assert [(one.raw_output, one.prompt_tokens) for one in again] == [
        (r["raw_output"], r["prompt_tokens"]) for r in rows
    ]


def test_a_real_model_on_real_text_writes_what_transformers_writes(data, embedded_ray, tmp_path):
    flores = data / "flores200/devtest"
    overrides = ["budgets=0,256", "test_sentences=2", "dev_sentences=1", "decoding.max_tokens=8"]
    lrmt.run_sweep(
        "quickstart",
        [*overrides, f"models=[{{name: {REAL_MODEL}, dtype: float32}}]"],
        out=tmp_path,
        train=data / "nusax/mt/train.csv",
        test=f"{flores}/eng_Latn.devtest,{flores}/jav_Latn.devtest",
        source="eng",
        target="jav",
    )
    run = Run.open(tmp_path)
    (cell,) = cells_of(run, budget=256, split="test")
    spec, row = run.translators()[cell.translator], rows_of(run, cell)[1]
    examples = run.folder.read_table(spec["demonstrations"])["example"].to_pylist()[: cell.examples]
    assert examples[0].startswith("English: ") and "\nJavanese: " in examples[0]
    instruction = "Put this English sentence into Javanese. Answer with the translation alone."
    question = f"{instruction}\nEnglish: {row['source']}"
    turns = [("system", spec["templates"]["system"]), ("user", "\n\n".join([*examples, question]))]
    tokenizer = AutoTokenizer.from_pretrained(REAL_MODEL)
    messages = [{"role": role, "content": content} for role, content in turns]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(REAL_MODEL, dtype=torch.float32)
    output = model.generate(**prompt, max_new_tokens=8, do_sample=False)[0, row["prompt_tokens"] :]
    assert row["prompt_tokens"] == prompt["input_ids"].shape[1]
    assert row["raw_output"] == tokenizer.decode(output, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["quickstart", "--train", "absent.csv"], "absent.csv"),
        (["quickstart", "--test", "absent.csv"], "absent.csv"),
        (["quickstart", "budgest=0"], "did you mean 'budgets'"),
        (["quickstart", "decoding.temprature=1"], "did you mean 'temperature'"),
        (["quickstart", "budgets=0,lots"], "budgets.1"),
        (["quickstart", "models=./no/such/model"], "./no/such/model"),
        (["quickstart", "--train", "a.eng,a.jav"], "has 1012 lines and"),
        (["quickstart", "--source", "eng"], "both --source and --target"),
        (["quickstart", "hints=dictionary"], "a hint is"),
        (["quickstart", "--out", "."], "is not a run folder"),
        (["quickstart", "--out", "runtime_resources/working_dir_files/pkg/runs"], "which Ray deletes"),
        (["quikstart"], "did you mean 'quickstart'"),
        (["phrase"], "lrmt train"),
    ],
)
def test_wrong_input_is_one_line_before_ray_or_a_model(cli, tmp_path, monkeypatch, words, problem):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lrmt.sweep.run.start_ray", lambda: pytest.fail("Ray was started"))
    (tmp_path / "a.eng").write_text("Hello\n" * 1012)
    (tmp_path / "a.jav").write_text("Halo\n" * 1011)
    result = cli("sweep", *words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert problem in result.stderr
    assert not (tmp_path / "runs").exists()
