import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.corpus.read import read_texts
from lrmt.corpus.sentences import split_sentences
from lrmt.workbench.judge import Judge
from lrmt.workbench.language_id import LanguageIdentifier
from lrmt.workbench.rules import PAIR_DEFAULTS, REASONS, Rules


def reasons(judge, **columns):
    rows = pa.table(columns | {"row": range(len(next(iter(columns.values()))))})
    return [[*REASONS, "kept"][index] for index in judge(rows)["reason"].to_pylist()]


@pytest.mark.parametrize(
    ("script", "text", "reason"),
    [
        ("Latn", "Aku lunga menyang pasar saben esuk.", "kept"),
        ("Latn", "“Aku lunga menyang pasar saben esuk!”", "kept"),
        ("Latn", "¿Dónde está la estación de tren?", "kept"),
        ("Latn", "Yen 3 < 5 lan 7 > 2, kabeh iku bener tenan.", "kept"),
        ("Latn", "Delengen ing https://conto.id/a kanggo katrangan.", "url"),
        ("Latn", "Delengen ing conto.com kanggo katrangan liyane.", "url"),
        ("Latn", "Kirim layang menyang ani@conto.com dina iki.", "email"),
        ("Latn", "Aku lunga <b>menyang</b> pasar saben esuk.", "html"),
        ("Latn", "Aku lunga &amp; mulih saben esuk.", "html"),
        ("Latn", "Tulisen if (x == 1) { y(); } ing kono.", "code"),
        ("Latn", "Aku Это предложение написано по-русски.", "foreign-script"),
        ("Latn", "Aku lunga menyang pasar.", "too-short"),
        ("Latn", "Aku" + " lunga" * 59 + ".", "kept"),
        ("Latn", "Aku" + " lunga" * 60 + ".", "too-long"),
        ("Latn", "Nomere 0812 3456 7890 1234 ya.", "digits"),
        ("Latn", "Aku ... lunga ... ya ... ta ...!!!", "punctuation"),
        ("Latn", "AKU LUNGA MENYANG PASAR SABEN ESUK.", "capitals"),
        ("Latn", "aku lunga menyang pasar saben esuk.", "sentence-start"),
        ("Latn", "Aku lunga menyang pasar saben esuk", "sentence-end"),
        ("Taml", "நான் தினமும் காலையில் தமிழ் பேசுகிறேன்.", "kept"),
        ("Taml", "நான் தமிழ் பேசுகிறேன்.", "too-short"),
        ("Taml", "Aku lunga menyang pasar saben esuk.", "foreign-script"),
        ("Deva", "मैं हर सुबह बाज़ार जाता हूँ।", "kept"),
        ("Hans", "我们明天去学校上课。", "kept"),
        ("Hans", "你好。", "too-short"),
        ("Jpan", "私は毎朝コーヒーを飲みます。", "kept"),
        ("Kore", "나는 매일 아침 시장에 갑니다.", "kept"),
        ("Thai", "ฉันไปตลาดทุกเช้าเพื่อซื้อผักและผลไม้", "kept"),
        ("Arab", "هل تذهب إلى السوق كل صباح؟", "kept"),
        ("Geor", "მე ყოველ დილით ბაზარში მივდივარ.", "kept"),
        ("Ethi", "እኔ፡በየቀኑ፡ጠዋት፡ወደ፡ገበያ፡እሄዳለሁ።", "kept"),
    ],
)
def test_rules_for_text(script, text, reason):
    assert reasons(Judge({"text": script}, Rules(split=False)), text=[text]) == [reason]


@pytest.mark.parametrize(
    ("source", "target", "script", "reason"),
    [
        ("Lari!", "Begaga'k!", "Latn", "kept"),
        ("Lari!", "Lari!", "Latn", "kept"),
        ("Saya pergi ke pasar.", "saya pergi ke pasar", "Latn", "untranslated"),
        ("Saya pergi ke pasar setiap pagi bersama ibu.", "Aku.", "Latn", "length-ratio"),
        ("We are all going to school for lessons tomorrow.", "我们明天去学校上课。", "Hans", "kept"),
        ("Saya pergi.", "Aku <br> lunga.", "Latn", "html"),
    ],
)
def test_rules_for_pairs(source, target, script, reason):
    judge = Judge({"source": "Latn", "target": script}, Rules(**PAIR_DEFAULTS))
    assert reasons(judge, source=[source], target=[target]) == [reason]


@settings(max_examples=20)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=6))
def test_a_verdict_does_not_depend_on_the_neighbours(texts):
    judge = Judge({"text": "Latn"}, Rules(split=False))

    def judged(some):
        return judge(pa.table({"text": some, "row": [0] * len(some)})).to_pylist()

    assert judged(texts) == [judged([text])[0] for text in texts]


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Ana came.| She left.|\n\nWhy?",
        "J. K. Rowling paid 3.5 dollars, e.g. On Monday.| “Really?” she asked.| Yes!",
        'He said "Go."| Then he left. "',
        "1. Siapke banyu.|\n2. Godhog ing Jl. Merdeka No. 5 wae.",
        "我们明天去学校。|他说：“好！”|你呢？",
        "मैं घर जाता हूँ।| वह आती है।",
        "நான் பேசுகிறேன்.| அவள் வந்தாள்.",
    ],
)
def test_sentences(marked):
    assert split_sentences(marked.replace("|", "")) == [piece.strip() for piece in marked.split("|")]


@given(st.text('Ab .?!"\n。1'))
def test_splitting_loses_only_spaces(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


@pytest.mark.parametrize("language", ["tam_Taml", "hin_Deva", "zho_Hans", "ben_Beng", "jav_Latn"])
def test_clean_text_in_any_script_survives_the_defaults(cli, data, tmp_path, language):
    corpus = data / "flores200" / "devtest" / f"{language}.devtest"
    done = cli("corpus", "filter", corpus, "--language", language, "--out", tmp_path / "out.txt", "--json")
    result = json.loads(done.stdout)
    assert result["kept"] > 0.92 * (result["kept"] + sum(result["rejected"].values()))


def test_identifies_related_languages_from_a_sample_that_mixes_them(data):
    def flores(split, language):
        return read_texts(data / "flores200" / split / f"{language}_Latn.{split}").texts

    samples = {language: flores("dev", language)[:500] for language in ("jav", "sun", "ind")}
    strays = flores("dev", "ind")[500:560]
    identifier = LanguageIdentifier.train(samples | {"jav": samples["jav"] + strays})
    assert (identifier.identify(strays) == "ind").mean() > 0.9
    for language in samples:
        assert (identifier.identify(flores("devtest", language)) == language).mean() > 0.97
