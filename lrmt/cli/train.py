from typing import Any

import click

from lrmt.cli.options import recipe_options


@click.command()
@recipe_options
def train(recipe: str, overrides: tuple[str, ...], **options: Any) -> None:
    """Train a translator, or a study's many, and score it.

    RECIPE is a YAML file or a packaged name: phrase, ibm1, nllb, bilingual, multilingual, seed-data,
    back-translation, denoising. A missing --dev or --test is held out of --train.
    """
    from lrmt.training import run

    click.echo(run.train(recipe, overrides, **options).summary())
