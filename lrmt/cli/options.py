"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_RECIPE_OPTIONS = (
    click.argument("recipe"),
    click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]..."),
    click.option("--train", metavar="CORPUS", help="Pairs to learn from."),
    click.option("--dev", metavar="CORPUS", help="Pairs to choose the winner on. Default: held out."),
    click.option("--test", metavar="CORPUS", help="Pairs to report scores on."),
    click.option("--source", metavar="L", help="Language to translate from."),
    click.option("--target", metavar="L", help="Language to translate into."),
    click.option("--columns", metavar="SRC,TGT", help="Only where the headers do not name the languages."),
    click.option("--out", metavar="DIR", help="Run folder, local or a URI. Default: runs/RECIPE."),
)


def recipe_options(command: F) -> F:
    """RECIPE, its overrides, the data options and --out."""
    for option in reversed(_RECIPE_OPTIONS):
        command = option(command)
    return command
