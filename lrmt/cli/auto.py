import time
from typing import Any

import click


@click.command()
@click.argument("corpus")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--source", metavar="L", help="One of the two languages; both directions are made.")
@click.option("--target", metavar="L", help="The other.")
@click.option(
    "--minutes", type=float, metavar="N", help="The most that the whole command takes. Default: 30."
)
@click.option("--dev", metavar="CORPUS", help="Pairs to choose the winner on. Default: held out.")
@click.option("--test", metavar="CORPUS", help="Pairs to report scores on. Default: held out.")
@click.option("--columns", metavar="SRC,TGT", help="Only where the headers do not name the languages.")
@click.option("--model", metavar="NAME", help="The chat model to prompt. Default: chosen for the hardware.")
@click.option("--out", metavar="DIR", help="Run folder, local or a URI. Default: runs/auto-SOURCE-TARGET.")
def auto(corpus: str, overrides: tuple[str, ...], **options: Any) -> None:
    """Try the methods that the time and the hardware allow, and keep the best translator.

    The same command again resumes, and with more minutes it adds the methods that were skipped.
    """
    began = time.monotonic()
    from lrmt.auto.run import run_auto

    click.echo(run_auto(corpus, overrides, began=began, **options).summary())
