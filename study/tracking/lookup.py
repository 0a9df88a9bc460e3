"""The process that finds a study in MLflow when its index is lost. It prints the index, and changes nothing."""

import sys
from pathlib import Path

from study.storage.ledger import Ledger
from study.storage.store import Store
from study.tracking.experiment import connect, existing_experiment
from study.tracking.registry import note_served_model
from study.tracking.runs import find_runs


def main(folder: Path) -> int:
    ledger = Ledger(folder)
    client = connect(Store(folder.parent), repair=False)
    experiment = existing_experiment(client, ledger)
    if experiment is None:
        return 1
    index = find_runs(client, experiment, ledger).index
    note_served_model(client, ledger, index)
    print(index.as_json())
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
