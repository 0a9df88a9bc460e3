"""Finding out which trial lacks memory. The worker that is killed for it is often not the one that took it."""

from collections import deque

from study.storage.records import Record


class Crowding:
    """Holds such trials back until the others have started, and then gives them more room at each try."""

    def __init__(self) -> None:
        self.held: deque[Record] = deque()
        self.widths: dict[int, int] = {}
        """For each trial that was held: the most packs that may run while it does, its own included."""

    def hold(self, record: Record, crowd: int) -> None:
        """`crowd` is the most packs that ran at once during the try that was killed."""
        self.widths[record.trial] = max(1, crowd // 2)
        self.held.append(record)

    def was_held(self, record: Record) -> bool:
        return record.trial in self.widths

    def has_room(self, records: list[Record], packs: int) -> bool:
        """Whether all these trials allow one more pack beside so many."""
        return all(packs < self.widths[record.trial] for record in records if self.was_held(record))
