"""What the commands share: the store option, and one-line errors."""

import sys
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

import click

from study.base.console import Unreachable, say
from study.base.ports import bypass_proxies
from study.storage.store import Store
from trainables.errors import BadInput

BAD_INPUT = 2
INTERRUPTED = 130

store_option = click.option(
    "--store",
    envvar="STUDY_STORE",
    default="results",
    metavar="FOLDER",
    callback=lambda _context, _option, folder: Store(Path(folder)),
    help="Where studies are kept: $STUDY_STORE, else ./results.",
)


def only_one(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    """For an option that people repeat in the hope of getting both, where click would keep the last."""
    if len(set(given)) > 1:
        raise BadInput(f"--{option.name} takes one value, and was given {' and '.join(given)}; run it once for each")
    return given[0] if given else None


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
