"""The HTML shell of every page that lrmt writes: one file, which loads nothing and runs no script."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from lrmt.report.tables import Table

MAX_SHOWN_ROWS = 500


def render_page(title: str, body_html: str) -> str:
    """`title` is text, and heads the page. `body_html` is trusted: escape users' text before it goes in."""
    return render("page.html", title=title, body=Markup(body_html))


def render_table(table: Table) -> Markup:
    """A table in the page's style, with its text escaped."""
    parts = filter(None, [table, table.annex])
    return Markup("".join(render("table.html", table=part, limit=MAX_SHOWN_ROWS) for part in parts))


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("lrmt.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["table"] = render_table
    return templates
