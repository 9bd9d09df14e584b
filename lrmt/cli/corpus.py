import click

from lrmt.cli.workbench import COMMANDS


@click.group(commands=COMMANDS)
def corpus() -> None:
    """Convert, fetch, clean and describe corpora."""


@corpus.command()
@click.argument("corpora", nargs=-1, required=True, metavar="CORPUS...")
@click.option("--source", metavar="L", help="Language of the source side.")
@click.option("--target", metavar="L", help="Language of the target side.")
@click.option("--language", metavar="L", help="Language of monolingual text or instruction data.")
@click.option(
    "--kind",
    type=click.Choice(["parallel", "monolingual", "instruction"]),
    help="Default: monolingual with --language, else parallel.",
)
@click.option("--columns", metavar="SRC,TGT", help="Only where the headers do not name the languages.")
@click.option("--out", metavar="FILE", required=True, help="Its ending sets the format; or a.ind,a.jav.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def convert(
    corpora: tuple[str, ...],
    source: str | None,
    target: str | None,
    language: str | None,
    kind: str | None,
    columns: str | None,
    out: str,
    overwrite: bool,
) -> None:
    """Write a corpus, or several joined, as csv, tsv, xlsx, jsonl, json, parquet, tmx or plain text."""
    from lrmt.corpus.convert import convert_corpus

    done = convert_corpus(
        corpora, out, source, target, language=language, kind=kind, columns=columns, overwrite=overwrite
    )
    click.echo(done)


@corpus.command()
@click.argument("name", required=False)
@click.option("--source", metavar="L", help="Language of the source side.")
@click.option("--target", metavar="L", help="Language of the target side.")
@click.option("--language", metavar="L", multiple=True, help="Any other language; can be repeated.")
def fetch(name: str | None, source: str | None, target: str | None, language: tuple[str, ...]) -> None:
    """Download a named set into the cache and show its licence, or list the sets."""
    from lrmt.corpus.catalog import describe_sets, fetch_corpus

    languages = [given for given in (source, target, *language) if given]
    click.echo(fetch_corpus(name, languages) if name else describe_sets())
