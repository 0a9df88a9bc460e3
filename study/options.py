"""Checks on command-line options."""

import click

from trainables.errors import BadInput


def only_one(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    """For an option that people repeat in the hope of getting both, where click would keep the last."""
    if len(set(given)) > 1:
        raise BadInput(f"--{option.name} takes one value, and was given {' and '.join(given)}; run it once for each")
    return given[0] if given else None
