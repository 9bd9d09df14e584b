import json
from typing import Any

import click

_folder = click.option(
    "--folder", metavar="DIR", default="review", show_default=True, help="Where the projects are kept."
)
_runs = click.option(
    "--run", "runs", metavar="RUN", multiple=True, help="A run whose winner can translate; can be repeated."
)


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@_folder
@click.option("--host", metavar="H", default="127.0.0.1", show_default=True, help="0.0.0.0 lets phones in.")
@click.option("--port", metavar="N", default=8765, show_default=True, help="0 takes any free one.")
@click.option("--url", metavar="URL", help="The address in the links, behind a proxy or a tunnel.")
@_runs
@click.pass_context
def review(context: click.Context, **options: Any) -> None:
    """Start the web app in which speakers curate, rate and translate.

    It prints the organiser's link, where everything else is done. The commands below are for scripts.
    """
    if context.invoked_subcommand is None:
        from lrmt.review.server import serve_review

        serve_review(**options, on_ready=click.echo)
    else:  # an option counts on either side of the command's name
        given = {name: value for name, value in options.items() if value}
        context.default_map = {context.invoked_subcommand: given}


@review.command()
@click.argument("name")
@click.argument("corpus")
@click.option("--kind", type=click.Choice(["curation", "rating", "circle", "lexicon"]), required=True)
@click.option("--source", metavar="L", required=True, help="Language of the sentences.")
@click.option("--target", metavar="L", required=True, help="Language of the translations.")
@click.option("--source-column", metavar="COLUMN", help="Only where no header names the language.")
@click.option("--candidate", "candidates", metavar="COLUMN", multiple=True, help="Machine translations.")
@click.option("--reference", metavar="COLUMN", help="Human translations. A circle leaves those rows out.")
@_runs
@click.option("--guidelines", metavar="TEXT", help="Shown to every volunteer.")
@click.option("--offensive", is_flag=True, help="Warn volunteers before they see any text.")
@click.option("--sample", type=int, help="Sentences to draw. Default: 200 for rating, else all.")
@click.option("--gold", type=int, help="References mixed into a rating. Default: 20.")
@click.option("--chunk-size", type=int, help="Sentences in a chunk. Default: 50.")
@click.option("--seed", type=int, help="Of the sample. Default: 0.")
@_folder
def create(**options: Any) -> None:
    """Make a project from a corpus."""
    from lrmt.review.projects import create_review

    click.echo(create_review(**{name: value for name, value in options.items() if value not in (None, ())}))


@review.command()
@_folder
def link(folder: str) -> None:
    """Print another link for the organiser."""
    from lrmt.review.server import organiser_link

    click.echo(organiser_link(folder))


@review.command("import")
@click.argument("name")
@click.argument("workbook")
@_folder
def import_(name: str, workbook: str, folder: str) -> None:
    """Take in a chunk's workbook."""
    from lrmt.errors import RunError
    from lrmt.review.importing import import_review_workbook

    result = import_review_workbook(folder, name, workbook)
    click.echo(result.summary())
    for reason, cells in result.problems:
        click.echo(f"{cells['source'][:60]!r}: {reason}")
    if result.problems or result.counts["conflict"]:
        raise RunError("some rows were not saved; the chunk's page shows those in conflict")


@review.command()
@click.argument("name")
@click.option("--out", metavar="FILE", required=True, help="Its ending sets the format.")
@click.option("--answers", is_flag=True, help="Write every answer instead, with names.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@_folder
def export(name: str, out: str, answers: bool, overwrite: bool, folder: str) -> None:
    """Write a project's pool, corpus or lexicon."""
    from lrmt.review.export import export_review

    click.echo(export_review(folder, name, out, answers, overwrite))


@review.command()
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Each table as a list of objects.")
@_folder
def report(name: str, as_json: bool, folder: str) -> None:
    """Print a project's figures."""
    from lrmt.review.report import report_review

    tables = report_review(folder, name)
    records = {t.title: [dict(zip(t.header, row, strict=True)) for row in t.rows] for t in tables}
    click.echo(json.dumps(records, ensure_ascii=False) if as_json else "\n\n".join(map(str, tables)))
