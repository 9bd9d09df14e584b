from collections import Counter

import pytest

from lrmt.review.checks import COPY, LENGTH, MACHINE, check
from lrmt.review.entries import Work
from tests.review.support import Circle

LONG = "Kemarin sore kami pergi ke pasar untuk membeli sayur."


@pytest.mark.parametrize(
    ("source", "translation", "machine", "usual", "flags"),
    [
        (LONG, "Wingi sore awake dhewe menyang pasar tuku janganan.", [], 1.0, []),
        (LONG, LONG.upper().rstrip("."), [], None, [COPY]),
        (LONG, "Wingi.", [], 1.0, [LENGTH]),
        ("Ya.", LONG * 2, [], None, [LENGTH]),
        ("No.", "Mboten, mas.", [], 1.0, []),
        (LONG, "昨天下午我们去市场买菜。", [], 0.35, []),
        (LONG, "昨天下午我们去市场买菜。", ["昨天下午我们去市场买菜"], None, [MACHINE]),
        (
            LONG,
            "Wingi sore aku menyang pasar tuku sayur!",
            ["wingi sore aku menyang pasar, tuku sayuran."],
            None,
            [MACHINE],
        ),
        ("Terima kasih.", "Matur nuwun.", ["Matur nuwun."], None, []),
    ],
)
def test_checks(source, translation, machine, usual, flags):
    assert check(source, translation, machine, usual) == flags


@pytest.mark.parametrize(
    "roles", [["both"] * 3, ["both"] * 2, ["both", "translator"], ["translator", "evaluator"] * 2]
)
def test_sharing_out_is_even_and_double_blind(desk, roles):
    project = desk.project("circle", [["ind"], *([f"Kalimat {n}."] for n in range(23))], chunk_size=2)
    for number, role in enumerate(roles):
        desk.organiser.get(project + "people").submit("invite", names=f"P{number}", role=role)
    page = desk.organiser.get(project)
    page.submit("share_out")
    chunks = desk.rows("SELECT translator, evaluator FROM chunks")
    assert len(chunks) == 12 and all(None not in pair and pair[0] != pair[1] for pair in chunks)
    assert all(roles[a - 1] != "evaluator" and roles[b - 1] != "translator" for a, b in chunks)
    assert len(set(Counter(translator for translator, _ in chunks).values())) == 1
    page.submit("share_out")
    assert desk.rows("SELECT translator, evaluator FROM chunks") == chunks


def test_nobody_evaluates_what_they_once_translated(circle):
    circle.save(circle.tini, 1, text="siji")
    assert "cannot both" in circle.chunk().submit("assign", translator=3, evaluator=1).error
    assert circle.desk.rows("SELECT translator, evaluator FROM chunks") == [(1, 2)]


def test_double_submits_and_old_pages_do_no_harm(circle):
    page = circle.tini.get("chunk/1/1")
    for _ in range(2):
        assert page.submit("save", text="siji").path.endswith("/2")
    page.submit("save", skip="")
    assert circle.desk.rows("SELECT text FROM work") == [("siji",)]
    stale = page.submit("save", text="setunggal")
    assert stale.status == 409 and "siji" in stale.error and circle.texts()[0] == "siji"
    stale.submit("save")
    assert circle.texts()[0] == "setunggal"

    for number in (2, 3, 4):
        circle.save(circle.tini, number, skip="")
    page = circle.tini.get("chunk/1/")
    for _ in range(2):
        assert "Handed in" in page.submit("hand_in").text
    circle.chunk().submit("move", step="translate", message="Three are missing.")
    assert "Three are missing." in page.submit("hand_in").text
    assert circle.desk.rows("SELECT step FROM chunks") == [("translate",)]


def test_a_chunk_that_was_taken_back_is_not_called_handed_in(circle):
    circle.translate_all()
    for number in range(1, 5):
        circle.save(circle.eko, number, verdict="good")
    page = circle.eko.get("chunk/1/")
    circle.chunk().submit("move", step="translate")
    refused = page.submit("hand_in")
    assert "sent this chunk back" in refused.error and "Handed in" not in refused.text


def test_typed_text_comes_back_with_every_error(circle):
    page = circle.tini.get("chunk/1/1")
    assert page.submit("save", text="x" * 4001, note="dawa").texts("//textarea") == ["x" * 4001, "dawa"]
    settings = circle.organiser.get(circle.project + "settings")
    assert settings.submit("change", name="", guidelines="Ngoko.").texts("//textarea") == ["Ngoko."]
    settings.submit("close")
    assert page.submit("save", text="siji").texts("//textarea") == ["siji"]
    settings.submit("close", closed=0)
    circle.chunk().submit("assign", translator=3)
    refused = page.submit("save", text="siji", note="cathetan")
    assert "not yours" in refused.error and sorted(refused.texts("//textarea")) == ["cathetan", "siji"]


def test_a_chunk_sent_back_keeps_its_decisions_and_drops_old_verdicts(circle):
    circle.translate_all()
    for number in (1, 2, 3):
        circle.save(circle.eko, number, verdict="good")
    circle.chunk().submit("decide", verdict__1="accept", text__4="Durung turu.", note__4="luwih cekak")
    circle.chunk().submit("move", step="translate")
    assert [circle.tini.get(f"chunk/1/{number}").status for number in (1, 2, 3, 4)] == [404, 200, 200, 404]
    circle.save(circle.tini, 2, text="Dheweke lunga.")
    assert [work.verdict for work in circle.work("evaluate")] == ["good", "", "good", ""]
    assert circle.work("decide") == [
        Work("accept", "ukara kaping 1"),
        Work(),
        Work(),
        Work("own", "Durung turu.", "luwih cekak"),
    ]


def test_the_organiser_never_accepts_unseen_text_or_undoes_a_newer_decision(circle):
    for number in (1, 2):
        circle.save(circle.tini, number, text="lawas")
    old = circle.chunk()
    circle.chunk().submit("decide", verdict__2="drop")
    circle.save(circle.tini, 1, text="anyar")
    stale = old.submit("decide", verdict__1="accept", text__3="dhewe")
    assert stale.status == 409 and circle.texts("decide") == [""] * 4
    stale.submit("decide")
    assert circle.work("decide") == [Work("accept", "anyar"), Work("drop"), Work("own", "dhewe"), Work()]


def test_the_translator_is_not_shown_the_machine_check(desk):
    circle = Circle(
        desk,
        [["ind", "mt"], [LONG, machine := "Wingi sore aku menyang pasar tuku sayur."]],
        candidates=["mt"],
    )
    assert machine not in circle.tini.get("chunk/1/1").text
    assert MACHINE not in circle.save(circle.tini, 1, text=machine).text and MACHINE in circle.chunk().text
