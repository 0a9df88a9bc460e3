"""When to stop trying: one trial, or the whole study."""

from collections import Counter

from study.analysis.failures import message
from study.storage.records import Record

ATTEMPTS = 3
ENOUGH_ARMS = 8


class RetryCounter:
    """Counts one launch's exceptions and worker deaths."""

    def __init__(self) -> None:
        self.by_trial: Counter[int] = Counter()
        self.failed_arms: set[str] = set()
        self.causes: set[str] = set()

    def forgive(self, trial: int) -> None:
        """It has saved new progress, so a long trial may outlive any number of spot nodes."""
        self.by_trial.pop(trial, None)

    def is_last(self, trial: int) -> bool:
        """Count one more."""
        self.by_trial[trial] += 1
        return self.by_trial[trial] >= ATTEMPTS

    def note_failure(self, record: Record) -> None:
        if not record.slot.configuration.baseline:
            self.failed_arms.add(record.slot.configuration.arm)
            self.causes.add(message(record.error or ""))

    def hopeless(self, arms: int) -> bool:
        """Whether every arm on the axis, or a fair number of them, has failed in one way."""
        return len(self.causes) == 1 and len(self.failed_arms) >= min(max(arms, 2), ENOUGH_ARMS)
