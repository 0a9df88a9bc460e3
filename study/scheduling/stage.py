"""What the schedule needs of a stage: the search, or the confirm stage."""

from typing import Protocol

from study.analysis.race import Budget
from study.storage.history import History
from study.storage.records import Configuration, Record, Request, Slot


class Stage(Protocol):
    trials: int
    """How many it has in all, those of earlier launches included."""

    @property
    def unproposed(self) -> int:
        """The most trials that it will still propose."""

    def asks_for(self, slot: Slot) -> bool:
        """Whether this trial, which some launch has started, is part of the stage."""

    def propose(self) -> list[Slot]:
        """Return the next trials to run. A stage proposes as late as it can, so that it knows the most results."""

    def tell(self, record: Record) -> None:
        """Take note that one of its trials has ended."""


class Search(Stage, Protocol):
    requests: list[Request]
    """Those in force."""
    configurations: dict[str, Configuration]
    """Those that it knows it may train, by name."""
    seeds: int
    prunes: bool
    obstacle_to_pruning: str | None

    @property
    def budget(self) -> Budget | None:
        """A race has one, and an even grid does not."""

    @property
    def arms(self) -> int:
        """How many the axis has, or may come to have."""

    @property
    def on_demand(self) -> int:
        """The trials that it could propose now, and holds back until a worker is free."""

    @property
    def examples(self) -> list[Configuration]:
        """Configurations like those that it will train, for estimates of their cost."""

    def begin(self, workers: int, pack: int) -> None:
        """Get ready for this many workers, each of which trains up to `pack` trials at once."""


def unsettled(slots: list[Slot], history: History) -> list[Slot]:
    """Return those that are still to run."""
    return [slot for slot in slots if slot.key not in history.by_key or not history.by_key[slot.key].settled]
