from weakref import WeakValueDictionary

import pytest
import regex

from lrmt.languages import resolve_languages
from lrmt.neural import engine
from lrmt.neural.alphabet import alphabet_of, spelt_in
from lrmt.neural.examples import Row
from lrmt.storage import Folder
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.neural import NeuralSpec
from lrmt.translators.spec import parse_spec
from tests.tiny_nllb import TEXTS, save_talking_nllb

ENG, IND = resolve_languages(["eng", "ind"])
TAGS = {"eng": "eng_Latn", "ind": "ind_Latn"}
LATIN = ["Grek", "Latn", "Zinh", "Zyyy"]
CYRILLIC = regex.compile(r"\p{Cyrillic}")
RUSSIAN = "Завтра утром мы пойдём в школу, а они сейчас спят дома возле большого рынка."
PLAIN = [
    "Saya makan",
    "dia minum air di pasar",
    "Kami pergi ke sekolah",
    "mereka tidur",
    "nasi",
    "besok pagi",
]
QUOTING = ["dia pergi ke школу", "Завтра di rumah"]


@pytest.fixture(scope="module")
def translate(tmp_path_factory):
    folder = Folder.at(tmp_path_factory.mktemp("run"))
    save_talking_nllb(folder.path("model/hf"), [*TEXTS, RUSSIAN], 300)
    spec = NeuralSpec.store(folder, "model", TAGS, compute_type="int8", max_output_tokens=12)
    files = folder.names(spec.directory)

    def translate(texts, **settings):
        return parse_spec(spec.model_dump() | settings).load(folder).translate(texts, IND, ENG)

    yield translate
    assert folder.names(spec.directory) == files


def has_cyrillic(translations):
    return [bool(CYRILLIC.search(one.hypothesis)) for one in translations]


@pytest.mark.parametrize(
    ("tags", "source", "target", "kind", "added"),
    [
        (["eng_Latn", "bho_Deva"], "water", "पानी", "pair", {"Deva"}),
        (["jpn_Jpan", "zho_Hans"], "", "", "pair", {"Hani", "Hira", "Kana"}),
        (["eng_Latn", "zha_Latn"], "fish", "bjaч", "pair", {"ч", "Ч"}),
        (["eng_Latn", "sat_Beng"], "two", "ᱵᱟᱨ", "pair", {"Beng", *"ᱵᱟᱨ"}),
        (["eng_Latn"], "aleph", "\N{ALEF SYMBOL}", "pair", {"\N{HEBREW LETTER ALEF}"}),
        (["eng_Latn"], "yo", "\u0435\u0329\u0308", "pair", set("еЕёЁ")),
        (["eng_Latn"], "Beijing (北京)", "Pechino (北京)", "pair", set()),
        (["eng_Latn"], "\ue000a", "\ue000a", "denoising", {"\ue000"}),
    ],
)
def test_the_alphabet_has_what_the_training_wrote(tags, source, target, kind, added):
    assert set(alphabet_of(tags, [Row("a", "b", source, target, kind)])) == {*LATIN, *added}


def test_a_token_needs_all_its_letters():
    kept = {"▁чi", "μm", "ŋ̀", "’", "12", "</s>", "rus_Cyrl"}
    assert spelt_in([*LATIN, "ч"], [*kept, "чж", "▁мы", "a b", "\n"]) == kept


@pytest.mark.parametrize("beam_size", [1, 4])
def test_other_scripts_are_written_only_for_a_source_that_has_them(translate, beam_size):
    whole = translate(PLAIN + QUOTING, beam_size=beam_size)
    listed = translate(PLAIN + QUOTING, beam_size=beam_size, alphabet=LATIN)
    assert any(has_cyrillic(whole[: len(PLAIN)])) and any(has_cyrillic(whole[len(PLAIN) :]))
    assert all(one.hypothesis for one in listed) and not any(has_cyrillic(listed[: len(PLAIN)]))
    assert listed[len(PLAIN) :] == whole[len(PLAIN) :]
    assert listed == [translate([one], beam_size=beam_size, alphabet=LATIN)[0] for one in PLAIN + QUOTING]


def test_greedy_output_is_the_same_up_to_the_first_token_left_out(translate):
    whole, listed = (translate(PLAIN, beam_size=1, alphabet=one) for one in (None, LATIN))
    starts = [CYRILLIC.split(one.hypothesis)[0].strip() for one in whole]
    assert any(starts)
    assert all(one.hypothesis.startswith(start) for one, start in zip(listed, starts, strict=True))


def test_a_search_with_a_shortlist_ends_and_keeps_its_least_length(translate):
    assert "stop" in {one.finish_reason for one in translate(PLAIN, alphabet=LATIN)}
    assert {one.output_tokens for one in translate(PLAIN, alphabet=LATIN, min_output_tokens=12)} == {12}


@pytest.mark.parametrize("settings", [{"compute_type": "float32"}, {"shortlist": False}])
def test_the_whole_vocabulary_is_searched_in_float32_or_when_asked(translate, settings):
    whole, listed = (translate(PLAIN, **settings, alphabet=one) for one in (None, LATIN))
    assert listed == whole and any(has_cyrillic(whole))


def test_a_large_model_has_its_shortlist_in_its_own_process(translate, monkeypatch):
    expected = translate(PLAIN + QUOTING, alphabet=LATIN)
    monkeypatch.setattr(engine, "LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(engine, "_engines", WeakValueDictionary())
    assert translate(PLAIN + QUOTING, alphabet=LATIN) == expected


def test_a_spec_stored_without_an_alphabet_keeps_its_key():
    assert (
        spec_key(parse_spec({"kind": "neural", "directory": "model/ct2/0", "tags": TAGS}))
        == "74c5a0843c04bd061052"
    )
