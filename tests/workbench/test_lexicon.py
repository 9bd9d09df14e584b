import json

from lrmt.corpus.read import read_pairs
from lrmt.workbench.lexicon import analyze_lexicon


def test_overlap_polysemy_and_homonyms(cli, tmp_path):
    entries = "cemas,bot\ngentar,Bot\ncemas,bot\nadopsi,adopsi\nyakin,yaken\ngalak,bengis\nkeinginan,galak\n"
    (tmp_path / "words.csv").write_text("Indonesian,Beaye\n" + entries)
    command = ("corpus", "lexicon", tmp_path / "words.csv", "--source", "ind", "--target", "Beaye")
    report = json.loads(cli(*command, "--json").stdout)
    assert [report[key] for key in ("entries", "target_words", "identical", "similar")] == [6, 5, 1, 1]
    assert [(row["word"], row["meanings"]) for row in report["polysemous"]] == [("bot", ["cemas", "gentar"])]
    assert report["homonyms"] == [{"word": "galak", "translations": ["bengis"], "meanings": ["keinginan"]}]
    assert report["similarity"] is None
    assert "cemas, gentar" in cli(*command).stdout


def test_the_beaye_lexicon_shows_what_the_paper_found(data):
    report = analyze_lexicon(data / "bhinneka" / "lexicon.xlsx", "ind", "day", data / "bhinneka" / "day.xlsx")
    assert [row.word for row in report.polysemous[:3]] == ["bait", "bot", "jet"]
    assert (report.homonyms[0].word, report.homonyms[0].meanings) == ("abu", ["berduka"])
    assert report.similarity["monolingual"] > report.similarity["monolingual_chance"] + 0.1
    assert report.similarity["monolingual"] > report.similarity["crosslingual"]


def test_induces_a_lexicon_from_pairs(cli, data, tmp_path):
    options = ["--source", "ind", "--target", "jav", "--out", tmp_path / "induced.csv", "--json"]
    done = cli("corpus", "lexicon", "--pairs", data / "nusax" / "mt" / "train.csv", *options)
    induced = read_pairs(tmp_path / "induced.csv", "ind", "jav")
    assert json.loads(done.stdout)["entries"] == len(induced) > 500
    assert {("dan", "lan"), ("yang", "sing")} <= set(zip(induced.sources, induced.targets, strict=True))


def test_needs_a_lexicon_or_pairs(cli):
    done = cli("corpus", "lexicon", "--source", "ind", "--target", "jav")
    assert done.returncode == 2 and "--pairs and --out" in done.stderr
