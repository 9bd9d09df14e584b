import click

from lrmt.errors import InputError


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--comet", is_flag=True, help="Add COMET-22, without translating again.")
@click.option("--comet-model", metavar="MODEL", help="Add COMET with this hub model or checkpoint.")
@click.option("--compare", nargs=2, metavar="CELL CELL", help="Only print a paired bootstrap of two cells.")
@click.option("--out", metavar="DIR", help="Where a board of several runs goes. Default: in the first run.")
def report(
    runs: tuple[str, ...],
    comet: bool,
    comet_model: str | None,
    compare: tuple[str, str] | None,
    out: str | None,
) -> None:
    """Write a run's report, or one board for several runs on the same test set."""
    from lrmt.report.compare import compare_cells, compare_runs
    from lrmt.report.finish import report_run

    if out and (compare or len(runs) == 1):
        raise InputError("--out is for a board of several runs; a run's own report is written in its folder")
    is_alone = len(runs) == 1 and not compare
    if is_alone or comet or comet_model:
        for run in runs:
            result = report_run(run, comet_model or comet)
    if compare:
        click.echo(compare_cells(runs, *compare).summary())
    else:
        click.echo((result if is_alone else compare_runs(runs, out)).summary())
