"""Presets and multi-way data; nothing is trained."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.config import read_recipe
from lrmt.corpus.pairs import Pairs
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.training import presets, scratch, statistical
from lrmt.training.leaks import Translations
from lrmt.training.neural import validation_rows
from lrmt.training.recipe import parse_recipe
from tests.training.languages import corpora, sentences, write_lines, write_table

THREE = ("eng", "ban", "fur")


def recipe(name="multilingual", **settings):
    return parse_recipe(read_recipe(name) | settings, name)


def read(**settings):
    data = recipe(**{"languages": list(THREE)} | settings).read()
    return {pair.name: pair for pair in data.pairs}, data.notes


@pytest.mark.parametrize(
    ("method", "sizes"),
    [("bilingual", (6, 6, 512, 8, 0.3, 130_000)), ("multilingual", (12, 12, 1024, 8, 0.1, 524_000))],
)
def test_a_gpu_gets_the_papers_sizes(method, sizes, monkeypatch):
    monkeypatch.setattr(scratch, "start_ray", lambda: None)
    monkeypatch.setattr(scratch, "max_gpus", lambda: 8)
    one = recipe(method).resolved({})
    assert (
        one.encoder_layers,
        one.decoder_layers,
        one.width,
        one.heads,
        one.dropout,
        one.batch_tokens,
    ) == sizes
    assert recipe(method, width=256).resolved({}).model_dump() == one.model_dump() | {"width": 256}
    assert recipe(method, strategy="fsdp").resolved({}).preset == method
    assert recipe(method).resolved({"preset": "cpu"}).preset == "cpu"
    monkeypatch.setattr(scratch, "max_gpus", lambda: 0)
    assert recipe(method).resolved({}).model_dump() == recipe(method, preset="cpu").model_dump()


def test_a_limit_of_ones_own_replaces_the_presets():
    assert recipe(preset="bilingual").minutes == 720
    assert recipe(preset="bilingual", steps=10).minutes is None
    assert [recipe(**{key: 3}).min_steps for key in ("seed", "steps", "epochs", "minutes")] == [700, 0, 0, 0]
    assert recipe(min_steps=50).epochs == recipe().epochs
    with pytest.raises(InputError, match="unknown preset 'gpu'"):
        recipe(preset="gpu")


def test_the_papers_preset_trains_a_model_for_each_direction(tmp_path, monkeypatch):
    one = recipe("bilingual", preset="bilingual", minutes=10, source="eng", target="ban", **corpora(tmp_path))
    monkeypatch.setattr(
        type(one), "fit_one", lambda self, ways, run, name: (name, self.minutes, self.rows_of(ways))
    )
    fitted = [
        (name, minutes, {row.target_language for row in rows})
        for name, minutes, rows in one.fit(one.read(), None)
    ]
    assert fitted == [("model/eng-ban", 5, {"ban"}), ("model/ban-eng", 5, {"eng"})]


def test_the_groups_are_the_papers():
    codes = {
        name: [resolve_language(one).code for one in presets.group_languages(name)]
        for name in ("italic", "indo-aryan")
    }
    assert codes["italic"] == ["eng", "fur", "lij", "lmo", "scn", "srd", "vec", "cat", "ita", "spa"]
    assert codes["indo-aryan"] == ["eng", "bho", "hne", "kas_Deva", "mag", "hin", "ben"]


@pytest.mark.parametrize("form", ["folder", "pattern", "names", "columns", "pairs"])
def test_every_form_of_a_corpus_gives_the_tables_pairs(tmp_path, form):
    files = corpora(tmp_path, 50, THREE)
    names = ("en", "Balinese", "fur") if form == "names" else ("eng_Latn", "ban_Latn", "fur_Latn")
    eng, ban, fur = (
        write_lines(tmp_path / "seed" / f"train.{name}", sentences(code, 70, 120))
        for name, code in zip(names, THREE, strict=True)
    )
    rows = Path(files["train"]).read_text(encoding="utf-8").split("\n")[1:]
    train = {
        "folder": tmp_path / "seed",
        "columns": {
            "path": write_lines(tmp_path / "odd.tsv", ["a\tb\tc", *rows]),
            "columns": {"fur": "c", "en": "a", "ban": "b"},
        },
        "pairs": [f"{ban},{eng}", f"{eng},{fur}"],
    }.get(form, f"{tmp_path}/seed/train.{{language}}")
    found, expected = (read(**files | {"train": one})[0] for one in (train, files["train"]))
    assert [pair.describe() for pair in found.values()] == [pair.describe() for pair in expected.values()]
    assert found["eng-fur"].train.targets == sentences("fur", 70, 120)


def test_a_test_sentence_takes_its_other_languages_with_it(tmp_path):
    """Rows 0 to 9 are tested in English and Balinese only, and come back in Friulian by three ways."""
    found, notes = read(
        languages=[*THREE, "Toyish"],
        pairs="all",
        train=[
            write_table(tmp_path / "seed.tsv", 0, 100, THREE),
            write_lines(
                tmp_path / "toy.tsv",
                ["fur\tToyish", *(f"{text}\ttoy {n}" for n, text in enumerate(sentences("fur", 0, 100)))],
            ),
        ],
        test=write_table(tmp_path / "test.tsv", 0, 10),
        monolingual={
            "fur": write_lines(tmp_path / "more.txt", sentences("fur", 0, 10) + sentences("fur", 500, 502)),
            "Toyish": write_lines(tmp_path / "toy.txt", ["Toy 3!", "toy 333"]),
        },
    )
    learned = {text for pair in found.values() for text in pair.train.sources + pair.train.targets}
    assert learned.isdisjoint(text for language in THREE for text in sentences(language, 0, 10))
    assert learned.isdisjoint(f"toy {n}" for n in range(10))
    assert list(found.values())[-1].monolingual == (sentences("fur", 500, 502), ["toy 333"])
    assert any("in any language" in note for note in notes)


def test_held_out_rows_are_the_same_in_every_language(tmp_path):
    found, _ = read(train=write_table(tmp_path / "seed.tsv", 0, 200, THREE), pairs="all", dev_pairs=5)
    ban, fur, between = found.values()
    assert [(len(one.train), len(one.dev), len(one.test)) for one in found.values()] == [(160, 5, 20)] * 2 + [
        (160, 0, 0)
    ]
    assert (ban.test.sources, ban.dev.sources) == (fur.test.sources, fur.dev.sources)
    assert (between.train.sources, between.train.targets) == (ban.train.targets, fur.train.targets)
    rows = validation_rows([ban, fur, between, ban.reversed()], 6)
    assert [row.target_language for row in rows] == ["ban", "ban", "fur", "fur", "eng", "eng"]


def test_two_languages_are_held_out_as_by_the_other_methods(tmp_path):
    given = {"train": write_table(tmp_path / "seed.tsv", 0, 200), "source": "eng", "target": "ban"}
    found, notes = read(languages=[], **given)
    assert found["eng-ban"].describe() == recipe("phrase", **given).read().describe()
    assert not any("Removed" in note for note in notes)


def test_a_paragraph_loses_only_its_test_sentences(tmp_path):
    test = write_lines(tmp_path / "test.tsv", ["eng\tban", "It rains. I stay.\tUjan mangkin. Tiang meneng."])
    more = write_lines(tmp_path / "more.txt", ["Sampun peteng. Ujan mangkin. Tiang meneng. Benjang mawali."])
    given = corpora(tmp_path / "all") | {
        "test": test,
        "monolingual": {"ban": more},
        "source": "eng",
        "target": "ban",
    }
    assert recipe("bilingual", **given).read().pairs[0].monolingual == (
        [],
        ["Sampun peteng.", "Benjang mawali."],
    )


def test_a_wrong_pair_does_not_empty_the_corpus():
    couple = resolve_language("eng"), resolve_language("ban")
    chain = Pairs(["e0", "e1", "e1", "e2", "e2"], ["b0", "b0", "b1", "b1", "b2"])
    links = Translations([{couple: chain}])
    assert links.without({couple: chain}, links.spread({couple: Pairs(["e0"], ["x"])}))[couple].targets == [
        "b1",
        "b1",
        "b2",
    ]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from([(0, 1), (1, 2), (2, 3), (0, 3)]))),
    st.integers(0, 9),
)
def test_only_a_held_out_row_is_removed_and_all_that_leads_to_it(rows, held):
    languages = [resolve_language(code) for code in (*THREE, "lij")]
    corpus = {}
    for row, (a, b) in rows:
        pairs = corpus.setdefault((languages[a], languages[b]), Pairs([], []))
        pairs.sources.append(f"row {row} in {a}")
        pairs.targets.append(f"row {row} in {b}")
    links = Translations([corpus])
    taken = links.spread({(languages[0], languages[1]): Pairs([f"row {held} in 0"], [f"row {held} in 1"])})
    reached = {0, 1}
    for _ in languages:
        reached |= {side for row, sides in rows if row == held and reached & set(sides) for side in sides}
    assert taken == {f"row{held}in{side}" for side in reached}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"languages": ["eng"]}, "needs two languages"),
        ({"languages": [*THREE, "jav"]}, "no training corpus has Javanese"),
        ({"languages": ["eng", "jav", "sun"]}, "has only English of eng, jav, sun"),
        ({"group": "italian"}, "did you mean 'italic'"),
        ({"columns": "eng,ban"}, "more than two languages"),
        ({"train": "nowhere/{language}.txt"}, "has none of eng, ban, fur"),
        ({"languages": ["eng", "ban"], "train": "nowhere/{language}.txt"}, "no file for English"),
        ({"train": None}, "needs --train"),
        ({"monolingual": {"jav": "x"}}, "Javanese, but no training pair"),
    ],
)
def test_bad_input_is_named(tmp_path, settings, problem):
    with pytest.raises(InputError, match=problem):
        read(**corpora(tmp_path, 20, THREE) | settings)


def test_a_folder_with_two_files_for_a_language_is_refused(tmp_path):
    for name in ("train.eng", "test.eng", "train.ban"):
        write_lines(tmp_path / name, ["a"])
    with pytest.raises(InputError, match=r"test\.eng and train\.eng could each be English"):
        recipe("bilingual", train=tmp_path, source="eng", target="ban").read()


def test_the_italic_group_on_nllb_seed(data):
    flores = data / "flores200"
    found, notes = read(
        languages=[], group="italic", train=data / "nllb-seed", dev=flores / "dev", test=flores / "devtest"
    )
    sizes = {name: (len(pair.train), len(pair.dev), len(pair.test)) for name, pair in found.items()}
    assert sizes == {f"eng-{code}": (6193, 200, 1012) for code in ["fur", "lij", "lmo", "scn", "srd", "vec"]}
    assert notes == ["No training corpus has Catalan, Italian, Spanish."]


def test_a_test_sentence_inside_a_paragraph_reaches_no_language_model(tmp_path, monkeypatch):
    clean = " ".join(one.capitalize() for one in sentences("ban", 1000, 1002))
    more = write_lines(tmp_path / "more.txt", [clean, f"Becik. {sentences('ban', 0, 1)[0].capitalize()}"])
    one = recipe("phrase", source="eng", target="ban", monolingual={"ban": more}, **corpora(tmp_path))

    def stop(pairs, lexicon, monolingual):
        raise StopIteration(monolingual)

    monkeypatch.setattr(statistical.Prepared, "of", stop)
    with pytest.raises(StopIteration) as given:
        one.fit(one.read(), None)
    assert given.value.value == ([], [clean, "Becik."])
