import click


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any other needs LRMT_API_KEY or --public."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=5000, show_default=True, help="0 is any free one."
)
@click.option("--public", is_flag=True, help="Serve callers without a key, within rate limits.")
@click.option(
    "--watch", is_flag=True, help="Swap in a RUN whose winner or link changes, with no failed request."
)
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A limit, or a setting of scaling."
)
def serve(
    runs: tuple[str, ...], host: str, port: int, public: bool, watch: bool, overrides: tuple[str, ...]
) -> None:
    """Put the runs' best translators online: a page, and LibreTranslate's API."""
    from lrmt.serving import server

    def announce(address: str) -> None:
        click.echo(f"Serving at {address}")

    server.serve(runs, overrides, host=host, port=port, public=public, watch=watch, on_ready=announce)
