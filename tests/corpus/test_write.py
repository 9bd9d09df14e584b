import csv
import json
import subprocess
import sys
import tempfile

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.corpus.read import read_pairs, read_texts, stream
from lrmt.corpus.write import write_corpus
from lrmt.errors import InputError

TABLES = ["csv", "tsv", "txt", "xlsx", "jsonl", "json", "parquet", "tmx", "csv.gz", "jsonl.xz", "tsv.bz2"]
AWKWARD = ["nan", "NA", "null", "007", "=1+1", "'=1+1", "- Halo", "@SUM(A1)", '"Ya"', '"a', "a,b;c", "a\tb"]
AWKWARD += ["a\nb", "a\u2028b", "a\rb", "<r>a&b</r>", "_x000D_", "1e5", "TRUE", "நான்"]
LANGUAGES = ["ind", "jav"]


def table(sources, targets=None, **more):
    return pa.table({"source": sources, "target": targets or sources[::-1], **more})


@pytest.mark.parametrize("suffix", TABLES)
def test_cells_come_back_unchanged(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    assert write_corpus(path, table(AWKWARD, row=range(len(AWKWARD))), LANGUAGES) == len(AWKWARD)
    pairs = read_pairs(path, *LANGUAGES)
    assert (pairs.sources, pairs.targets) == (AWKWARD, AWKWARD[::-1])
    assert read_pairs(path, "jav", "ind") == pairs.reversed()


@pytest.mark.parametrize("suffix", [suffix for suffix in TABLES if suffix != "txt"])
def test_monolingual_cells_come_back_unchanged(tmp_path, suffix):
    write_corpus(tmp_path / f"a.{suffix}", pa.table({"text": AWKWARD}), "jav")
    assert read_texts(tmp_path / f"a.{suffix}", "jav").texts == AWKWARD


TEXTS = st.text("ab,;|\t\n\"' =-(1é<&\u2028", min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5), st.sampled_from(["csv", "tsv", "tmx", "jsonl"])
)
def test_any_pairs_come_back(rows, suffix):
    sources, targets = map(list, zip(*rows, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(f"{folder}/a.{suffix}", table(sources, targets), ["en", "jv"])
        pairs = read_pairs(f"{folder}/a.{suffix}", "en", "jv")
    assert (pairs.sources, pairs.targets) == (sources, targets)


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    rows = table(["=1+1", "+1+1", "@SUM(A1)", "-cmd|x", "- Halo", "@budi halo"])
    write_corpus(tmp_path / "a.xlsx", rows)
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    write_corpus(tmp_path / "a.csv", rows)
    written = [row["source"] for row in csv.DictReader((tmp_path / "a.csv").read_text().split("\n"))]
    assert written == ["'=1+1", "'+1+1", "'@SUM(A1)", "'-cmd|x", "- Halo", "@budi halo"]


def test_two_files_stay_aligned_and_follow_their_names(tmp_path):
    write_corpus(f"{tmp_path}/a.jav,{tmp_path}/a.ind", table(["a\r\nb", "007"], ["c", "nan"]), LANGUAGES)
    assert (tmp_path / "a.ind").read_bytes() == b"a b\n007\n"
    assert (tmp_path / "a.jav").read_bytes() == b"c\nnan\n"


def test_other_columns_go_along(tmp_path):
    rows = table(["a"], reason=["short"], provenance=[{"model": "m"}])
    for suffix in ("jsonl", "csv", "tmx"):
        write_corpus(f"file://{tmp_path}/new/a.{suffix}", rows, LANGUAGES)
        assert "short" in (text := (tmp_path / f"new/a.{suffix}").read_text()) and "model" in text


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.ind,{}/a.jav"])
def test_a_failure_leaves_what_was_there(tmp_path, name):
    def batches():
        yield table(["new"])
        raise InputError("broken")

    destination = f"{tmp_path}/{name.format(tmp_path)}"
    write_corpus(destination, table(["old"]), LANGUAGES)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="exists"):
        write_corpus(destination, table(["new"]), LANGUAGES)
    with pytest.raises(InputError, match="broken"):
        write_corpus(destination, batches(), LANGUAGES, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.xlsx", "a" * 40_000, "32,767"), ("a.docx", "a", "end the name in")],
    ids=range(2),
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        write_corpus(tmp_path / name, table([text]))
    assert not list(tmp_path.iterdir())


def test_convert(cli, tmp_path):
    (tmp_path / "a.csv").write_text("Jawa;id\nSugeng enjing;Selamat pagi\n;Halo\n")
    words = [
        "corpus",
        "convert",
        tmp_path / "a.csv",
        "--source",
        "id",
        "--target",
        "jv",
        "--out",
        tmp_path / "a.jsonl",
    ]
    assert cli(*words).stdout == f"1 row written to {tmp_path}/a.jsonl; 1 row left out (1 with no target)\n"
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {
        "source": "Selamat pagi",
        "target": "Sugeng enjing",
        "source_lang": "ind",
        "target_lang": "jav",
    }
    again = cli(*words)
    assert (again.returncode, again.stderr.count("\n")) == (2, 1)
    assert cli(*words, "--overwrite").returncode == 0


def test_convert_joins_corpora_by_their_own_headers_and_spares_a_workbook(cli, tmp_path):
    book, more = tmp_path / "a.xlsx", tmp_path / "b.csv"
    write_corpus(book, table(["satu", "tiga"], ["siji", ""]), LANGUAGES)
    more.write_text("Jawa,Indonesia\nloro,dua\n")
    before, options = book.read_bytes(), ["--source", "id", "--target", "jv", "--overwrite", "--out"]
    assert cli("corpus", "convert", book, more, *options, tmp_path / "all.xlsx").returncode == 0
    pairs = read_pairs(tmp_path / "all.xlsx", *LANGUAGES)
    assert (pairs.sources, pairs.targets) == (["satu", "dua"], ["siji", "loro"])
    for words in (["convert", more, book], ["filter", f"{book}#sheet=Sheet1"], ["sample", book]):
        assert "would lose its other columns" in cli("corpus", *words, *options, book).stderr
    assert book.read_bytes() == before


def test_convert_text_and_instructions(cli, tmp_path):
    cli("corpus", "convert", "sample:dev", "--language", "jv", "--out", tmp_path / "a.txt")
    assert read_texts(tmp_path / "a.txt").texts == read_pairs("sample:dev", "en", "jv").targets
    cli("corpus", "convert", "sample:instructions", "--kind", "instruction", "--out", tmp_path / "a.xlsx")
    [written], [packaged] = (
        stream(name, "instruction", "jv") for name in (tmp_path / "a.xlsx", "sample:instructions")
    )
    assert written == packaged


def test_convert_loads_neither_ray_nor_torch(tmp_path):
    words = ["corpus", "convert", "sample", "--source", "en", "--target", "jv", "--out", tmp_path / "a.csv"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lrmt", *words], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.split("\n")}
    assert done.returncode == 0 and "pyarrow" in loaded and not loaded & {"ray", "torch", "requests"}
