"""The look of lrmt's figures, and their way into a page or a PDF file.

with figure_style():
    figure = Figure(figsize=(PAGE_WIDTH, 2.5))
    figure.subplots().plot(...)
    html = inline_image(figure, "What it shows")
"""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

PAGE_WIDTH = 7.0  # inches: the two columns of a paper
# Okabe and Ito's colours, which colour-blind readers can tell apart, without the yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
SCREEN_PIXELS_AN_INCH = 165

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titlesize": 7.5,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "font.size": 7.5,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.minor.width": 0.4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "lrmt",
    "text.parse_math": False,  # a user's label may hold dollar signs
}


@contextmanager
def figure_style() -> Iterator[None]:
    """Build and render figures inside this; the user's own matplotlib settings do not reach them."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def inline_image(figure: Figure, alt: str = "") -> Markup:
    """An `<img>` that holds the figure as SVG."""
    data = base64.b64encode(_render(figure, "svg", {"Date": None})).decode()
    width = round(figure.get_figwidth() * SCREEN_PIXELS_AN_INCH)
    return Markup('<img alt="{}" width="{}" src="data:image/svg+xml;base64,{}">').format(alt, width, data)


def pdf_bytes(figure: Figure) -> bytes:
    return _render(figure, "pdf", {"CreationDate": None})


def _render(figure: Figure, form: str, metadata: dict[str, Any]) -> bytes:
    sink = io.BytesIO()
    with figure_style():
        figure.savefig(sink, format=form, metadata=metadata)
    return sink.getvalue()
