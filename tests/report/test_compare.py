import pytest

import lrmt
from tests.report.runs import RunBuilder, first_half, made_up


def make_run(location, dev, test, sizes=(30, 60), direction="eng-jav"):
    builder = RunBuilder(location, lambda language, split: made_up(language, sizes[split == "test"], split))
    builder.baseline(direction)
    cell = builder.system(location.name, dev, test, direction)
    builder.done()
    return builder, cell


def assert_refused(result, message):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_two_cells_by_paired_bootstrap(tmp_path, cli):
    builder, weak = make_run(tmp_path, 0.5, 0.5)
    strong = builder.add("strong", 0.8)
    builder.done()
    chrf, bleu = lrmt.compare_cells(tmp_path, weak.id, strong.id).table.rows
    assert 0 < chrf["difference_low"] < chrf["b"] - chrf["a"] < chrf["difference_high"]
    assert bleu["difference_p"] < 0.001
    assert lrmt.compare_cells(tmp_path, weak.id, weak.id).table.rows[0]["difference_p"] == 1
    result = cli("report", tmp_path, "--compare", weak.id[:6], strong.id[:6])
    assert f"+{chrf['difference']:.2f} [" in result.stdout and strong.id in result.stdout


def test_cells_that_cannot_be_compared(tmp_path, cli):
    builder, cell = make_run(tmp_path, 0.5, 0.5)
    partial = builder.add("partial", 0.8, edit=first_half)
    builder.done()
    cases = {
        "xyz": "no cell id",
        "": "give more",
        partial.id: "incomplete",
        builder.cells[0].id: "different sentences",
    }
    for other, message in cases.items():
        assert_refused(cli("report", tmp_path, "--compare", cell.id, other), message)


def test_one_board_for_two_runs(tmp_path, cli):
    cells = [
        make_run(tmp_path / name, *scores)[1] for name, scores in {"a": (0.4, 0.9), "b": (0.8, 0.5)}.items()
    ]
    board = lrmt.compare_runs([tmp_path / "a", tmp_path / "b"])
    rows = board.table.rows
    assert [(row["run"], row["method"], row["is_winner"]) for row in rows] == [
        ("b", "phrase", True),
        ("a", "phrase", False),
        ("a", "copy", False),
    ]
    assert rows[1]["over_winner_low"] > 0 and rows[1]["over_winner_p"] < 0.001
    across = lrmt.compare_cells([tmp_path / "a", tmp_path / "b"], cells[1].id, cells[0].id)
    assert across.table.rows[0]["difference_low"] == rows[1]["over_winner_low"]
    for _ in range(2):  # a board may replace a board
        result = cli("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both")
        assert result.stdout.endswith(f"Report: {tmp_path}/both/board.html\n")
    assert "Leaderboard: a, b" in (tmp_path / "both" / "board.html").read_text()
    assert_refused(
        cli("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "b"), "holds other files"
    )


def test_other_dev_sets_choose_no_overall_winner(tmp_path):
    make_run(tmp_path / "x" / "run", 0.4, 0.9)
    make_run(tmp_path / "y" / "run", 0.8, 0.5, sizes=(20, 60))
    board = lrmt.compare_runs([tmp_path / "x" / "run", tmp_path / "y" / "run"])
    assert [row["run"] for row in board.table.rows if row["is_winner"]] == ["x/run", "y/run"]
    assert board.table.rows[1]["over_winner_high"] < 0
    assert "dev sets for eng-jav differ" in board.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sizes": (30, 59)}, "different test sets"), ({"direction": "eng-sun"}, "no direction in common")],
)
def test_runs_on_other_test_sets_share_no_board(tmp_path, cli, options, message):
    make_run(tmp_path / "a", 0.5, 0.5)
    make_run(tmp_path / "b", 0.5, 0.5, **options)
    assert_refused(cli("report", tmp_path / "a", tmp_path / "b"), message)
