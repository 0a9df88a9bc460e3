"""The files that hold what each trial printed."""

from pathlib import Path

from study.storage.records import Record
from trainables.files import write_atomically
from trainables.training.recorder import KEPT_BYTES, both_ends

MOST_BYTES = 4 * KEPT_BYTES


def output_name(trial: int) -> str:
    """The file's path relative to the study's folder, which stays true when a store moves."""
    return f"output/trial-{trial}.log"


class OutputFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.attempts: dict[int, int] = {}
        """By trial, the attempt that printed last."""

    def path(self, record: Record) -> Path:
        return self.folder / output_name(record.trial)

    def begin(self, record: Record) -> None:
        if record.attempts == 1:  # A file of this name is from a study whose log has been deleted.
            self.path(record).unlink(missing_ok=True)

    def append(self, record: Record, output: bytes) -> None:
        if not output:
            return
        if record.attempts > self.attempts.get(record.trial, 1):
            output = f"--- attempt {record.attempts} ---\n".encode() + output
            self.attempts[record.trial] = record.attempts
        path = self.path(record)
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(output)
        if path.stat().st_size > MOST_BYTES:
            write_atomically(path, both_ends(path))
