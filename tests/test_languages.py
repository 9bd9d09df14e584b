import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.config import read_recipe
from lrmt.errors import InputError
from lrmt.languages import resolve_language


@pytest.mark.parametrize(
    ("spellings", "code", "name", "script"),
    [
        ("jv|jav|JAV|jav_Latn|jv-ID|jw|Javanese| javanese |Basa Jawa", "jav", "Javanese", "Latn"),
        ("id|id-ID|id_ID|ind|Ind|Bahasa Indonesia", "ind", "Indonesian", "Latn"),
        ("bbc|toba_batak|Batak Toba|Toba-Batak", "bbc", "Batak Toba", "Latn"),
        ("zh|zho_Hans|cmn_Hans|zh-CN|Chinese|Simplified Chinese", "zho", "Chinese", "Hans"),
        ("zh-TW|zho_Hant|cmn_Hant|Traditional Chinese", "zho_Hant", "Chinese (Traditional)", "Hant"),
        ("ms|zsm_Latn|Malay", "msa", "Malay", "Latn"),
        ("de|deu|ger|Deutsch", "deu", "German", "Latn"),
        ("no|Norwegian", "nor", "Norwegian", "Latn"),
        ("ta|tam_Taml", "tam", "Tamil", "Taml"),
        ("ko|kor_Hang", "kor", "Korean", "Kore"),
        ("kas_Deva|ks-Deva|Kashmiri_Deva", "kas_Deva", "Kashmiri (Devanagari script)", "Deva"),
        ("prs|prs_Arab", "prs", "Dari", "Arab"),
        ("mak|Makassarese", "mak", "Makasar", "Latn"),
        ("btk|Batak", "btk", "Batak", None),
        ("Beaye|beaye|BEAYE", "beaye", "Beaye", None),
        ("Singlish", "singlish", "Singlish", None),
        ("Beaye Hulu|beaye_hulu", "beaye-hulu", "Beaye Hulu", None),
        ("x-bau", "x-bau", "Bau", None),
    ],
)
def test_spellings(spellings, code, name, script):
    for spelling in spellings.split("|"):
        language = resolve_language(spelling)
        assert (language.code, language.name, language.script) == (code, name, script), spelling
        assert resolve_language(language) is language
        assert pickle.loads(pickle.dumps(language)) == language == resolve_language(code)


@pytest.mark.parametrize(
    "name", ["Tamilish", "English Creole", "Javanese Krama", "Malay Beaye", "Ban Khao", "xxx"]
)
def test_an_unknown_name_is_not_taken_for_a_known_one(name):
    assert not resolve_language(name).is_listed


@pytest.mark.parametrize(
    "pair", ["pes_Arab prs_Arab", "aka twi", "ajp_Arab apc_Arab", "ace_Latn ace_Arab", "nob nno", "ind zsm"]
)
def test_languages_that_flores_keeps_apart_differ(pair):
    first, second = map(resolve_language, pair.split())
    assert first != second


@pytest.mark.parametrize(("name", "code"), [("Bali", "ban"), ("Toba", "bbc"), ("Minang", "min")])
def test_a_name_that_languages_share_is_refused(name, code):
    with pytest.raises(InputError, match=f"several languages .* {code} for"):
        resolve_language(name)


def test_a_name_that_is_another_language_s_code_is_refused():
    with pytest.raises(InputError, match="mon for Mongolian, or mnw"):
        resolve_language("Mon")


@pytest.mark.parametrize("text", ["", " ", "123", "a" * 200, False])
def test_what_is_no_language(text):
    with pytest.raises(InputError):
        resolve_language(text)


def test_no_in_yaml_is_norwegian(tmp_path):
    (tmp_path / "recipe.yaml").write_text("source: no\n")
    assert resolve_language(read_recipe(tmp_path / "recipe.yaml")["source"]).name == "Norwegian"


@given(
    st.text(max_size=20) | st.from_regex(r"[A-Za-z]{2,3}([-_ ](Latn|Deva|ID|[a-z]{2,4}))?", fullmatch=True)
)
def test_a_code_resolves_to_its_language(text):
    try:
        language = resolve_language(text)
    except InputError:
        return
    assert resolve_language(language.code) == language
    assert not set(language.code) & set("/\\. ")
