import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

import lrmt
from lrmt.report.finish import finish_run
from lrmt.report.tables import add_table
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, Translation
from lrmt.storage import Folder
from tests.report.runs import RunBuilder, first_half


@pytest.fixture
def builder(tmp_path):
    builder = RunBuilder(tmp_path / "run", kind="train")
    builder.baseline()
    return builder


def winner(builder):
    result = finish_run(builder.done())
    return result.folder.read_json("best.json")["directions"].get("eng-jav")


def page(result):
    return result.folder.read_bytes("report.html").decode()


def test_the_winner_is_chosen_on_dev_and_reported_on_test(builder):
    builder.system("good on test", dev=0.4, test=0.9)
    test_cell = builder.system("good on dev", dev=0.8, test=0.5)
    best = winner(builder)
    assert (best["source"], best["target"], best["spec"]["name"]) == ("eng", "jav", "good on dev")
    scores = {
        row["cell"]: row for row in pq.read_table(builder.run.folder.path("scores.parquet")).to_pylist()
    }
    assert best["dev"]["chrf++"] == scores[best["cell"]]["chrf++"]
    assert best["test"]["bleu"] == scores[test_cell.id]["bleu"]


def test_scores_have_a_row_for_each_cell(builder):
    builder.system("phrase", 0.5, 0.5)
    result = finish_run(builder.done())
    assert result.scores.num_rows == 4 and result.incomplete == 0
    assert set(Cell.model_fields) - {"id"} | {"cell", "direction"} <= set(result.scores.column_names)
    assert pa.null() not in result.scores.schema.types
    assert result.scores["copy_rate"].to_pylist() == [100, 100, 0, 0]
    assert result.summary().endswith(f"Report: {result.report}")
    assert "100%" in next(line for line in result.summary().split("\n") if "copy the source" in line)


@pytest.mark.parametrize("split", ["dev", "test"])
@pytest.mark.parametrize("edit", [first_half, lambda rows: rows | {0: Translation.failed("time-out", True)}])
def test_an_incomplete_cell_cannot_win(builder, split, edit):
    builder.system("weak", 0.1, 0.1)
    for each in ("dev", "test"):
        builder.add("strong", 1.0, each, edit=edit if each == split else None)
    assert winner(builder)["spec"]["name"] == "weak"
    result = finish_run(builder.run)
    assert result.incomplete == 1
    assert "Incomplete cells: 1 of 6" in result.summary() and "Incomplete cells: 1 of 6" in page(result)


def test_a_sentence_that_cannot_be_translated_is_counted_and_shown(builder):
    builder.system("phrase", 0.5, 0.5, edit=lambda rows: rows | {0: Translation.failed("too long")})
    assert winner(builder)["spec"]["name"] == "phrase"
    assert "Failed sentences: 2 of 180" in page(result := finish_run(builder.run))
    assert "too long" in result.summary()


def test_a_system_that_failed_on_every_sentence_cannot_win(builder):
    builder.system("broken", 1, 1, edit=lambda rows: dict.fromkeys(rows, Translation.failed("no")))
    assert winner(builder) is None


def test_copying_wins_only_when_alone(builder):
    assert winner(builder)["spec"]["kind"] == "copy"
    assert lrmt.load_translator(builder.run.folder.root).translate(["a"], "en", "jv")[0].hypothesis == "a"
    builder.system("mute", 1, 1, edit=lambda rows: dict.fromkeys(rows, Translation("?")))
    assert winner(builder)["spec"]["name"] == "mute"
    assert "not significantly better than copying" in finish_run(builder.run).summary()


def test_test_scores_never_pick_a_winner(builder):
    builder.add("one", 0.3)
    assert winner(builder)["dev"] is None
    builder.add("two", 0.9)
    assert winner(builder) is None
    assert "No winner for English → Javanese" in finish_run(builder.run).summary()


def test_a_run_with_no_cells_has_a_report(tmp_path):
    result = finish_run(RunBuilder(tmp_path).done())
    assert result.scores.num_rows == 0 and "Systems" in page(result)


def test_notes_and_added_tables_are_shown_as_text(builder):
    builder.run.add_notes("3 <b>removed</b> {{ x }}")
    add_table(
        builder.run, "words", "New <i>words</i>", pa.table({"word": ["=1+1", "<script>"], "n": [1200, None]})
    )
    html = page(finish_run(builder.done()))
    assert "3 &lt;b&gt;removed&lt;/b&gt; {{ x }}" in html and "New &lt;i&gt;words" in html and "1,200" in html
    assert "<script" not in html
    assert builder.run.folder.read_bytes("tables/words.csv") == b"word,n\r\n'=1+1,1200\r\n<script>,\r\n"


def test_a_table_of_an_earlier_config_is_not_shown(builder):
    add_table(builder.run, "old", "Earlier savings", pa.table({"n": [1]}))
    builder.run.start("train", {"name": "changed"}, {})
    assert "Earlier savings" not in page(finish_run(builder.done()))


def test_a_folder_on_another_filesystem(tmp_path):
    remote = Folder(fs.PyFileSystem(fs.FSSpecHandler(MemoryFileSystem())), f"/bucket/{tmp_path.name}")
    results = []
    for location in (remote, tmp_path):
        builder = RunBuilder(location)
        builder.baseline()
        builder.system("phrase", 0.5, 0.5)
        results.append(finish_run(builder.done()))
    assert results[0].scores == results[1].scores
    assert remote.exists("report.html") and remote.exists("tables/systems.tex")


def test_the_command_reports_on_a_copied_folder(builder, cli, tmp_path):
    builder.system("phrase", 0.5, 0.5)
    builder.done()
    shutil.move(tmp_path / "run", tmp_path / "moved")
    result = cli("report", tmp_path / "moved")
    assert result.returncode == 0 and result.stdout.endswith(f"{tmp_path}/moved/report.html\n")
    assert json.loads((tmp_path / "moved" / "best.json").read_text())["format_version"] == 1


def test_the_command_refuses_a_run_that_is_being_written(builder, cli):
    with Run.write(builder.done().folder.root, "train"):
        result = cli("report", builder.run.folder.root)
    assert result.returncode == 2 and "another process" in result.stderr


def test_the_command_refuses_what_is_no_run(cli, tmp_path):
    result = cli("report", tmp_path / "absent")
    assert result.returncode == 2 and "not a run folder" in result.stderr
    assert not (tmp_path / "absent").exists()
