"""The command line. A command parses, calls the Python API and prints; it imports what it calls when run."""

import logging
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import click

from lrmt.errors import InputError, RunError

COMMANDS = ("auto", "serve", "sweep", "train", "translate", "score", "report", "corpus", "review", "recipe")


class _Commands(click.Group):
    """Each command is the object of its own name in the module of that name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if find_spec(f"{__name__}.{name}")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lrmt")
def lrmt() -> None:
    """Get the best translator out of the little data that a language has."""


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("lrmt")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if not os.environ.get("LRMT_VERBOSE"):
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        sys.exit(lrmt.main(arguments, prog_name="lrmt", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("interrupted", 130)


def _fail(message: str, status: int) -> None:
    click.echo(f"lrmt: {' '.join(message.split())}", err=True)
    sys.exit(status)
