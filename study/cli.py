"""What the commands share: the store option, and one-line errors."""

import sys
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

import click

from study.ports import bypass_proxies
from study.store import Store
from trainables.errors import BadInput

BAD_INPUT = 2
INTERRUPTED = 130
LINE_SECONDS = 10.0
"""Between lines of progress."""

store_option = click.option(
    "--store",
    envvar="STUDY_STORE",
    default="results",
    metavar="FOLDER",
    callback=lambda _context, _option, folder: Store(Path(folder)),
    help="Where studies are kept: $STUDY_STORE, else ./results.",
)


class Unreachable(Exception):
    """A cluster's head did not answer, or a command failed there."""


def say(text: str) -> None:
    """Progress and notices go to standard error."""
    with suppress(OSError):  # A study must be able to save its state after its reader has gone.
        print(text, file=sys.stderr, flush=True)


def run_command(command: click.Command) -> NoReturn:
    if isinstance(sys.stdout, TextIOWrapper):  # a notebook's is not
        sys.stdout.reconfigure(errors="backslashreplace")  # not every locale has a ρ
    bypass_proxies()
    try:
        sys.exit(command(help_option_names=["-h", "--help"], standalone_mode=False))
    except click.Abort:
        say("Stopping.")
        sys.exit(INTERRUPTED)
    except Unreachable as error:
        say(f"error: {error}")
        sys.exit(1)
    except BadInput as error:
        message = str(error)
    except click.ClickException as error:
        message = error.format_message()
    say(f"error: {' '.join(message.splitlines())}")
    sys.exit(BAD_INPUT)
