import gzip
import io
import json
import lzma
import os
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lrmt.corpus import lines
from lrmt.corpus.read import (
    anchor,
    corpus_languages,
    is_available,
    iter_lines,
    read_lines,
    read_pairs,
    read_texts,
    stream,
)
from lrmt.errors import InputError

PAIRS = [
    ("Ya, saya tahu.", "Ya, aku ngerti."),
    ('Dia berkata "pergi".', 'Dheweke kandha "lunga".'),
    ("Kopi é", "Wédang"),
]
CSV = """ind,jav
"Ya, saya tahu.","Ya, aku ngerti."
"Dia berkata ""pergi"".","Dheweke kandha ""lunga""."
Kopi é,Wédang
"""
TSV = "ind\tjav\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS)
EXCEL_TEXT = CSV.replace('","', '"\t"').replace("ind,", "ind\t").replace("é,", "é\t").replace("\n", "\r\n")
ROWS = [{"ind": a, "jav": b} for a, b in PAIRS]
TMX = """<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx><header/><body>{}</body></tmx>"""
UNIT = """<tu><tuv xml:lang="JV"><seg>{1}</seg></tuv>
<tuv xml:lang="id-ID"><seg><ph>&lt;b></ph><hi>{0}</hi></seg></tuv></tu>"""


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def rows(corpus, source="ind", target="jav", columns=None):
    pairs = read_pairs(corpus, source, target, columns)
    return list(zip(pairs.sources, pairs.targets, strict=True))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "clean.csv": CSV,
    "windows.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons.csv": TSV.replace("\t", ";").replace('Dia berkata "pergi".', '"Dia berkata ""pergi""."'),
    "macintosh.csv": CSV.replace("\n", "\r"),
    "hinted.csv": "sep=,\n" + CSV,
    "pipes.csv": TSV.replace("\t", "|"),
    "tabs.csv": TSV,
    "titled.csv": "Javanese,\nExported,2024-01-01\n,\n" + CSV + ",\n\n",
    "joined.csv": CSV.replace("Kopi", "ind,jav\nKopi"),
    "padded.csv": CSV.replace("ind,jav", " Ind , JAV ").replace('","', '", "'),
    "headerless.csv": CSV.removeprefix("ind,jav\n"),
    "commas.txt": CSV,
    "clean.tsv": TSV.rstrip(),
    "numbered.tsv": "".join(f"{n}\t{a}\t{b}\n" for n, (a, b) in enumerate(PAIRS)),
    "turned.tsv": "Notes\tBahasa Jawa\tid-ID\n" + "".join(f"ok\t{b}\t{a}\n" for a, b in PAIRS),
    "excel.txt": EXCEL_TEXT,
    "unicode.txt": EXCEL_TEXT.encode("utf-16"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.tsv.xz": lzma.compress(TSV.encode()),
    "flat.jsonl": "\r\n\n".join(map(json.dumps, ROWS)),
    "array.jsonl": json.dumps(ROWS),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "array.json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "hub.jsonl": "\n".join(json.dumps({"id": "x", "translation": {"id": a, "jv": b}}) for a, b in PAIRS),
    "own.jsonl": "\n".join(json.dumps({"target": b, "source": a}) for a, b in PAIRS),
    "stated.jsonl": "\n".join(
        json.dumps({"src": b, "tgt": a, "src_lang": "jv", "tgt_lang": "id"}) for a, b in PAIRS
    ),
    "flat.parquet": parquet([row | {"tags": ["a"]} for row in ROWS]),
    "hub.parquet": parquet([{"id": "x", "translation": {"id": a, "jv": b}} for a, b in PAIRS]),
    "memory.tmx": TMX.format("".join(UNIT.format(*pair) for pair in PAIRS)).encode("utf-16"),
    "book.xlsx": workbook(
        about=[["Made by the class", "of 2024."]],
        data=[["Javanese"], [], [None, "No.", "Indonesia", "Jawa"], *[[None, 1, *pair] for pair in PAIRS]],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_pairs(save, name):
    assert rows(save(name, SAVED[name])) == PAIRS


def test_quotation_marks_in_tsv_are_text(save):
    expected = [('"Hello', "Halo"), ("Good", "Bagus"), ('Bye"', "Dah")]
    assert rows(save("a.tsv", '"Hello\tHalo\nGood\tBagus\nBye"\tDah\n'), "en", "id") == expected
    assert rows(save("b.tsv", 'ind\tjav\n"Ya."\t"Iya."\nA b\tC d\n')) == [('"Ya."', '"Iya."'), ("A b", "C d")]


def test_a_spreadsheet_s_quoting_is_found_however_late_it_starts(save, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    content = "ind\tjav\n" + "a b\tc d\n" * 100 + '"two\nlines"\tx\n'
    assert rows(save("a.txt", content))[-2:] == [("a b", "c d"), ("two\nlines", "x")]


@pytest.mark.parametrize("character", ["\u2028", "\x85", "\f", "\r", "\x1c"])
def test_only_lf_and_crlf_end_a_line(save, character):
    text = f"a{character}b"
    assert read_lines(save("a.txt", f"{text}\r\n\nc")) == [text, "", "c"]
    assert (
        rows(save("a.csv", f"ind,jav\n{text},c\n"))
        == rows(save("a.tsv", f"ind\tjav\n{text}\tc\n"))
        == [(text, "c")]
    )


def test_blocks_may_end_anywhere(save, monkeypatch):
    for size in range(1, 8):
        monkeypatch.setattr(lines, "BLOCK_BYTES", size)
        assert read_lines(io.BytesIO("é𐐷\r\n\r\nb\r\n".encode("utf-16"))) == ["é𐐷", "", "b"]
        assert rows(save("x", "a\nb\nc\n") + "," + save("y", "ddd\n\nf\n")) == [("a", "ddd"), ("c", "f")]


def test_a_line_from_a_pipe_does_not_wait_for_the_next():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sink:
        sink.write(b"first\n")
        assert next(iter_lines(source)) == "first"


@pytest.mark.parametrize(
    ("header", "cells", "target", "expected"),
    [
        ("Id,ind,day", "7,a,b", "day", ("a", "b")),
        ("Id,ind,day", "x,a,b", "Beaye", ("a", "b")),
        ("id,ind_text,tgt_text", "emot-1,a,b", "btk", ("a", "b")),
        ("id,jv", "a,b", "jav", ("a", "b")),
        ("jv,id", "a,b", "jav", ("b", "a")),
        (",text_id,sentence_jav_Latn", "0,a,b", "jav", ("a", "b")),
        ("Indonesian (source),Beaye translation", "a,b", "beaye", ("a", "b")),
        ("no,ind,btk", "1,a,b", "bbc", ("a", "b")),
        ("ind,zho_Hant,zho_Hans", "a,b,c", "zh", ("a", "c")),
        ("text,translation", "a,b", "jav", ("a", "b")),
    ],
)
def test_columns_are_found_by_language(save, header, cells, target, expected):
    corpus = save("a.csv", f"{header}\n{cells}\n")
    assert rows(corpus, "ind", target) == [expected]  # and the header is no pair


def test_either_direction_reads_from_one_named_column(save):
    assert rows(save("a.csv", "id,ind_text,tgt_text\n1,a,b\n"), "jav", "ind") == [("b", "a")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "ind,sun\nYa.,Muhun.\n", r"no column for Javanese \(jav\); its columns are 'ind', 'sun'"),
        ("a.csv", "eng,sun\nYes,Muhun\n", "no column for Indonesian"),
        ("a.tsv", "abu\tawu\nair\tbanyu\n", "#header=no if that row is data"),
        ("a.csv", "ind,beaye\nYa.,Au.\n", "no column for Javanese"),
        ("a.csv", "id,jv\n1,Ya.\n2,Ora.\n", "no column for Indonesian"),
        ("a.csv", "ind,jav,Javanese\na,b,c\n", "could each be Javanese; choose with --columns"),
        ("a.csv", "col_a,col_b\nSaya di sini.,Aku ing kene.\n", "whether the first row .* is a header"),
        ("a.csv", 'ind,jav\na,b\n"open,c\nd,e\n', "line 3: a quotation mark"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8 .*#encoding="),
        ("a.csv", CSV.encode("utf-16-le").replace(b"\xe9", b"e"), "NUL"),
        ("a.jsonl", "{}\r{}\r", "CR alone"),
        ("a.csv", "\n\n", "is empty"),
        ("a.csv", "ind,jav\na,\n", r"no pairs: 1 row left out \(1 with no target\)"),
        ("a.txt", "Ya, saya tahu.\nTidak, terima kasih.\n", "one column"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot read"),
        ("a.jsonl", '{"ind": "a", "jav": "b"}\n{"ind"\n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"ind": "\\ud800", "jav": "b"}', "surrogate"),
        ("a.jsonl", '{"src": "a", "tgt": "b", "src_lang": "en", "tgt_lang": "jv"}', "pairs are eng to jav"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.tmx", "<tmx>", "not valid TMX"),
        ("a.parquet", CSV, "not a Parquet file"),
        ("a.xlsx", CSV, "not a workbook"),
        ("a.xlsx", workbook(one=[["ind", "jav"], ["a", "b"]], two=[["id", "jv"], ["c", "d"]]), "#sheet=two"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_names_its_cause(save, name, content, message):
    with pytest.raises(InputError, match=message):
        rows(save(name, content))


def test_options_settle_it(save):
    assert rows(save("a.csv", CSV.encode("cp1252")) + "#encoding=windows-1252") == PAIRS
    book = save("a.xlsx", workbook(one=[["ind", "jav"], ["a", "b"]], two=[["id", "jv"], ["c", 7]]))
    assert rows(book + "#sheet=two") == [("c", "7")]
    table = save("b.csv", "col_a,col_b\nDi sini.,Ing kene.\n")
    assert rows(table, columns="COL_B,col_a") == [("Ing kene.", "Di sini.")]
    assert rows(table + "#header=yes", columns="2,1") == [("Ing kene.", "Di sini.")]
    assert rows(table + "#header=no#separator=,")[0] == ("col_a", "col_b")
    assert rows(save("c.csv", 'ind,jav\n"a,b\n') + "#quotes=no") == [('"a', "b")]
    with pytest.raises(InputError, match="did you mean 'sheet'"):
        rows(book + "#shet=two")


def test_rows_left_out_are_counted_by_reason(save):
    pairs = read_pairs(save("a.csv", "Title\nind,jav\na,b\n,\nc, \n,d\ne\nf,g,h\ni,j\nk,l\n"), "ind", "jav")
    assert pairs.sources == ["a", "i", "k"]
    assert pairs.left_out == {
        "above the header": 1,
        "empty": 1,
        "with no target": 2,
        "with no source": 1,
        "with too many cells": 1,
    }


def test_misaligned_files_fail_at_the_first_batch(save):
    corpus = save("a.ind", "a\n" * 1012) + "," + save("a.jav", "b\n" * 1011)
    with pytest.raises(InputError, match=r"1012 lines .* 1011"):
        next(stream(corpus, "parallel", ["ind", "jav"]))


def test_two_files_are_matched_by_name_or_else_by_order(save):
    ind, jav = save("x,y.id-jv.id", "a\n\n\n"), save("x,y.id-jv.jv", "b\n")
    assert rows(f"{ind},{jav}") == rows(f"{jav},{ind}") == [("a", "b")]
    assert rows(f"{save('two.txt', 'a')},{save('one.txt', 'b')}") == [("a", "b")]
    assert read_texts(f"{ind},{jav}", "jav").texts == ["b"]
    with pytest.raises(InputError, match="Javanese by its name, not Sundanese"):
        rows(f"{ind},{jav}", "ind", "sun")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", '"Ya, aku."\n\nOra, matur nuwun.\n'),
        ("a.txt", 'Javanese\r\n"""Ya, aku."""\r\n"Ora, matur nuwun."\r\n'),
        ("a.txt", 'ind\tjav\na\t"Ya, aku."\nb\tOra, matur nuwun.\n'),
        ("a.csv", 'text\n"Ya, aku." \nOra, matur nuwun.\n'),
        ("a.csv", 'id,text,label\n1,"""Ya, aku.""",x\n2,"Ora, matur nuwun.",y\n'),
        ("a.json", json.dumps(['"Ya, aku."', "Ora, matur nuwun."])),
    ],
)
def test_monolingual_text(save, name, content):
    assert read_texts(save(name, content), "jav").texts == ['"Ya, aku."', "Ora, matur nuwun."]


def test_a_column_in_another_language_is_not_taken(save):
    with pytest.raises(InputError, match="no column for Javanese"):
        read_texts(save("a.csv", "sun\nMuhun, hatur nuhun.\n"), "jav")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '[{"instruction": "a", "input": "", "output": "b"}, {"instruction": "c", "input": "d"}]'),
        ("a.jsonl", '{"instruction": "a", "input": NaN, "output": "b"}\n{"instruction": "c"}'),
        ("a.csv", "Output,Instruction\nb,a\n,c\n"),
    ],
)
def test_instruction_data(save, name, content):
    [batch] = stream(save(name, content), "instruction", "jav", left_out=(left_out := Counter()))
    assert batch.to_pylist() == [{"instruction": "a", "input": "", "output": "b"}]
    assert left_out == {"with no output": 1}


def test_a_stream_reads_no_further_than_it_is_asked(save):
    corpus = save("a.txt", b"ukara\n" * 400_000 + b"\xff")
    assert next(stream(corpus, "monolingual", "jav")).num_rows < 400_000


def test_a_line_past_the_limit_is_refused(save):
    with pytest.raises(InputError, match="more than 16,777,216 characters"):
        read_lines(save("a.gz", gzip.compress(b"a" * (18 << 20), 1)))


def test_places(save, tmp_path):
    corpus = save("a.csv", "Title\nId,ind,label,toba_batak\n1,a,x,b\n")
    assert [str(language) for language in corpus_languages(corpus)] == ["ind", "bbc"]
    assert rows(f"file://{corpus}", "ind", "bbc") == [("a", "b")]
    assert is_available(corpus) and is_available("sample:dev") and not is_available(f"{corpus},missing")
    assert anchor("a.csv#header=yes", tmp_path) == f"{corpus}#header=yes"
    assert anchor("a.ind,/b.jav", tmp_path) == f"{tmp_path}/a.ind,/b.jav"
    assert [anchor(name, tmp_path) for name in ("nusax:test", "s3://b/a.csv")] == [
        "nusax:test",
        "s3://b/a.csv",
    ]
    for wrong, message in [
        ("missing.csv", "no such file"),
        (tmp_path, "directory"),
        ("nusa:test", "'nusax'"),
    ]:
        with pytest.raises(InputError, match=message):
            rows(wrong)
