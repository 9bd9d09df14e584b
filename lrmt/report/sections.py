"""A part of a report that is made of figures and tables, each also saved as a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lrmt.report.tables import Table
from lrmt.storage import Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = "figures"


@dataclass(frozen=True)
class Picture:
    file: str
    image: str

    @classmethod
    def save(cls, folder: Folder, name: str, figure: "Figure", description: str) -> "Picture":
        from lrmt.report import style  # matplotlib is slow to import

        folder.write_bytes(file := f"{FIGURES}/{name}.pdf", style.pdf_bytes(figure))
        return cls(file, style.inline_image(figure, description))


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    pictures: Sequence[Picture]
    tables: Sequence[Table]
