"""Choosing, grouping and batching, without Ray."""

import asyncio
import json
import shutil
from dataclasses import replace

import pytest

from lrmt.errors import InputError
from lrmt.runs.records import Translation
from lrmt.serving.batcher import Batcher
from lrmt.serving.catalog import LEFT_TO_API, SAMPLED, read_catalog
from lrmt.serving.models import group_offers, require_room, share_of_cluster
from lrmt.serving.replica import Translators
from lrmt.serving.settings import Scaling
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.spec import parse_spec
from tests.serving.runs import write_run


def test_a_replica_that_one_machine_cannot_hold_is_refused(copy_run, monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 2})
    monkeypatch.setattr("lrmt.serving.models.max_gpus", lambda: 0)
    groups = group_offers(read_catalog([str(copy_run)]), "lrmt", Scaling())
    require_room(groups, Scaling(cpus=2))
    with pytest.raises(InputError, match="ask for 4 CPUs, and this machine has 2"):
        require_room(groups, Scaling(cpus=2, min_replicas=2))


def with_spec(run, location, spec):
    best = json.loads((shutil.copytree(run, location) / "best.json").read_text())
    for winner in best["directions"].values():
        winner["spec"] = spec
    (location / "best.json").write_text(json.dumps(best))
    return location


def combined(*specs):
    return {"kind": "mbr", "members": [{"kind": "nested", "directory": ".", "spec": spec} for spec in specs]}


def test_of_two_runs_the_better_on_their_common_dev_sentences_serves(copy_run, phrase_run):
    for runs in ([copy_run, phrase_run], [phrase_run, copy_run, phrase_run]):
        offers = read_catalog(runs)
        assert [offer.run for offer in offers] == ["phrase", "phrase"]
        assert all("Chosen over copy: chrF++ " in offer.summary() for offer in offers)


def test_of_runs_that_cannot_be_compared_the_first_serves(copy_run, phrase_run, tmp_path):
    other_dev = write_run(tmp_path / "other", lambda _: {"ind-jav": CopySpec()}, slice(5))
    sampled = with_spec(
        copy_run, tmp_path / "other2", {"kind": "prompted", "model": "m", "decoding": {"temperature": 1}}
    )
    for first in (other_dev, sampled):
        offer = next(one for one in read_catalog([first, phrase_run]) if one.direction == "ind-jav")
        assert offer.run == first.name
        assert "Chosen over phrase: it is named first" in offer.summary()


@pytest.mark.parametrize(
    ("engine", "temperature", "served", "notes"),
    [
        ("auto", 0, 0, ()),
        ("auto", 0.7, 0, (SAMPLED,)),
        ("auto", None, None, ()),
        ("openai", None, None, (LEFT_TO_API,)),
    ],
)
def test_a_score_is_claimed_only_for_the_served_decoding(
    copy_run, tmp_path, engine, temperature, served, notes
):
    member = {
        "kind": "prompted",
        "model": {"name": "m", "engine": engine},
        "decoding": {"temperature": temperature},
    }
    offer = read_catalog([with_spec(copy_run, tmp_path / "run", combined({"kind": "copy"}, member))])[0]
    assert offer.spec.members[1].located(offer.folder)[0].decoding.temperature == served
    assert offer.notes == notes
    assert (offer.test_scores is None) == ("chrF++" not in offer.summary()) == (SAMPLED in notes)


@pytest.mark.parametrize("text", ["[]", '{"directions": {}}', '{"directions": {"a-b": {"spec": 1}}}', "{"])
def test_a_damaged_list_of_winners_is_bad_input(copy_run, tmp_path, text):
    (shutil.copytree(copy_run, tmp_path / "run") / "best.json").write_text(text)
    with pytest.raises(InputError):
        read_catalog([tmp_path / "run"])


def test_directions_share_one_copy_of_the_weights_also_within_a_combination(many_shot_run, phrase_run):
    into, out_of = read_catalog([many_shot_run])
    out_of = replace(out_of, spec=parse_spec(combined(out_of.spec.model_dump(), {"kind": "copy"})))
    offers = [into, *read_catalog([phrase_run]), out_of]
    groups = group_offers(offers, "app", Scaling()).values()
    assert [{one.run for one in group} for group in groups] == [{"phrase"}, {"many-shot"}]
    assert len(group_offers(offers, "app", Scaling(share_weights=False))) == 4
    loaded = Translators([into, out_of])._loaded
    assert loaded[into.direction].engine is loaded[out_of.direction].members[0].engine


@pytest.mark.parametrize(
    ("asked", "all_asked", "gpus", "settings", "expected"),
    [
        (0, 1, 8, {}, (0, 4)),
        (1, 1, 0, {"threads": 2}, (0, 16)),
        (1, 2, 1, {}, (0.25, 1)),
        (1, 2, 3, {}, (0.5, 1)),
        (1, 1, 8, {}, (1, 7)),
        (4, 4, 8, {}, (4, 1)),
        (1, 1, 0, {"gpus": 1}, (1, 0)),
    ],
)
def test_a_replicas_share_of_the_cluster(asked, all_asked, gpus, settings, expected):
    assert share_of_cluster(asked, all_asked, gpus, 32, Scaling(**settings)) == expected


def test_the_warming_sentence_has_a_word_so_that_a_model_must_load(copy_run, monkeypatch):
    seen = []
    monkeypatch.setattr(CopySpec, "translate", lambda _, texts, *__: seen.extend(texts) or [Translation("")])
    offer = read_catalog([copy_run])[0]
    Translators([replace(offer, samples=[("…", "…"), ("Ya, tentu.", "Ya."), ("Ya.", "Ya.")])])
    assert seen == ["Ya."]


def test_a_panic_fails_only_its_own_line(copy_run, monkeypatch):
    def translate(self, texts, source, target):
        if "panik" in texts:
            raise BaseException
        return [Translation(text) for text in texts]

    monkeypatch.setattr(CopySpec, "translate", translate)
    translations = Translators(read_catalog([copy_run])).translate("ind-jav", ["a", "panik"])
    assert [(one.hypothesis, bool(one.error)) for one in translations] == [("a", False), ("", True)]


def test_a_document_does_not_hold_up_a_sentence_and_a_caller_may_leave():
    batches = []

    def translate(direction, lines):
        batches.append((direction, "".join(lines)))
        return [Translation(line.upper()) for line in lines]

    async def run():
        batcher = Batcher(translate, 4, None)
        requests = [("a-b", "abcdefgh"), ("a-b", "gone"), ("b-a", "y"), ("a-b", "z")]
        document, gone, *others = [asyncio.create_task(batcher.submit(*request)) for request in requests]
        await asyncio.sleep(0)
        gone.cancel()
        return await asyncio.gather(document, *others)

    answers = asyncio.run(run())
    assert ["".join(one.hypothesis for one in answer.translations) for answer in answers] == [
        "ABCDEFGH",
        "Y",
        "Z",
    ]
    assert batches == [("a-b", "azbc"), ("b-a", "y"), ("a-b", "defg"), ("a-b", "h")]
    assert [size for answer in answers for size in answer.batch_sizes] == [4, 4, 1, 1]
