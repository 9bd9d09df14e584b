import io
import unicodedata

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.errors import InputError
from lrmt.review.entries import Work
from tests.review.support import Circle, Desk, rows_of, workbook

TEXTS = ["Aku mangan sega.", "=1+1", "007", "Aku durung\nturu é."]


def filled(circle, texts=TEXTS):
    header, *rows = circle.download(circle.tini)
    return [
        header,
        *([code, source, text, ""] for (code, source, _, _), text in zip(rows, texts, strict=True)),
    ]


def everything(desk):
    return [desk.rows(f"SELECT * FROM {table}") for table in ("work", "conflicts", "chunks")]


@settings(max_examples=8)
@given(
    order=st.permutations(range(8)),
    columns=st.permutations(range(5)),
    titles=st.sampled_from([[], [["Kanggo Tini"], []]]),
)
def test_rows_and_columns_in_any_order_import_the_same_and_only_once(
    tmp_path_factory, order, columns, titles
):
    circle = Circle(Desk(tmp_path_factory.mktemp("review")))
    header, *rows = filled(circle)
    lines = [[*header, "Checked by"], *([*row, "Bapak"] for row in rows), *[[None] * 5] * 3]
    returned = [*titles, *([lines[row][column] for column in columns] for row in order)]
    first = circle.take_in(returned)
    assert (first.counts, first.problems, first.ignored) == ({"saved": 4}, [], ["Checked by"])
    assert circle.texts() == TEXTS
    before = everything(circle.desk)
    assert circle.take_in(returned).counts == {"unchanged": 4}
    assert everything(circle.desk) == before


def test_an_import_again_does_not_undo_later_work(circle):
    rows = filled(circle)
    circle.take_in(rows)
    circle.save(circle.tini, 1, text="Kula nedha sekul.")
    assert circle.take_in(rows).counts == {"unchanged": 4}
    assert circle.texts() == ["Kula nedha sekul.", *TEXTS[1:]]


@pytest.mark.parametrize(("use", "result"), [("saved", "Kula nedha sekul."), ("file", TEXTS[0])])
def test_a_conflict_is_shown_and_replaces_nothing_until_someone_chooses(circle, use, result):
    rows = filled(circle)
    circle.save(circle.tini, 1, text="Kula nedha sekul.")
    for counts in ({"conflict": 1, "saved": 3}, {"conflict": 1, "unchanged": 3}):
        assert circle.take_in(rows).counts == counts
        assert circle.texts()[0] == "Kula nedha sekul."
    assert "conflicts: 1" in circle.organiser.get(circle.project).text
    page = circle.chunk()
    assert f"SavedKulanedhasekul.Inthefile{TEXTS[0]}".replace(" ", "") in page.text.replace(" ", "")
    page.submit("resolve", use=use)
    page.submit("resolve", use="file")  # from the old page
    assert circle.take_in(rows).counts == {"unchanged": 4}
    assert circle.texts()[0] == result and "Conflicts" not in circle.chunk().text
    answers = circle.organiser.get(circle.project + "export?format=csv&answers").response.text
    assert TEXTS[0] in answers and "Kula nedha sekul." in answers


def test_a_conflict_that_changed_again_is_not_settled_unseen(circle):
    rows = filled(circle)
    circle.save(circle.tini, 1, text="siji")
    circle.take_in(rows)
    page = circle.chunk()
    circle.save(circle.tini, 1, text="loro")
    assert "changed again" in page.submit("resolve", use="file").error
    assert circle.texts()[0] == "loro"


def test_a_file_that_comes_after_the_hand_in_conflicts(circle):
    rows = filled(circle)
    circle.chunk().submit("move", step="evaluate")
    assert circle.take_in(rows).counts == {"conflict": 4}
    assert circle.texts() == [""] * 4
    assert "cannot both" in circle.chunk().submit("assign", translator=3, evaluator=1).error


def test_a_leavers_file_fills_what_the_successor_has_not_done(circle):
    rows = filled(circle)
    circle.chunk().submit("assign", translator=3)
    circle.save(circle.rani, 2, text="Dheweke lunga menyang pasar.")
    assert circle.take_in(rows).counts == {"saved": 3, "conflict": 1}
    assert circle.desk.rows("SELECT item, person FROM work ORDER BY item") == [(1, 1), (2, 3), (3, 1), (4, 1)]
    page = circle.rani.get("chunk/1/").submit("upload", ("tini.xlsx", workbook(rows)))
    assert "4 not taken" in page.text and "not yours" in page.text


def test_a_late_file_puts_nobody_on_both_sides(circle):
    rows = filled(circle)
    circle.chunk().submit("assign", translator=3, evaluator=1)
    circle.save(circle.rani, 1, text="siji")
    circle.chunk().submit("move", step="evaluate")
    circle.save(circle.tini, 1, verdict="good")
    circle.chunk().submit("assign", evaluator=2)
    circle.chunk().submit("move", step="translate")
    result = circle.take_in(rows)
    assert not result.counts and ["other side" in reason for reason, _ in result.problems] == [True] * 4


def test_empty_cells_and_respelled_accents_change_nothing(circle):
    circle.take_in(filled(circle))
    rows = filled(circle, ["", *TEXTS[1:3], unicodedata.normalize("NFD", TEXTS[3]).replace("\n", " \r\n")])
    assert circle.take_in(rows).counts == {"unchanged": 4}
    assert circle.texts() == TEXTS


def test_rows_that_cannot_be_trusted_are_listed_with_their_text(circle):
    header, a, b, c, d = filled(circle)
    a[0], b[0] = b[0], a[0]  # as when only one column is sorted
    c[0] = c[0].replace("T3-", "T4-")
    result = circle.take_in([header, a, b, c, [*d[:2], "x" * 4001], d, [*d[:2], "liyane"]])
    reasons = ["one column sorted", "one column sorted", "ID is missing or was changed", "limit is 4,000"]
    assert all(part in reason for part, (reason, _) in zip(reasons, result.problems, strict=True))
    assert [cells["translation"] for _, cells in result.problems[:3]] == TEXTS[:3]
    assert result.counts == {"saved": 1, "conflict": 1}
    assert circle.texts() == ["", "", "", TEXTS[3]]


def test_text_outside_its_place_is_reported(circle):
    header, first, *_ = filled(circle)
    header[2] = "TRANSLATION（Javanese）"
    result = circle.take_in([[*header, "Correction"], [*first, "Kula nedha."], ["", "", "utawa madhang"]])
    assert (result.counts, result.ignored) == ({"saved": 1}, ["Correction"])
    assert [cells["translation"] for _, cells in result.problems] == ["utawa madhang"]


def test_a_wrong_or_ambiguous_file_is_refused(circle, tmp_path):
    rows = filled(circle)
    for returned, message in (
        ([row[1:] for row in rows], "no header with ID"),
        ([[*rows[0], "Translation (English)"], *([*row, "x"] for row in rows[1:])], "could each be"),
        (filled(Circle(Desk(tmp_path / "other"))), "No row of this file belongs"),
    ):
        with pytest.raises(InputError, match=message):
            circle.take_in(returned)
    assert circle.texts() == [""] * 4


def test_an_evaluation_comes_back_unless_the_translation_has_changed(circle):
    circle.translate_all()
    header, a, b, c, d = circle.download(circle.eko)
    a[3], b[4:], c[3], d[3] = " OK ", ["Dheweke lunga.", "ejaan"], "maybe", "wrong"
    circle.chunk().submit("move", step="translate")
    circle.save(circle.tini, 4, text="Awake dhewe durung turu.")
    circle.hand_in(circle.tini)
    result = circle.take_in([header, d, c, b, a])
    assert result.counts == {"saved": 2, "conflict": 1} and "good, fix, wrong" in result.problems[0][0]
    assert circle.work("evaluate") == [Work("good"), Work("fix", "Dheweke lunga.", "ejaan"), Work(), Work()]


def test_a_lexicon_takes_the_same_path(desk):
    circle = Circle(desk, [["ind"], ["abu"], ["air"], ["abu"]], "lexicon", target="Beaye")
    header, abu, air = circle.download(circle.tini)
    circle.take_in([header, [*abu[:2], "jebu; bara"], [*air[:2], "pait"], [*abu[:2], "pongkot"]])
    circle.hand_in(circle.tini)
    for number in (1, 2):
        circle.save(circle.eko, number, verdict="good")
    circle.chunk().submit("decide", approved="")
    exported = rows_of(desk.organiser.get(circle.project + "export?format=xlsx").response.content)
    assert exported == [
        ["ind", "beaye"],
        ["abu", "jebu"],
        ["abu", "bara"],
        ["abu", "pongkot"],
        ["air", "pait"],
    ]


def test_a_workbook_holds_text_and_guidelines_but_no_name_or_machine_translation(desk):
    sources = ["=1+1", "<r>x</r>", "http://example.org", "007"]
    rows = [["ind", "mt"], *([source, "saka mesin"] for source in sources)]
    circle = Circle(desk, rows, candidates=["mt"], guidelines="=Use Ngoko.", offensive=True)
    content = circle.organiser.get("chunk/1/translate/workbook").response.content
    cells = [cell for sheet in openpyxl.load_workbook(io.BytesIO(content)) for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if cell.value} == {"s"} and not any(c.hyperlink for c in cells)
    text = " ".join(cell.value or "" for cell in cells)
    assert "=Use Ngoko." in text and "offensive" in text
    assert not any(word in text for word in ("Tini", "Eko", "mesin"))
    assert [row[1] for row in rows_of(content)[1:]] == sources


def test_a_small_file_that_unpacks_to_gigabytes_is_refused_and_the_server_lives(circle):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD5000"] = "ID", "stray"
    book.save(content)
    page = circle.tini.get("chunk/1/")
    assert "reaches to XFD5000," in page.submit("upload", ("far.xlsx", content.getvalue())).error
    assert "larger than 5 MiB" in page.submit("upload", ("big.xlsx", bytes((5 << 20) + 1))).error
    assert page.submit("upload", ("big.xlsx", bytes(7 << 20))).status == 413
    assert circle.save(circle.tini, 1, text="isih urip").status == 200
