"""The queue of trials that the stages have proposed and no worker has taken."""

from collections import deque

from study.planning.plan import Plan
from study.scheduling.confirm import ConfirmStage
from study.scheduling.packing import builders_first, pack_limit, pack_mates
from study.scheduling.pruning import is_pruned
from study.scheduling.search import GridSearch
from study.scheduling.stage import Stage
from study.storage.ledger import Ledger
from study.storage.records import Record, Slot
from trainables.training.messages import Update


class Schedule:
    """Creating one changes nothing on disk, so a dry run can ask it for sizes."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger
        self.search = GridSearch(plan, ledger)
        self.confirm = ConfirmStage(plan, ledger, self.search)
        self.stages: dict[str, Stage] = {"search": self.search, "confirm": self.confirm}
        self.withdrawn = frozenset(
            record.trial for record in ledger.records if not self.stages[record.slot.stage].asks_for(record.slot)
        )
        self.waiting: deque[Slot] = deque()
        self.running: set[int] = set()

    @property
    def left(self) -> int:
        """The most trials that have yet to start."""
        return len(self.waiting) + sum(stage.unproposed for stage in self.stages.values())

    @property
    def startable(self) -> int:
        """The trials that could start now, given workers. Call `advance` first."""
        return len(self.waiting) + self.search.unproposed

    def pack_limit(self, on_gpu: bool) -> int:
        return pack_limit(self.plan, self.search.prunes, on_gpu)

    def advance(self) -> None:
        """End the waiting seeds of pruned configurations, and open the confirm stage once the search has ended."""
        if self.search.known:
            self._queue(self.search)
        while self.waiting and is_pruned(self.ledger, self.waiting[0].configuration):
            record = self.take()
            self.ledger.update(Update(trial=record.trial, state="pruned"))
            self.release(record)
        if not (self.startable or self.running):
            self._queue(self.confirm)

    def take(self) -> Record:
        """Start the next trial. There must be a `startable` one."""
        if not self.waiting:
            self._queue(self.search)
        record = self.ledger.start(self.waiting.popleft())
        self.running.add(record.trial)
        return record

    def take_pack(self, most: int) -> list[Record]:
        """Start the next trial, and the first waiting ones that can share a stack with it."""
        first = self.take()
        mates = pack_mates(self.plan, first.slot, self.waiting, most - 1)
        if mates:
            chosen = {slot.key for slot in mates}
            self.waiting = deque([*mates, *(slot for slot in self.waiting if slot.key not in chosen)])
        return [first, *(self.take() for _ in mates)]

    def release(self, record: Record, again: bool = False) -> None:
        """Note that a trial has left its worker. With `again`, it goes to the front of the queue."""
        self.running.remove(record.trial)
        if again:
            self.waiting.appendleft(record.slot)
        else:
            self.stages[record.slot.stage].tell(record)

    def put_last(self, arms: set[str]) -> None:
        self.waiting = deque(sorted(self.waiting, key=lambda slot: slot.configuration.arm in arms))

    def _queue(self, stage: Stage) -> None:
        """Trials that have failed go last, so that a study which stopped early gets further each time."""

        def has_failed(slot: Slot) -> bool:
            return slot.key in self.ledger.by_key and self.ledger.by_key[slot.key].state == "failed"

        self.waiting.extend(sorted(builders_first(self.plan, stage.propose()), key=has_failed))
