"""python -m study.report: rebuild a study's verdict and report from what is stored."""

import click

from study.cli import run_command, store_option
from study.storage.ledger import launched_ledger
from study.storage.store import Store, unwritable


@click.command()
@click.argument("name")
@click.option("--pdf", is_flag=True, help="Write each figure as PDF too.")
@store_option
def report(name: str, pdf: bool, store: Store) -> int:
    """Rebuild the verdict, the report and the results table of the study NAME. Trains nothing."""
    from study.reporting.publish import publish  # late, so that --help is quick

    ledger = launched_ledger(store.existing_folder(name))
    try:
        answer = publish(store, ledger, pdf=pdf)
    except OSError as error:
        raise unwritable(ledger.folder, error) from error
    print(answer.as_text())
    return 0 if answer.verdict.best else 1


if __name__ == "__main__":
    run_command(report)
