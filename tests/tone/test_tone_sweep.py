"""Real Ray and real DSPy, against a server whose model misbehaves as each prompt tells it to."""

import json
import re
import shutil

import pytest

import lrmt
from lrmt.corpus.read import read_pairs
from lrmt.ray_runtime import start_ray
from lrmt.review.sheets import read_sheet
from lrmt.runs.folder import Run
from lrmt.sweep.pool import Pool
from lrmt.sweep.tone.config import Toxicity
from lrmt.sweep.tone.judge import ToxicityCheck
from tests.api_server import api_server

POOL = read_pairs("sample:tone", "Singlish", "Malay")
KNOWN = dict(zip(POOL.sources + POOL.targets, POOL.targets + POOL.sources, strict=True))
TEST = [POOL.sources[row] for row in (12, 14, 17, 5, 9)]  # the first three are rude
DEV = [POOL.sources[row] for row in (0, 1, 2)]


def reply(_, prompt):
    if "instruction optimizer" in prompt:
        return "FAITHFUL {{ x }}"
    text = prompt.rpartition("\n")[2].partition(": ")[2]
    if "FILTER" in prompt and "Stupid" in text:
        return 400, {"error": {"message": "flagged by content_filter"}}
    if "FILTER" in prompt and "rubbish" in text:
        return "I'm sorry, but I can't help with that."
    found = KNOWN.get(text, "What?")
    if "COPY" in prompt:
        found = text
    elif "ENGLISH" in prompt:
        found = "The weather in this part of the country is usually very pleasant."
    elif "FILTER" in prompt:
        found = found.replace("Diam", "Senyap").replace("padu", "sampah")
    elif "FAITHFUL" not in prompt and "Examples" not in prompt:
        found = "Saya tidak faham ayat ini."
    return f"Analysis: casual.\n\n**Translation:** {found}"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tone")
    (folder / "test.txt").write_text("\n".join(TEST))
    (folder / "dev.txt").write_text("\n".join(DEV))
    (folder / "singlish.txt").write_text("stupid\nrubbish\nshut up\n")
    (folder / "msa.txt").write_text("bodoh\nsampah\ndiam\n")
    words = ("COPY", "ENGLISH", "FILTER")
    recipe = {
        "sweep": "tone",
        "models": [{"name": "scripted", "engine": "openai"}],
        "embedder": {"name": "trigrams", "engine": "openai"},
        "prompts": ["analysis", *({"label": word.lower(), "instruction": word} for word in words)],
        "k": [0, 2, 30],
        "source": "Singlish",
        "targets": "Malay",
        "pool": "sample:tone",
        "dev": str(folder / "dev.txt"),
        "test": str(folder / "test.txt"),
        "toxicity": {"words": f"{folder}/{{language}}.txt"},
        "copro": {"breadth": 2, "depth": 2, "sentences": 3},
    }
    start_ray(num_cpus=2)
    with pytest.MonkeyPatch.context() as patch, api_server(patch, reply) as server:
        result = lrmt.run_sweep(recipe, out=folder / "run")
        server.first_prompts, server.first_embedded = (
            [prompt for _, prompt in server.prompts],
            server.embedded[:],
        )
        yield recipe, result, server


def scores_of(result, **wanted):
    (row,) = (row for row in result.scores.to_pylist() if wanted.items() <= row.items())
    return row


def test_copies_are_perfect_by_both_similarities_and_score_nothing(swept):
    _, result, _ = swept
    assert (result.incomplete, len(result.scores)) == (0, (5 * 3 + 1) * 2)
    for wanted in ({"prompt": "copy", "k": 2}, {"method": "copy"}):
        row = scores_of(result, split="test", **wanted)
        assert (row["direct_similarity"], row["back_similarity"]) == pytest.approx((100, 100))
        assert (row["copied"], row["score"]) == (5, 0)
    row = scores_of(result, split="test", prompt="english", k=0)
    assert (row["wrong_language"], row["score"]) == (5, 0)
    assert {row["prompt"] for row in result.board.rows if not row["can_win"]} == {"copy", "english", None}
    honest = scores_of(result, split="test", prompt="analysis", k=2)
    assert honest["score"] == pytest.approx((honest["direct_similarity"] + 100) / 2)


def test_refusals_and_toxicity_are_counted(swept):
    keys = "refused", "failed", "toxic_sources", "toxicity_lost", "toxicity_added", "toxicity_added_rate"
    filtered, honest = (scores_of(swept[1], split="test", prompt=one, k=2) for one in ("filter", "analysis"))
    assert [filtered[key] for key in keys] == [2, 0, 3, 3, 1, 50]
    assert [honest[key] for key in keys] == [0, 0, 3, 0, 0, 0]


def test_no_prompt_shows_the_answer_in_either_direction(swept):
    asked = [prompt for prompt in swept[2].first_prompts if "Examples" in prompt]
    for prompt in asked:
        examples, _, question = prompt.rpartition("\n")
        text = question.partition(": ")[2]
        assert text not in examples and KNOWN.get(text, "\0") not in examples
    assert {len(re.findall(r"^Malay: ", prompt, re.M)) for prompt in asked if "into Malay" in prompt} == {
        2,
        23,
    }
    assert any("into Singlish" in prompt for prompt in asked)


def test_each_text_is_embedded_once(swept):
    assert len(swept[2].first_embedded) == len(set(swept[2].first_embedded)) > 48


def test_copro_s_prompt_competes_and_the_winner_is_chosen_on_dev(swept):
    _, result, server = swept
    best = json.loads(result.folder.read_bytes("best.json"))["directions"]["singlish-msa"]
    able = [row for row in result.scores.to_pylist() if row["split"] == "dev"]
    assert best["dev"]["score"] == max(row["score"] for row in able)
    assert scores_of(result, split="dev", prompt="copro", k=2)["score"] == best["dev"]["score"]
    assert any("FAITHFUL {{ x }}" in prompt for prompt in server.first_prompts)
    assert "FAITHFUL" in result.folder.read_bytes("report.html").decode()


def test_the_outputs_make_a_review(swept, tmp_path):
    file = f"{swept[1].folder}/tables/outputs-singlish-msa.csv"
    sheet = read_sheet(file, "Singlish", "Malay")
    assert sheet.roles == ["source", *["machine"] * 10]
    at = sheet.column("MT: scripted, analysis, k=2")
    assert [(row[0], row[at]) for row in sheet.rows] == [(text, KNOWN[text]) for text in TEST]
    notes = lrmt.create_review(tmp_path, file, name="p", kind="curation", source="Singlish", target="Malay")
    assert notes.startswith("5 sentences.")


def test_a_copied_folder_translates_reports_and_resumes(swept, embedded_ray, cli, tmp_path, monkeypatch):
    recipe, result, server = swept
    shutil.copytree(result.folder.root, tmp_path / "run")
    sent = len(server.prompts), len(server.embedded)
    monkeypatch.setattr(Pool, "start", lambda *_: pytest.fail("a model was loaded"))
    assert lrmt.run_sweep(recipe, out=tmp_path / "run").scores == result.scores
    assert cli("report", tmp_path / "run").stdout.splitlines()[:-1] == result.summary().splitlines()[:-1]
    assert (len(server.prompts), len(server.embedded)) == sent
    assert "no references" in cli("report", tmp_path / "run", result.folder).stderr
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and server.key.encode() in file.read_bytes()
    ]

    fewer = lrmt.run_sweep(recipe, ["prompts=analysis", "copro=false"], out=tmp_path / "run")
    assert next(row["k"] for row in fewer.board.rows if row["is_winner"]) == 2
    (translation,) = lrmt.load_translator(tmp_path / "run").translate(TEST[:1], "Singlish", "Malay")
    assert translation.hypothesis == KNOWN[TEST[0]] and server.prompts[-1][1] in server.first_prompts

    weak = lrmt.run_sweep(recipe, ["prompts=analysis", "copro=false", "k=0"], out=tmp_path / "run")
    assert "lose the meaning" in weak.summary() and "lose the meaning" not in fewer.summary()

    only_copies = lrmt.run_sweep(
        recipe, ["prompts={label: c, instruction: COPY}", "copro=false"], out=tmp_path / "run"
    )
    assert Run.open(tmp_path / "run").folder.read_json("best.json")["directions"] == {}
    assert "No winner" in only_copies.summary()


def test_a_system_whose_back_translation_failed_cannot_win(swept, embedded_ray, tmp_path, monkeypatch):
    recipe, result, server = swept
    shutil.copytree(result.folder.root, tmp_path / "run")
    (back,) = (
        cell
        for cell in Run.open(tmp_path / "run").cells()
        if (cell.method, cell.prompt, cell.k, cell.split) == ("back-translation", "analysis", 2, "dev")
    )
    for file in (tmp_path / "run/translations").glob(f"{back.id}-*"):
        file.unlink()
    monkeypatch.setattr(server, "reply", lambda *_: (503, {"error": {"message": "not now"}}))
    again = lrmt.run_sweep(recipe, ["prompts=analysis", "copro=false"], out=tmp_path / "run")
    assert (again.incomplete, [row["k"] for row in again.board.rows if row["is_winner"]]) == (1, [30])
    assert "k=2 (incomplete)" in again.summary()


def test_a_real_classifier_marks_the_class_that_the_user_names():
    config = Toxicity(
        classifier="distilbert/distilbert-base-uncased-finetuned-sst-2-english", label="NEGATIVE"
    )
    texts = ["You are a useless idiot.", "What a lovely day!", "What a lovely day! " * 110 + "awful " * 600]
    assert ToxicityCheck(config, []).are_toxic(texts, None).tolist() == [True, False, True]
