"""python -m study.report: rebuild a study's verdict and report from what is stored."""

from typing import Annotated

from typer import Argument

from study.cli import DEFAULT_STORE, StoreOption, run_command
from study.store import Store
from trainables.errors import BadInput


def report(name: Annotated[str, Argument(help="The study's name.")], store: StoreOption = DEFAULT_STORE) -> int:
    """Rebuild the verdict, the report and the results table of the study NAME. Trains nothing."""
    from study.ledger import Ledger
    from study.publish import publish

    opened = Store(store)
    ledger = Ledger(opened.existing_folder(name))
    if not ledger.launches:
        raise BadInput(f"the study '{name}' has recorded nothing yet; launch it first")
    try:
        answer = publish(opened, ledger)
    except OSError as error:
        raise BadInput(f"cannot write to {ledger.folder} ({error.strerror})") from error
    print(answer.as_text())
    return 0 if answer.verdict.best else 1


if __name__ == "__main__":
    run_command("report", report)
