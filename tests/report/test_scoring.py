from dataclasses import replace

import pytest
import sacrebleu

from lrmt.metrics import overlap
from lrmt.report import results as results_module
from lrmt.report.finish import finish_run
from lrmt.report.scoring import score_cell
from lrmt.runs.records import Translation
from tests.report.runs import RunBuilder, first_half


@pytest.fixture
def builder(tmp_path):
    return RunBuilder(tmp_path / "run")


def forbid_scoring(monkeypatch):
    monkeypatch.setattr(overlap, "sentence_statistics", lambda *_: pytest.fail("scored again"))


def by_sacrebleu(builder, cell):
    rows = builder.run.rows(builder.run.parts().get(cell.id, [])).to_pylist()
    written = {row["index"]: row["hypothesis"] for row in rows}
    hypotheses, references = (
        [written.get(n, "") for n in range(cell.sentences)],
        [builder.texts("jav", "test")],
    )
    chrf = sacrebleu.corpus_chrf(hypotheses, references, word_order=2)
    return pytest.approx((chrf.score, sacrebleu.corpus_bleu(hypotheses, references).score))


def test_scores_are_sacrebleus_and_odd_outputs_are_counted(builder):
    def edit(rows):
        odd = {
            0: Translation.failed("too long"),
            1: Translation(" "),
            2: Translation(builder.texts("eng", "test")[2].upper()),
            3: replace(rows[3], finish_reason="length"),
        }
        return {n: replace(row, output_tokens=7 * (n > 0)) for n, row in (rows | odd).items()}

    cell = builder.add("system", 0.7, edit=edit)
    scores = score_cell(builder.run, cell)
    assert (scores.chrf, scores.bleu) == by_sacrebleu(builder, cell)
    assert (scores.failed, scores.empty, scores.copied, scores.capped) == (1, 1, 1, 1)
    assert scores.mean_output_tokens == 7
    assert scores.is_complete


@pytest.mark.parametrize("edit", [first_half, lambda rows: {}])
def test_missing_rows_stay_in_the_denominator(builder, edit):
    builder.baseline()
    cell = builder.add("system", 0.9, edit=edit)
    scores = score_cell(builder.done(), cell)
    assert (scores.chrf, scores.bleu) == by_sacrebleu(builder, cell)
    assert not scores.is_complete
    row = finish_run(builder.run).scores.to_pylist()[-1]
    assert (row["chrf++"], row["missing"], row["is_complete"]) == (scores.chrf, scores.missing, False)


def test_missing_rows_count_even_where_no_cell_has_their_references(builder):
    scores = score_cell(builder.run, builder.add("system", 1.0, edit=first_half))
    assert scores.chrf == pytest.approx(100 * 5 * 0.5 / 4.5, abs=1)  # precision 1, recall a half


def test_nothing_is_scored_twice(builder, monkeypatch):
    cell = builder.add("system", 0.7)
    scores = score_cell(builder.run, cell)
    forbid_scoring(monkeypatch)
    assert score_cell(builder.run, cell) == scores
    assert finish_run(builder.done()).scores["chrf++"].to_pylist() == [scores.chrf]


def test_a_retried_row_is_scored_anew(builder):
    cell = builder.add("system", 1.0, edit=lambda rows: rows | {5: Translation.failed("time-out", True)})
    before = score_cell(builder.run, cell)
    assert (before.is_complete, before.failed, before.retryable) == (False, 1, 1)
    builder.commit(cell, {5: Translation(builder.texts("jav", "test")[5])})
    after = score_cell(builder.run, cell)
    assert (after.is_complete, after.failed, after.chrf) == (True, 0, 100)


def test_rows_written_again_under_the_same_name_are_scored_anew(builder):
    cell = builder.add("system", 1.0)
    score_cell(builder.run, cell)
    builder.commit(cell, dict.fromkeys(range(cell.sentences), Translation("")))
    assert score_cell(builder.run, cell).chrf == 0


def test_damaged_statistics_are_derived_again(builder, tmp_path):
    cell = builder.add("system", 0.7)
    scores = score_cell(builder.run, cell)
    (file,) = (tmp_path / "run" / "statistics").iterdir()
    file.write_bytes(b"damaged")
    assert score_cell(builder.run, cell) == scores


def test_much_is_scored_by_ray_data(builder, embedded_ray, monkeypatch):
    builder.baseline()
    cell = builder.system("system", 0.7, 0.7)
    monkeypatch.setattr(results_module, "SENTENCES_IN_PROCESS", 0)
    forbid_scoring(monkeypatch)  # in this process
    row = finish_run(builder.done()).scores.to_pylist()[-1]
    assert (row["chrf++"], row["bleu"]) == by_sacrebleu(builder, cell)
