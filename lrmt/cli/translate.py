import sys
from itertools import islice

import click

from lrmt.errors import RunError

BATCH_LINES = 2048


@click.command()
@click.argument("run")
@click.argument("file", required=False)
@click.option("--source", metavar="L", required=True, help="Language to translate from.")
@click.option("--target", metavar="L", required=True, help="Language to translate into.")
def translate(run: str, file: str | None, source: str, target: str) -> None:
    """Translate FILE or standard input with a run's winner, one line out for each line in."""
    from lrmt.corpus.read import iter_lines
    from lrmt.translators.winner import load_translator

    translator = load_translator(run)
    translator.spec(source, target)  # a wrong direction is an error before any input is awaited
    is_piped = file in (None, "-")
    lines = iter_lines(sys.stdin.buffer if is_piped else file)  # type: ignore[arg-type]
    size = 1 if is_piped and sys.stdin.isatty() else BATCH_LINES
    number = failures = 0
    while batch := list(islice(lines, size)):
        for translation in translator.translate(batch, source, target):
            number += 1
            click.echo(translation.hypothesis.replace("\n", " ").encode())
            failures += translation.error is not None
            if translation.error or translation.finish_reason == "length":
                click.echo(
                    f"line {number}: {translation.error or 'cut at the limit of output tokens'}", err=True
                )
    if failures:
        raise RunError(f"{failures:,} of {number:,} lines failed and were left empty")
