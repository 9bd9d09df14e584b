import click


@click.command()
@click.argument("name", required=False)
def recipe(name: str | None) -> None:
    """Print a packaged recipe to start your own from, or list them."""
    from lrmt.config import packaged_recipe, recipe_names

    click.echo(packaged_recipe(name) if name else "\n".join(recipe_names()) + "\n", nl=False)
