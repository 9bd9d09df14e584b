import base64
import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.report.curves import find_curves
from lrmt.report.figures import LENGTH, colors_of, scaling_figure
from lrmt.report.finish import finish_run
from lrmt.report.results import Results
from lrmt.report.tables import Column, Table
from lrmt.runs.records import Translation
from tests.report.runs import RunBuilder

ODD_LABEL = r"_$5 & <b>50%\x$"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    def at(budget, repeat):
        top = {"limited_by": "window", "budget": 400, "attention": "plain"}
        marked_up = {"edit": lambda rows: rows | {6: Translation("<img src=x>")}}
        return marked_up | (top if budget == 512 else {})

    builder = RunBuilder(tmp_path_factory.mktemp("sweep"))
    builder.baseline()
    builder.curve({0: 0.2, 128: 0.5, 256: 0.8, 512: 0.3}, "pairs", "first", at=at, model="../org/My Model")
    builder.curve({0: 0.2, 128: 0.5, 256: 0.7, 512: 0.3}, "pairs", "random", at=at, model="../org/My Model")
    builder.curve({0: 0.2, 128: 0.3}, ODD_LABEL, "first", model="../org/My Model")
    return builder.done(), finish_run(builder.run)


@pytest.fixture(scope="module")
def html(sweep):
    return sweep[0].folder.read_bytes("report.html").decode()


def test_the_page_has_each_part(html):
    for part in ("Scaling curves", "Output length", "Best@", "Chosen on test", "Chosen on dev", "Δ%"):
        assert part in html
    for part in ("Saturates at", "First-k against random-k", "copy the source", "Reference", "nw:2"):
        assert part in html
    assert "ran with plain attention from 400 tokens up" in html and "400‡§" in html


def test_the_page_is_self_contained_and_its_links_lead_to_files(sweep, html):
    images = re.findall(r'<img [^>]*src="([^"]*)"', html)
    assert len(images) == html.count("<img") == 3
    assert all(
        b"<svg" in base64.b64decode(image.removeprefix("data:image/svg+xml;base64,")) for image in images
    )
    assert "&lt;img src=x&gt;" in html and "<b>" not in html
    links = set(re.findall(r'href="([^"]*)"', html))
    assert {"figures/chrf-my-model.pdf", "tables/summary-chrf.csv", "tables/summary-chrf.tex"} <= links
    for link in links:
        assert f'id="{link[1:]}"' in html if link.startswith("#") else sweep[0].folder.exists(link)


def test_figures_are_pdf_without_type_3_fonts(sweep):
    pdf = sweep[0].folder.read_bytes("figures/length-my-model.pdf")
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


@pytest.mark.parametrize("measure", ["chrf++", LENGTH])
def test_a_figure_draws_the_scores(sweep, measure):
    curves = find_curves(Results(sweep[0]).scored)
    figure = scaling_figure(curves, measure, colors_of(curves), {"eng-jav": 20})
    (axes,) = figure.axes
    column = "mean_output_tokens" if measure == LENGTH else measure
    first = [
        row for row in sweep[1].scores.to_pylist() if (row["corpus"], row["order"]) == ("pairs", "first")
    ]
    means = [
        sum(row[column] for row in first if (row["budget"], row["split"]) == (budget, "test")) / 2
        for budget in (0, 128, 256, 400)
    ]
    assert list(axes.lines[0].get_ydata()) == pytest.approx(means)
    assert 2 ** axes.lines[0].get_xdata()[-1] == pytest.approx(400)
    assert len(axes.collections) == (0 if measure == LENGTH else 3)  # the bands
    legend = {text.get_text() for text in figure.legends[0].get_texts()}
    assert {"pairs", ODD_LABEL, "random-k", "window ran out", "plain attention"} <= legend


def test_the_summary_as_csv_and_latex(sweep):
    folder = sweep[0].folder
    rows = list(csv.DictReader(io.StringIO(folder.read_bytes("tables/summary-chrf.csv").decode("utf-8-sig"))))
    assert [(row["corpus"], row["best_on_test_at"]) for row in rows] == [
        *[("pairs", "256")] * 2,
        (ODD_LABEL, "128"),
    ]
    latex = folder.read_bytes("tables/summary-chrf.tex").decode()
    assert r"\_\$5 \& $<$b$>$50\%\textbackslash{}x\$ & eng$\rightarrow$jav" in latex
    assert (
        r"System & chrF++ & chrF++ & BLEU & Copies & p & p \\"
        in folder.read_bytes("tables/systems.tex").decode()
    )
    assert all(line.isascii() for line in latex.split("\n") if not line.startswith("%"))


@given(st.text(st.sampled_from("\\{}$&#^_~%=+-@\",\n\r\t a'"), max_size=12))
def test_any_label_stays_one_inert_cell(label):
    table = Table(
        "t", label, [Column.text("Label", "label"), Column.number("N", "n")], [{"label": label, "n": -1}]
    )
    _, (cell, n) = csv.reader(io.StringIO(table.csv(), newline=""))
    assert cell in (label, f"'{label}") and not cell.lstrip().startswith(tuple("=+-@")) and n == "-1"
    lines = table.latex().split("\n")
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]", "", lines[6].removesuffix(r" & $-$1.00 \\"))
    assert len(lines) == 10 and not set(bare) & set("\\{}$&#^_~%")
