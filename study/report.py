"""python -m study.report: rebuild a study's verdict and report from what is stored."""

import click

from study.cli import run_command, store_option
from study.ledger import Ledger
from study.store import Store, unwritable
from trainables.errors import BadInput


@click.command()
@click.argument("name")
@store_option
def report(name: str, store: Store) -> int:
    """Rebuild the verdict, the report and the results table of the study NAME. Trains nothing."""
    from study.publish import publish  # late, so that --help is quick

    ledger = Ledger(store.existing_folder(name))
    if not ledger.launches:
        raise BadInput(f"the study '{name}' has recorded nothing yet; launch it first")
    try:
        answer = publish(store, ledger)
    except OSError as error:
        raise unwritable(ledger.folder, error) from error
    print(answer.as_text())
    return 0 if answer.verdict.best else 1


if __name__ == "__main__":
    run_command(report)
