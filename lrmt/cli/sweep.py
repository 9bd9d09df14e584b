from typing import Any

import click

from lrmt.cli.options import recipe_options
from lrmt.errors import RunError


@click.command()
@recipe_options
@click.option("--plan", is_flag=True, help="Print the cells, memory, GPUs and estimated cost; run nothing.")
def sweep(recipe: str, overrides: tuple[str, ...], out: str | None, plan: bool, **data: Any) -> None:
    """Compare prompts: by their examples or, as `tone`, with no references. The same command resumes."""
    from lrmt.sweep.config import is_tone

    if plan and is_tone(recipe):
        from lrmt.sweep.tone.plan import describe_tone_sweep

        click.echo(describe_tone_sweep(recipe, overrides, **data))
        return
    if plan:
        from lrmt.sweep.plan import plan_sweep
        from lrmt.sweep.plan_text import describe

        click.echo(describe(plan_sweep(recipe, overrides, **data)))
        return
    from lrmt.sweep.run import run_sweep

    result = run_sweep(recipe, overrides, out=out, **data)
    click.echo(result.summary())
    if result.incomplete:
        raise RunError(
            f"{result.incomplete:,} cells are incomplete; run the same command again to retry them"
        )
