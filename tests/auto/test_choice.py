"""The choice among methods and their combination, on made-up systems whose ranking is known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import CHRF

import lrmt
from lrmt.auto.attempts import Journal
from lrmt.auto.publish import publish
from lrmt.auto.settings import AutoConfig
from lrmt.corpus.pairs import Pairs
from lrmt.errors import InputError, RunError
from lrmt.languages import resolve_language
from lrmt.report.finish import finish_run
from lrmt.runs.folder import Run
from lrmt.runs.records import Translation
from lrmt.storage import Folder
from lrmt.training.data import TrainingData
from lrmt.translators.kinds.mbr import select
from lrmt.translators.licences import read_licence
from lrmt.translators.spec import parse_spec
from tests.report.runs import RunBuilder, made_up


def texts(language, split):
    return made_up(language, 60, split)


def wrong_at(places):
    return lambda rows: rows | {n: Translation(f"{places} {n}" * 3) for n in places}


def published(folder, methods, texts_of=texts):
    """`methods` has, for each, the dev and the test sentences that it gets wrong."""
    sets = {split: Pairs(texts("eng", split), texts("jav", split)) for split in ("dev", "test")}
    data = TrainingData(resolve_language("eng"), resolve_language("jav"), **sets)
    run = Run(Folder.at(folder))
    run.start("auto", {}, {})
    journal = Journal(run)
    for method, wrong in methods.items():
        is_blind = method == "phrase-blind"  # its test set is the others' dev
        builder = RunBuilder(
            folder / "methods" / method, (lambda code, _: texts(code, "dev")) if is_blind else texts_of
        )
        for split, places in zip(("dev", "test"), wrong, strict=True):
            builder.add(method, 1.0, split, edit=wrong_at(places), method=method)
        finish_run(builder.done())
        journal.write(method, method=method, key="same", outcome="finished")
    result = publish(run, AutoConfig(), data, journal)
    return result, run.folder.read_json("best.json")["directions"]["eng-jav"]


@pytest.mark.parametrize(
    ("challenger", "winner"), [((range(2, 21), []), "scratch"), ((range(3), range(50)), "nllb")]
)
def test_only_a_dev_lead_beyond_noise_displaces_the_cheaper_system(tmp_path, challenger, winner):
    result, best = published(tmp_path, {"scratch": (range(1, 21), range(20)), "nllb": challenger})
    scores = {row["method"]: row["dev_chrf++"] for row in result.board.rows}
    assert scores["nllb"] > scores["scratch"]
    assert best["spec"]["directory"] == f"methods/{winner}"
    assert [row["method"] for row in lrmt.report_run(tmp_path).board.rows if row["is_winner"]] == [winner]


def test_phrase_is_judged_by_a_twin_that_never_saw_dev(tmp_path):
    methods = {"phrase": ([], range(30)), "scratch": (range(10), range(10))}
    flattered, best = published(tmp_path / "a", methods)
    assert best["description"] == "phrase"
    assert "flatter it" in (tmp_path / "a/report.html").read_text()
    assert "Skipped mbr: it needs two systems that were not tuned on dev." in flattered.warnings
    _, best = published(tmp_path / "b", methods | {"phrase-blind": ([], range(30))})
    assert best["description"] == "scratch"


def test_mbr_is_kept_only_where_it_wins_on_dev(tmp_path):
    apart = {name: (range(n, 60, 3),) * 2 for n, name in enumerate(("ibm1", "scratch", "nllb"))}
    _, best = published(tmp_path / "a", apart)
    assert (best["spec"]["kind"], len(best["spec"]["members"]), best["test"]["chrf++"]) == ("mbr", 3, 100)
    alike_on_dev = {name: (range(20), test) for name, (_, test) in apart.items()}
    result, best = published(tmp_path / "b", alike_on_dev)
    assert "mbr" not in [row["method"] for row in result.board.rows]
    assert "dropped, as no gain beyond noise" in (tmp_path / "b/report.html").read_text()


def test_a_method_on_other_sentences_is_refused(tmp_path):
    with pytest.raises(RunError, match="other sentences"):
        published(tmp_path, {"ibm1": ([], [])}, lambda language, split: made_up(language, 59, split))


@given(st.lists(st.text("ab c.é", max_size=20), min_size=2, max_size=4))
def test_the_selection_agrees_most_with_the_others_by_sacrebleu(candidates):
    def utility(place):
        others = candidates[:place] + candidates[place + 1 :]
        return sum(CHRF(word_order=2).sentence_score(candidates[place], [one]).score for one in others)

    (chosen,) = select([[Translation(text, str(place))] for place, text in enumerate(candidates)])
    assert utility(int(chosen.raw_output)) == pytest.approx(max(map(utility, range(len(candidates)))))


def test_failed_members():
    good, too_long, busy = Translation("a"), Translation.failed("too long"), Translation.failed("429", True)
    assert select([[too_long, good, too_long], [good, busy, too_long]]) == [good, busy, too_long]
    assert select([[], []]) == []


@pytest.mark.parametrize(
    ("directory", "inner"),
    [("../other", {"kind": "copy"}), ("a", {"kind": "nested"}), ("a", {"kind": "mbr"})],
)
def test_a_nested_spec_stays_inside_and_one_level_deep(tmp_path, directory, inner):
    with pytest.raises(InputError, match=r"leads outside|cannot hold"):
        parse_spec({"kind": "nested", "directory": directory, "spec": inner}).load(Folder.at(tmp_path))


def test_a_licence_comes_from_the_model_card(tmp_path):
    assert read_licence(str(tmp_path)) is None
    (tmp_path / "README.md").write_text("---\nlicense: other\nlicense_name: 'qwen'\n---\nlicense_name: mit\n")
    assert read_licence(str(tmp_path)) == "qwen"
