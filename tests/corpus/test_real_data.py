"""Each real corpus reads as it is, and gives what a plain reading of its format gives."""

import csv

import openpyxl
import pytest

from lrmt.corpus.read import corpus_languages, read_pairs, read_texts


def records(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return [row[name].strip().replace("\r\n", "\n") for row in rows]


def test_flores_and_seed(data):
    for path in [*data.glob("flores200/*/*"), *data.glob("nllb-seed/*")]:
        pairs = read_pairs(f"{path},{path.with_stem('eng_Latn')}", "eng", path.stem)
        assert len(pairs) == {".dev": 997, ".devtest": 1012, "": 6193}[path.suffix]
        assert pairs.targets == [line.strip() for line in path.read_bytes().decode().split("\n")[:-1]]


def test_nusatranslation(data):
    for path in data.glob("nusatranslation/*.csv"):
        pairs, rows = read_pairs(path, path.name.split("-")[2], "ind"), records(path)
        assert (pairs.sources, pairs.targets) == (column(rows, "tgt_text"), column(rows, "ind_text"))


def test_nusaparagraph(data):
    for path in data.glob("nusaparagraph/*.csv"):
        assert read_texts(path, path.name.split("-")[2]).texts == column(records(path), "text")


def test_nusax(data):
    for path in data.glob("nusax/*/*.csv"):
        rows, languages = records(path), corpus_languages(path)
        assert all(language.is_listed for language in languages)
        for name, language in zip(list(rows[0])[2:], languages[1:], strict=True):
            pairs = read_pairs(path, "id", language.code)
            assert (pairs.sources, pairs.targets) == (column(rows, "indonesian"), column(rows, name))


@pytest.mark.parametrize("name", ["abs", "aoz", "day", "mak", "mkn", "english", "lexicon", "parallel"])
def test_bhinneka(data, name):
    path = data / "bhinneka" / f"{name}.xlsx"
    header, *rows = openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets[0].values
    first = int(header[0] == "Id")
    for index in range(first + 1, len(header)):
        cells = [[str(row[i] or "").strip() if i < len(row) else "" for i in (first, index)] for row in rows]
        if header[index]:
            pairs = read_pairs(path, header[first], header[index])
            assert list(map(list, zip(pairs.sources, pairs.targets, strict=True))) == list(filter(all, cells))
    if name == "aoz":
        assert read_pairs(path, "Indonesian", "Uab Meto").left_out == {"with no target": 1066}
