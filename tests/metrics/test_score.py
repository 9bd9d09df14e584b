import json

import pytest

import lrmt
from lrmt.errors import InputError
from lrmt.languages import resolve_language
from lrmt.metrics.comet_languages import ENCODER_LANGUAGES, outside_encoder

HYPOTHESES = ["the cat sat on the mat", "dogs bark loudly at night"]
REFERENCES = ["the cat sat on the mat", "it was a sunny day today"]


@pytest.fixture
def score(cli, tmp_path):
    def write(name, content):
        text = content if isinstance(content, bytes) else "".join(f"{line}\n" for line in content).encode()
        (tmp_path / name).write_bytes(text)
        return tmp_path / name

    def run(hypotheses, references, *options, target="en", sources=None):
        given = ["--src", write("src", sources)] if sources else []
        files = write("hyp", hypotheses), write("ref", references)
        return cli("score", *files, "--target", target, *given, *options)

    return run


def test_bleu_with_its_signature(score):
    scores = json.loads(score(HYPOTHESES, REFERENCES, "--json").stdout)
    assert round(scores["bleu"], 2) == 51.84
    assert scores["bleu_signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:")
    assert "|nc:6|nw:2|" in scores["chrf++_signature"]
    assert "BLEU    51.84" in score(HYPOTHESES, REFERENCES).stdout


def test_a_missing_reference_is_an_error(score):
    result = score(HYPOTHESES, REFERENCES[:1])
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "2 in " in result.stderr and "1 in " in result.stderr
    with pytest.raises(InputError, match="2 in the hypotheses, 1 in the references"):
        lrmt.score_translations(HYPOTHESES, REFERENCES[:1], "en")


def test_an_empty_output_is_scored_and_counted(score):
    scores = json.loads(score([HYPOTHESES[0], ""], REFERENCES, "--json").stdout)
    assert (round(scores["bleu"], 2), scores["empty"], scores["sentences"]) == (36.79, 1, 2)


@pytest.mark.parametrize(
    ("target", "text", "tokenizer"),
    [
        *(
            (name, "我们明天去学校上课", "zh")
            for name in ("zho_Hans", "cmn_Hans", "zh", "Chinese", "zho_Hant", "yue")
        ),
        ("ja", "明日は学校に行きます", "char"),
        ("tha_Thai", "พรุ่งนี้เราไปโรงเรียน", "char"),
        ("Beaye", "aku mau pergi ke pasar", "13a"),
    ],
)
def test_a_text_against_itself_scores_100(score, target, text, tokenizer):
    scores = json.loads(score([text], [text], "--json", target=target).stdout)
    assert (scores["bleu"], scores["chrf++"]) == (100, 100)
    assert f"tok:{tokenizer}|" in scores["bleu_signature"]


def test_copying_shows_beside_the_scores(score):
    sources = ["The cat  sat on the mat ", HYPOTHESES[1]]
    assert json.loads(score(HYPOTHESES, REFERENCES, "--json", sources=sources).stdout)["copy_rate"] == 100
    assert "copies of the source: 1 (50%)" in score(HYPOTHESES, REFERENCES, sources=REFERENCES).stdout


def test_files_as_windows_saves_them(score):
    saved = "\r\n".join(HYPOTHESES).encode("utf-8-sig")
    assert score(saved, REFERENCES).stdout == score(HYPOTHESES, REFERENCES).stdout


def test_a_blank_last_line_is_not_dropped_but_named(score):
    result = score([HYPOTHESES[0], ""], REFERENCES[:1])
    assert result.returncode == 2 and "ends in a blank line" in result.stderr


def test_accents_stored_in_two_ways_are_pointed_out(score):
    assert "hypotheses are not in Unicode NFC" in score(["cafe\u0301"], ["caf\xe9"]).stderr
    assert score(["cafe\u0301"], ["cafe\u0301"]).stderr == ""


def test_only_a_line_feed_ends_a_line(score):
    assert json.loads(score(["a\u2028b\x0cc\rd"], ["a b c d"], "--json").stdout)["bleu"] == 100


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], []), {}, "nothing to score"),
        ((HYPOTHESES, REFERENCES), {"sources": ["one"]}, "do not match"),
        ((HYPOTHESES, REFERENCES, "--comet"), {}, "needs the source"),
        (
            (HYPOTHESES, REFERENCES, "--comet-model", "no/such.ckpt"),
            {"sources": REFERENCES},
            "no COMET checkpoint",
        ),
    ],
)
def test_bad_input_gives_one_line(score, arguments, options, message):
    result = score(*arguments, **options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_a_missing_file_is_named(cli, tmp_path):
    result = cli("score", tmp_path / "absent.txt", __file__, "--target", "en")
    assert result.returncode == 2 and "absent.txt" in result.stderr


def test_one_string_is_not_taken_for_its_characters():
    with pytest.raises(InputError, match="list of sentences"):
        lrmt.score_translations("abc", "abd", "en")


@pytest.mark.parametrize("name", ["Batak", "btk", "bbc_Latn", "Balinese", "Minangkabau", "Beaye", "jav_Java"])
def test_languages_outside_comets_encoder(name):
    code = resolve_language(name).code
    assert outside_encoder("ind", code) == [code]


def test_every_spelling_of_an_encoder_language_is_inside():
    names = [*ENCODER_LANGUAGES, "jv", "Sundanese", "cmn_Hans", "zh-TW", "Malay", "Filipino", "Persian"]
    assert outside_encoder(*(resolve_language(name).code for name in names)) == []
