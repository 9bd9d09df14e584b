import json

import pytest

from lrmt.workbench.statistics import corpus_statistics

# Table 2 of Lopo and Tanone (2024): words a sentence, and vocabulary.
PAPER = {
    "abs": (4.339, 1773),
    "mkn": (4.501, 1841),
    "aoz": (4.714, 2159),
    "day": (4.357, 2613),
    "mak": (3.093, 2095),
}


@pytest.mark.parametrize("language", PAPER)
def test_bhinneka_is_within_two_percent_of_the_paper(data, language):
    (row,) = corpus_statistics(data / "bhinneka" / f"{language}.xlsx", [language]).languages
    assert (row.words_per_sentence, row.vocabulary) == pytest.approx(PAPER[language], rel=0.02)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "<b>.csv").write_text(
        "id,ind,tam\n1,Aku makan.,நான் தமிழ் பேசுகிறேன்.\n2,aku aku minum minum teh kopi,நான்\n", encoding="utf-8"
    )
    return tmp_path / "<b>.csv"


def test_figures_worked_by_hand(cli, table):
    result = json.loads(cli("corpus", "stats", table, "--json").stdout)
    indonesian, tamil = result["languages"]
    assert [indonesian[key] for key in ("language", "sentences", "words", "vocabulary")] == ["ind", 2, 8, 5]
    grades = [0.39 * 2 + 11.8 * 4 / 2 - 15.59, 0.39 * 6 + 11.8 * 11 / 6 - 15.59]
    assert indonesian["flesch_kincaid_mean"] == pytest.approx(sum(grades) / 2)
    assert indonesian["entropy"] == pytest.approx(2.15564, abs=1e-5)
    assert [tamil[key] for key in ("words_per_sentence", "entropy", "flesch_kincaid_mean")] == [2, 1.5, None]
    assert result["entropy_differences"][0] == pytest.approx([0, 0.65564], abs=1e-5)


def test_the_page_escapes_names_and_is_not_overwritten(cli, table, tmp_path):
    page = tmp_path / "pages" / "stats.html"
    assert "Tamil (<b>.csv)" in cli("corpus", "stats", table, table, "--html", page).stdout
    html = page.read_text(encoding="utf-8")
    assert "Tamil (&lt;b&gt;.csv)" in html and "<b>" not in html and "data:image/svg+xml" in html
    assert cli("corpus", "stats", table, "--html", page).returncode == 2


def test_text_with_no_language_and_no_words(tmp_path):
    (tmp_path / "notes.txt").write_text("...\n")
    (row,) = corpus_statistics(tmp_path / "notes.txt").languages
    assert (row.label, row.sentences, row.words, row.entropy, row.flesch_kincaid_median) == (
        "notes.txt",
        1,
        0,
        0,
        None,
    )


def test_pairs_whose_header_names_one_language(cli, tmp_path):
    (tmp_path / "pairs.csv").write_text(
        "ind_text,tgt_text\nSaya pergi.,Aku lunga saiki.\nTanpa terjemahan.,\n"
    )
    done = cli("corpus", "stats", tmp_path / "pairs.csv", "--source", "ind", "--target", "jav", "--json")
    assert [(row["language"], row["words"]) for row in json.loads(done.stdout)["languages"]] == [
        ("ind", 2),
        ("jav", 3),
    ]
    assert "1 row left out" in done.stderr
