import csv
import json
import random

import pytest

from lrmt.corpus.read import read_pairs, read_texts
from lrmt.workbench import spool
from lrmt.workbench.filtering import filter_corpus

LONG = (
    "Saben esuk ibu lunga menyang pasar gedhe ing pinggir kutha kanggo tuku sayuran seger, iwak, "
    "bumbu pawon, beras, lenga, gula lan jajanan kanggo bocah cilik sing lagi dolanan ana omah {}."
)
LINES = [
    "Aku lunga menyang pasar saben esuk. Adhiku sinau ing omah saben sore.",
    "Aku lunga menyang pasar saben esuk.",
    "Aku Lunga, menyang  pasar saben esuk!",
    LONG.format("simbah"),
    LONG.format("tangga"),
    "Cendhak banget.",
    "Aku lunga menyang sawah saben esuk.",
]


def rejected(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "in.txt").write_text("\n\n".join(LINES), encoding="utf-8")
    return tmp_path / "in.txt"


def test_each_sentence_is_kept_or_rejected_with_its_reason(cli, corpus, tmp_path):
    done = cli("corpus", "filter", corpus, "--language", "Javanese", "--out", tmp_path / "out.txt", "--json")
    assert read_texts(tmp_path / "out.txt").texts == [
        "Aku lunga menyang pasar saben esuk.",
        "Adhiku sinau ing omah saben sore.",
        LINES[3],
        LINES[6],
    ]
    assert [tuple(row.values()) for row in rejected(tmp_path / "out.rejected.tsv")] == [
        (LINES[1], "duplicate", "2", "1"),
        (LINES[2], "near-duplicate", "3", "1"),
        (LINES[4], "near-duplicate", "5", "4"),
        (LINES[5], "too-short", "6", ""),
    ]
    result = json.loads(done.stdout)
    assert (result["rows"], result["kept"], result["left_out"], result["used_ray"]) == (
        7,
        4,
        {"empty": 6},
        False,
    )


def test_rules_can_be_changed_and_skipped(cli, corpus, tmp_path):
    rules = ["split=false", "min_words=2", "skip=[near-duplicate]"]
    done = cli("corpus", "filter", corpus, *rules, "--out", tmp_path / "out.csv")
    assert done.stdout.split()[3:] == ["kept", "7", "100.0%"]
    assert rejected(tmp_path / "out.rejected.tsv") == []


def test_a_rejected_row_does_not_displace_its_clean_twin(tmp_path):
    (tmp_path / "in.txt").write_text(f"{LINES[1].lower()}\n{LINES[1]}\n")
    result = filter_corpus(tmp_path / "in.txt", tmp_path / "out.txt", "jav")
    assert (result.kept, result.rejected) == (1, {"sentence-start": 1})


def test_when_nothing_passes_all_is_in_the_rejected_file(corpus, tmp_path):
    result = filter_corpus(corpus, tmp_path / "out.txt", "jav", {"min_words": 50})
    assert (result.kept, len(rejected(tmp_path / "out.rejected.tsv"))) == (0, 8)


def test_sentences_of_a_test_set_are_found_inside_paragraphs(corpus, tmp_path):
    (tmp_path / "test.txt").write_text("Iki liyane. ADHIKU sinau ing omah, saben sore\n")
    filter_corpus(corpus, tmp_path / "out.txt", "jav", tests=[tmp_path / "test.txt"])
    first = rejected(tmp_path / "out.rejected.tsv")[0]
    assert (first["text"], first["reason"]) == ("Adhiku sinau ing omah saben sore.", "test-overlap")


def test_pairs_stay_aligned_and_lose_their_test_sentences(data, tmp_path):
    train, test = (data / "nusatranslation" / f"nusa_kalimat-mt-btk-{name}.csv" for name in ("train", "test"))
    result = filter_corpus(train, tmp_path / "out.parquet", ("ind", "btk"), tests=[test])
    kept, before, held = (read_pairs(path, "ind", "btk") for path in (tmp_path / "out.parquet", train, test))
    assert set(zip(kept.sources, kept.targets, strict=True)) < set(
        zip(before.sources, before.targets, strict=True)
    )
    assert result.rejected["test-overlap"] >= 33
    assert not set(kept.sources) & set(held.sources)
    assert len(kept) + len(rejected(tmp_path / "out.rejected.tsv")) == len(before)


def test_another_language_is_rejected_given_only_a_sample_of_it(cli, data, tmp_path):
    own, other = (
        read_texts(data / "flores200" / "devtest" / f"{code}_Latn.devtest").texts for code in ("jav", "ind")
    )
    (tmp_path / "in.txt").write_text("\n".join(own[:900] + other[900:1000]), encoding="utf-8")
    sample = f"ind={data / 'flores200' / 'dev' / 'ind_Latn.dev'}"
    options = ["--language", "jav", "--langid", sample, "--out", tmp_path / "out.txt"]
    cli("corpus", "filter", tmp_path / "in.txt", "split=false", *options)
    rows = [int(row["row"]) for row in rejected(tmp_path / "out.rejected.tsv") if row["reason"] == "language"]
    assert sum(row > 900 for row in rows) >= 90
    assert sum(row <= 900 for row in rows) <= 9


def test_ray_gives_the_same_files(embedded_ray, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 20_000)
    draw, vocabulary = random.Random(0), LONG.split()[:-1]
    lines = [f"Aku {' '.join(draw.choices(vocabulary, k=draw.randint(1, 9)))}." for _ in range(2000)]
    (tmp_path / "in.txt").write_text("\n".join(lines + lines[:50]))
    here = filter_corpus(tmp_path / "in.txt", tmp_path / "here.txt", "jav")
    there = filter_corpus(tmp_path / "in.txt", tmp_path / "ray.txt", "jav", use_ray=True)
    assert there.used_ray and there.rejected == here.rejected and here.rejected["duplicate"] > 20
    for ending in (".txt", ".rejected.tsv"):
        assert (tmp_path / f"ray{ending}").read_bytes() == (tmp_path / f"here{ending}").read_bytes()


def test_a_small_job_does_not_import_ray(lrmt_process, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = lrmt_process("corpus", "filter", corpus, "--out", tmp_path / "out.txt")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "numpy" in imported and not imported & {"ray", "torch", "matplotlib"}


def test_a_language_in_an_unusual_script_gets_a_hint(cli, tmp_path):
    (tmp_path / "in.txt").write_text("Svako jutro idem na pijacu s majkom.\n")
    done = cli("corpus", "filter", tmp_path / "in.txt", "--language", "sr", "--out", tmp_path / "a.txt")
    assert "srp_Latn" in done.stderr
    assert filter_corpus(tmp_path / "in.txt", tmp_path / "b.txt", "srp_Latn").kept == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["min_word=3"], "did you mean 'min_words'"),
        (["min_words=70"], "above max_words"),
        (["skip=[urls]"], "skip"),
        (["--source", "ind"], "both --source and --target"),
        (["--source", "ind", "--target", "jav", "split=true"], "split cannot be used on pairs"),
        (["--rejected", "bad.txt"], "will hold a table"),
        (["--rejected", "out.csv"], "the same file"),
        (["--rejected", "old.csv"], "old.csv exists"),
        (["--langid", "ind"], "L=CORPUS"),
        (["--langid", "ind=in.txt"], "give --language"),
        (["--language", "jav", "--langid", "jav=in.txt"], "another language"),
        (["--test", "absent.txt"], "no such file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, corpus, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("mine")
    done = cli("corpus", "filter", corpus, "--out", "out.csv", *words)
    assert (done.returncode, done.stderr.splitlines()[-1][:6]) == (2, "lrmt: ")
    assert message in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "old.csv"]
