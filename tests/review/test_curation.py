import json
from difflib import SequenceMatcher

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.review.report import jaccard, nearest_overlap, overlap
from tests.review.support import SOURCES

ROWS = [["ind", "sys_a", "sys_b", "sys_c"], [SOURCES[0], "siji", "loro", "telu"]]


@pytest.fixture
def panel(desk):
    project = desk.project("curation", ROWS)
    return project, desk.invite(project, "A", "B", "C")


def vote(visitor, round_number, *texts, **fields):
    page = visitor.get(f"round/{round_number}/1")
    return page.submit("vote", choice=[page.options()[text] for text in texts], **fields)


def test_measures():
    assert jaccard(map(frozenset, [{1, 2}, {1}, {3}])) == pytest.approx(1 / 6)
    assert (jaccard([frozenset(), frozenset()]), jaccard([frozenset({1})])) == (1, None)
    assert (overlap("abcd", "abcd"), overlap("abcd", "abxy"), overlap("ab", "xy")) == (1, 0.5, 0)


@given(st.text("ab c", max_size=60), st.text("ab c", max_size=60))
def test_the_overlap_is_difflib_s(one, other):
    assert overlap(one, other) == pytest.approx(SequenceMatcher(None, one, other, autojunk=False).ratio())


@settings(max_examples=40)
@given(st.lists(st.text("abc ", min_size=1, max_size=12), min_size=2, max_size=5))
def test_the_nearest_overlap_is_the_greatest(texts):
    text, *others = texts
    assert nearest_overlap(text, others) == pytest.approx(max(overlap(text, other) for other in others))


def test_candidates_are_shuffled_for_each_person_and_stay_put(desk):
    reviewers = desk.invite(desk.project("curation", ROWS), *map(str, range(16)))
    orders = [tuple(one.get("round/1/1").options()) for one in reviewers]
    assert len(set(orders)) > 1 and all(sorted(order) == ["loro", "siji", "telu"] for order in orders)
    assert tuple(reviewers[0].get("round/1/1").options()) == orders[0]


def test_each_round_keeps_its_rule_and_ends_once(desk, panel, cli):
    project, (a, b, c) = panel
    dashboard = desk.organiser.get(project)
    assert "Nobody has answered" in dashboard.submit("end_round").error
    assert "Nothing is picked" in vote(a, 1).error
    vote(a, 1, "siji", "loro", text="papat")
    vote(b, 1, "loro", text=" papat ")
    late = c.get("round/1/1")
    for _ in range(2):
        assert "Round 2 of 3" in dashboard.submit("end_round").text
    refused = late.submit("vote", text="lima")
    assert (refused.error, refused.texts("//textarea")) == ("Round 1 is over.", ["lima"])
    assert sorted(a.get("round/2/1").options()) == ["loro", "papat", "siji"]
    refused = vote(a, 2, "siji", "loro", "papat")
    assert refused.error == "Pick at most two." and len(refused.tree.xpath("//input[@checked]")) == 3
    vote(a, 2, "papat", "loro")
    desk.organiser.get(project).submit("end_round")
    assert vote(a, 3, "papat", "loro").error == "Pick one."
    for visitor, text in ((a, "loro"), (a, "papat"), (b, "papat"), (c, "loro")):
        vote(visitor, 3, text)
    vote(a, 3, skip="")
    out = desk.folder / "pool.jsonl"
    assert (
        "1 still being voted on" in cli("review", "export", "p", "--folder", desk.folder, "--out", out).stderr
    )
    desk.organiser.get(project).submit("end_round")
    assert cli("review", "--folder", desk.folder, "export", "p", "--out", out).returncode == 0
    assert json.loads(out.read_text()).items() >= {"source": SOURCES[0], "target": "papat"}.items()
    assert "exists" in cli("review", "export", "p", "--folder", desk.folder, "--out", out).stderr
    report = json.loads(cli("review", "report", "p", "--json", "--folder", desk.folder).stdout)
    pool = {row["Measure"]: row["Value"] for row in report["Pool"]}
    assert (pool["Machine outputs kept"], pool["Written translations a sentence"]) == (0, 2)
    assert pool["Character overlap, mean"] == pytest.approx(2 / 9)  # the t of papat and telu
    assert "Jaccard" in cli("review", "report", "p", "--folder", desk.folder).stdout
    answers = desk.organiser.get(project + "export?format=csv&answers").response.text
    assert "3,C,picked,loro,machine: sys_b" in answers and "1,B,wrote,papat" in answers


def test_a_sentence_that_everyone_refuses_stays_out_of_the_pool(desk, panel):
    project, (a, *_) = panel
    for round_number in (1, 2):
        vote(a, round_number, none=1)
        desk.organiser.get(project).submit("end_round")
    assert "With no good translation: 1" in desk.organiser.get(project).submit("end_round").text


def test_equal_outputs_are_one_candidate_that_counts_for_each_translator(desk):
    (a,) = desk.invite(desk.project("curation", [ROWS[0], [SOURCES[0], "s\u00e9ga", "se\u0301ga ", ""]]), "A")
    assert list(a.get("round/1/1").options()) == ["s\u00e9ga"]
    assert desk.rows("SELECT name FROM origins ORDER BY name") == [("sys_a",), ("sys_b",)]
