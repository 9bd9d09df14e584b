import json

import click


@click.command()
@click.argument("hypotheses", metavar="HYP")
@click.argument("references", metavar="REF")
@click.option("--target", metavar="L", required=True, help="The language of HYP and REF.")
@click.option("--src", metavar="FILE", help="The source sentences: adds the copy rate.")
@click.option("--source", metavar="L", help="Their language, to check that COMET knows it.")
@click.option("--comet", is_flag=True, help="Add COMET-22. Needs --src.")
@click.option("--comet-model", metavar="MODEL", help="Add COMET with this hub model or checkpoint.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def score(
    hypotheses: str,
    references: str,
    target: str,
    src: str | None,
    source: str | None,
    comet: bool,
    comet_model: str | None,
    as_json: bool,
) -> None:
    """Score translations against references, one sentence a line."""
    from lrmt.metrics.score import describe_scores, score_files

    scores = score_files(hypotheses, references, target, src, source, comet_model or comet)
    click.echo(json.dumps(scores) if as_json else describe_scores(scores))
