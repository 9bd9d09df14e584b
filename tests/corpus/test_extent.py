import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

from lrmt.corpus import extent
from lrmt.corpus.read import read_pairs
from lrmt.errors import InputError

SAVED_BY_LIBREOFFICE = Path(__file__).with_name("workbooks")


@pytest.fixture
def book(tmp_path):
    def write(*strays, text="x"):
        """A sheet with one pair, and a sheet for each stray cell."""
        workbook = openpyxl.Workbook()
        workbook.active.title = "pairs"
        for row in (["ind", "jav"], ["satu", "siji"]):
            workbook.active.append(row)
        for number, cell in enumerate(strays):
            sheet = workbook.create_sheet(f"notes & {number}")
            sheet.append(["a", "b", "c"])
            sheet[cell].value, sheet[cell].number_format = text, "@"
        workbook.save(tmp_path / "a.xlsx")
        return str(tmp_path / "a.xlsx")

    return write


@pytest.mark.parametrize("block", [extent.BLOCK_BYTES, 64])
@pytest.mark.parametrize("cell", ["XFD5000", "A1048576", "XFD1048576"])
def test_a_far_cell_is_named_unless_its_sheet_is_not_read(book, monkeypatch, cell, block):
    monkeypatch.setattr(extent, "BLOCK_BYTES", block)
    with pytest.raises(InputError, match=rf"sheet 'notes & 0' reaches to {cell}\b"):
        read_pairs(book(cell), "ind", "jav")
    assert read_pairs(book(cell) + "#sheet=pairs", "ind", "jav").targets == ["siji"]


def test_the_limit_is_for_all_sheets_together(book):
    with pytest.raises(InputError, match="spans 3,276,804 cells"):
        read_pairs(book("XFD100", "XFD100"), "ind", "jav")


def test_a_far_style_or_a_filled_table_is_read(book, monkeypatch):
    monkeypatch.setattr(extent, "FREE_CELLS", 1)
    assert read_pairs(book("XFD1048576", text=None), "ind", "jav").targets == ["siji"]


@pytest.mark.parametrize("ending", ["ods", "xls"])
def test_the_other_workbooks_are_read_and_checked_alike(ending):
    """Each starts at B2 with a merged title, and a cell has a comment."""
    pairs = read_pairs(SAVED_BY_LIBREOFFICE / f"pairs.{ending}", "ind", "jav")
    assert pairs.sources == ["satu", "satu", "007", "dua  kata\ndua baris", "12"]
    assert pairs.targets == ["siji", "siji", "nan", '"Ya" & <b> é', "12"]
    with pytest.raises(
        InputError, match="sheet 'pairs' reaches to IV65536, so the workbook spans 16,711,425"
    ):
        read_pairs(SAVED_BY_LIBREOFFICE / f"stray.{ending}", "ind", "jav")


def test_a_damaged_sheet_is_one_line(book, tmp_path):
    content = bytearray((file := tmp_path / book()).read_bytes())
    part = zipfile.ZipFile(io.BytesIO(content)).getinfo("xl/worksheets/sheet1.xml")
    content[part.header_offset + 30 + len(part.filename)] = 0xFF
    file.write_bytes(content)
    with pytest.raises(InputError, match="not a workbook that can be opened"):
        read_pairs(file, "ind", "jav")
