"""Corpus statistics as one self-contained page."""

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from lrmt.corpus.files import Location
from lrmt.corpus.write import check_destination
from lrmt.errors import InputError
from lrmt.report.page import render_page, render_table
from lrmt.report.style import figure_style, inline_image
from lrmt.storage import Folder, locate
from lrmt.workbench.statistics import CorpusStatistics
from lrmt.workbench.tables import statistics_table

_MAX_LABELLED_LANGUAGES = 30
_CAPTION = (
    "The absolute difference in word entropy, in bits. Entropy grows with the amount of text, so a "
    "difference says most where both languages translate the same sentences."
)


def write_statistics_page(statistics: CorpusStatistics, out: Location, overwrite: bool = False) -> None:
    check_destination(out, overwrite)
    body = render_table(statistics_table(statistics))
    if len(statistics.languages) > 1:
        with figure_style():
            image = inline_image(heat_map(statistics), "Heat map of the differences in entropy")
        section = Markup("<h2>Differences in entropy</h2><figure>{}<figcaption>{}</figcaption></figure>")
        body += section.format(image, _CAPTION)
    filesystem, path = locate(out)
    parent, _, name = path.rpartition("/")
    try:
        Folder(filesystem, parent or "/").write_bytes(name, render_page("Corpus statistics", body).encode())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error


def heat_map(statistics: CorpusStatistics) -> Figure:
    differences = np.array(statistics.entropy_differences)
    labels = [row.label for row in statistics.languages]
    side = 1.6 + 0.3 * min(len(labels), _MAX_LABELLED_LANGUAGES)
    figure = Figure(figsize=(side + 0.9, side))
    axes = figure.subplots()
    largest = differences.max() or 1
    mesh = axes.pcolormesh(differences, cmap="Blues", vmin=0, vmax=largest, edgecolors="white", linewidth=0.5)
    middles = [place + 0.5 for place in range(len(labels))]
    axes.set_xticks(middles, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, labels)
    axes.invert_yaxis()
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(labels) <= _MAX_LABELLED_LANGUAGES:
        for (row, column), value in np.ndenumerate(differences):
            color = "white" if value > 0.6 * largest else "black"
            if row != column:
                axes.text(
                    middles[column], middles[row], f"{value:.2f}", ha="center", va="center", size=6, c=color
                )
    figure.colorbar(mesh, label="bits", shrink=0.7).outline.set_visible(False)
    return figure
