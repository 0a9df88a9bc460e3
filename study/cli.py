"""What the commands share: the store option, and one-line errors."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from trainables.errors import BadInput

BAD_INPUT = 2

StoreOption = Annotated[Path, typer.Option(envvar="STUDY_STORE", help="The folder that holds studies.")]
DEFAULT_STORE = Path("results")


def say(text: str) -> None:
    """Progress and notices go to standard error."""
    print(text, file=sys.stderr, flush=True)


def run_command(name: str, command: Callable[..., int]) -> NoReturn:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(command)
    try:
        sys.exit(app(prog_name=f"python -m study.{name}", standalone_mode=False))
    except BadInput as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    say(f"error: {' '.join(message.splitlines())}")
    sys.exit(BAD_INPUT)
