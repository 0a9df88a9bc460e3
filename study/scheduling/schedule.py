"""The queue of trials that the stages have proposed and no worker has taken."""

from collections import deque

from study.planning.plan import Plan
from study.scheduling.confirm import ConfirmStage
from study.scheduling.packing import pack_limit, pack_mates
from study.scheduling.pruning import is_pruned
from study.scheduling.race import RaceSearch
from study.scheduling.search import GridSearch
from study.scheduling.stage import Search, Stage
from study.storage.ledger import Ledger
from study.storage.records import Record, Slot
from trainables.training.messages import Update


class Schedule:
    """Creating one changes nothing on disk, so a dry run can ask it for sizes."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger
        self.search: Search = RaceSearch(plan, ledger) if plan.request.is_race else GridSearch(plan, ledger)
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
        return len(self.waiting) + self.search.on_demand

    @property
    def is_timed(self) -> bool:
        """Whether a budget of time bounds the search, so that nobody knows how many trials are left."""
        return bool(self.search.budget and self.search.budget.seconds and self.search.unproposed)

    @property
    def expects_more(self) -> bool:
        """Whether trials may follow those that are running."""
        return self.confirm.is_ahead or self.search.unproposed > 0

    def pack_limit(self, on_gpu: bool) -> int:
        return pack_limit(self.plan, self.search.prunes, on_gpu)

    def advance(self) -> None:
        """End the waiting seeds of pruned configurations, and open the confirm stage once the search has ended."""
        if not self.search.on_demand:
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

        self.waiting.extend(sorted(stage.propose(), key=has_failed))
