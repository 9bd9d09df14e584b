from typing import Any

import click

from lrmt.cli.options import recipe_options


@click.command()
@recipe_options
def train(recipe: str, overrides: tuple[str, ...], **options: Any) -> None:
    """Train a translator for both directions, and score it.

    RECIPE is a packaged name (phrase, ibm1) or a YAML file. A missing --dev or --test is held out of --train.
    """
    from lrmt.training import run

    click.echo(run.train(recipe, overrides, **options).summary())
