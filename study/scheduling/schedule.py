"""Which trial runs next: the requests in force, then the confirm stage."""

import math
from collections import deque
from collections.abc import Iterable
from functools import cached_property
from itertools import islice, product

from optuna.distributions import CategoricalDistribution

from study.analysis.ranking import finalists, standings
from study.analysis.suggestions import MAX_SEEDS
from study.planning.distributions import Space, contains, grid_size, has_range, label, points, varied
from study.planning.plan import Plan, require_within_limit
from study.scheduling.pruning import FEWEST_FINISHED, is_pruned
from study.scheduling.requests import Request, last_finished_search, requests_in_force, round_seeds_in_force
from study.scheduling.sampler import Sampler
from study.storage.ledger import Ledger
from study.storage.records import Configuration, Record, Slot
from study.storage.results import row
from trainables.training.compiling import deciding
from trainables.training.messages import Update
from trainables.training.pack import pack_key

MOST_PACKED = 64
ROUND_SEEDS = MAX_SEEDS
"""Round r trains seeds from r times this, so no round shares a seed with the search or with another round."""


class Schedule:
    """Creating one changes nothing on disk, so a dry run can ask it for sizes."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger
        self.request = Request(plan.axis, plan.seeds, plan.trials, plan.confirm_seeds)
        self.requests = requests = requests_in_force(plan, ledger, self.request)
        self.seeds = max(request.seeds for request in requests)
        self.round_seeds = round_seeds_in_force(ledger, self.request)
        self.confirm_seeds = self.round_seeds if plan.confirm_seeds else 0

        self.ranges = self._ranges(requests)
        self.configurations = self._configurations_in_force()
        self.withdrawn = {record.trial for record in ledger.records if not self._asks_for(record.slot)}
        self.proposals = deque(
            (space, count) for space, count in self.ranges for _ in range(self._shortfall(space, count))
        )
        self.search_trials = (len(self.configurations) + len(self.proposals)) * self.seeds
        require_within_limit(self.search_trials)
        self.waiting = deque(self._missing(self._builders_first(self._search_slots(self.configurations.values()))))
        # With no more points than must finish first, rungs would only cost time.
        self.prunes = plan.prune and (bool(self.ranges) or len(points(plan.nuisance, plan.trials)) > FEWEST_FINISHED)
        self.running: set[int] = set()
        self.confirm_ahead = self.confirm_seeds > 0
        self.sampler = Sampler(plan, ledger, list(self.configurations.values()), [space for space, _ in self.ranges])

    @property
    def left(self) -> int:
        """Trials not yet started. Until the search ends, this assumes that its winner will be a new one."""
        confirm = 0
        if self.confirm_ahead:
            confirm = self.confirm_trials if self._searching else len(self._confirm_slots(self._rounds()))
        return self.startable + confirm

    @property
    def startable(self) -> int:
        """Trials that could start now, given workers."""
        return len(self.waiting) + len(self.proposals) * self.seeds

    @property
    def arms(self) -> int:
        """On the axis."""
        known = {c.arm for c in self.configurations.values() if not c.baseline}
        ahead = [{key: space[key] for key in self.plan.axis} for space, _ in self.proposals]
        return len(known | {label(varied(axis)) for axis in ahead if not has_range(axis)}) + sum(map(has_range, ahead))

    @cached_property
    def confirm_trials(self) -> int:
        return (
            (self.arms if self.plan.confirm_all else min(self.arms, 2)) + len(self.plan.baselines)
        ) * self.confirm_seeds

    def ready(self) -> bool:
        """Whether `take` has a trial now. Opens the confirm stage once the search has ended."""
        while self.waiting and is_pruned(self.ledger, self.waiting[0].configuration):
            record = self.take()
            self.ledger.update(Update(trial=record.trial, state="pruned"))
            self.release(record)
        if self.confirm_ahead and not self._searching:
            self.confirm_ahead = False
            rounds = self._rounds()
            if len(rounds) > len(self.ledger.rounds):
                self.ledger.append("round", configurations=rounds[-1])
            self.waiting.extend(self._confirm_slots(rounds))
        return bool(self.waiting or self.proposals)

    def take(self) -> Record:
        if not self.waiting:
            self.waiting.extend(self._search_slots([self.sampler.propose(*self.proposals.popleft())]))
        record = self.ledger.start(self.waiting.popleft())
        self.running.add(record.trial)
        return record

    def pack_limit(self, on_gpu: bool) -> int:
        """Pruning needs some trials to finish before others start."""
        return self.plan.pack or (MOST_PACKED if on_gpu and not self.prunes else 1)

    def take_pack(self, most: int) -> list[Record]:
        """The next trial, and the first waiting ones that can share a stack with it."""
        pack = [self.take()]
        if most > 1 and (key := self._pack_key(pack[0].slot)) is not None:
            mates = list(islice((slot for slot in self.waiting if self._pack_key(slot) == key), most - 1))
            chosen = {slot.key for slot in mates}
            self.waiting = deque([*mates, *(slot for slot in self.waiting if slot.key not in chosen)])
            pack += [self.take() for _ in mates]
        return pack

    def _pack_key(self, slot: Slot) -> object | None:
        return pack_key(self.plan.methods[slot.configuration.method], slot.configuration.params)

    def release(self, record: Record, again: bool = False) -> None:
        """Note that a trial has left its worker; with `again`, it goes to the front of the queue."""
        self.running.remove(record.trial)
        if again:
            self.waiting.appendleft(record.slot)
        elif record.slot.stage == "search":
            self.sampler.tell(record.slot.configuration, self.seeds)

    def put_last(self, arms: set[str]) -> None:
        self.waiting = deque(sorted(self.waiting, key=lambda slot: slot.configuration.arm in arms))

    @property
    def _searching(self) -> bool:
        return bool(self.waiting or self.proposals or self.running)

    def _configurations_in_force(self) -> dict[str, Configuration]:
        """Those that the requests list, those of finished searches, and as many of each range's as are asked for."""
        listed: dict[str, Configuration] = {}
        for configuration in self._listed_configurations(self.requests):
            listed[configuration.name] = configuration
            require_within_limit(len(listed) * self.seeds, or_more=True)
        kept = set(listed)
        if finished := last_finished_search(self.ledger):
            kept |= {record.slot.configuration.name for record in self.ledger.records if finished.counts(record)}
        for space, count in self.ranges:
            kept.update([c.name for c in self._inside(space, self.ledger.configurations.values()) if c.sampled][:count])
        return listed | {name: c for name, c in self.ledger.configurations.items() if name in kept}

    def _asks_for(self, slot: Slot) -> bool:
        if slot.stage == "confirm":
            return slot.seed - slot.round * ROUND_SEEDS < self.round_seeds
        return slot.configuration.name in self.configurations and slot.seed < self.seeds

    def _inside(self, space: Space, configurations: Iterable[Configuration]) -> list[Configuration]:
        return [c for c in configurations if not c.baseline and contains(space, self.plan.chosen_values(c))]

    def _listed_configurations(self, requests: list[Request]) -> Iterable[Configuration]:
        """Every grid cell ever asked for and every baseline, each with the same nuisance points."""
        plan = self.plan
        budget = max(request.trials for request in requests)
        nuisance_points = points(plan.nuisance, budget)
        for axis in {str(request.axis): request.axis for request in requests}.values():  # a resume repeats its axis
            if has_range(axis):
                wanted = points(plan.nuisance | axis, budget)
                yield from (plan.configuration(point, baseline) for baseline in plan.baselines for point in wanted)
                continue
            cells = points(axis, grid_size(axis))
            for baseline in (None, *plan.baselines):
                for cell, point in product(cells, nuisance_points):
                    if baseline or not plan.fits(cell):
                        yield plan.configuration(cell | point, baseline)

    def _ranges(self, requests: list[Request]) -> list[tuple[Space, int]]:
        """Each space that TPE searches, with the most configurations ever asked of it."""
        ranges: dict[str, tuple[Space, int]] = {}
        for request in sorted(requests, key=lambda request: request.trials):
            if has_range(request.axis):
                ranges[str(request.axis)] = request.axis | self.plan.nuisance_of(None), request.trials
                continue
            for cell in filter(self.plan.fits, points(request.axis, grid_size(request.axis))):
                space: Space = {key: CategoricalDistribution([value]) for key, value in cell.items()}
                space |= self.plan.nuisance_of(None) | self.plan.fitted
                ranges[label(cell)] = space, request.trials * self.plan.fit_budget
        return list(ranges.values())

    def _shortfall(self, space: Space, count: int) -> int:
        inside = self._inside(space, (self.ledger.configurations | self.configurations).values())
        untried = len(points(space, count + len(inside))) - len(inside)  # a range of whole numbers can run out
        return min(untried, count - sum(c.sampled for c in inside))

    def _search_slots(self, configurations: Iterable[Configuration]) -> list[Slot]:
        return [Slot(configuration, 0, seed) for configuration in configurations for seed in range(self.seeds)]

    def _builders_first(self, slots: list[Slot]) -> list[Slot]:
        """One trial of each compiled program leads, so that workers build them side by side."""
        first: dict[str, Slot] = {}
        for slot in (slot for slot in slots if slot.seed == 0):
            method, params = self.plan.methods[slot.configuration.method], slot.configuration.params
            steps = int(params["epochs"]) * math.ceil(len(self.plan.data.train) / int(params["batch_size"]))
            if method.is_traceable() and steps >= self.plan.compile_from(params, on_gpu=False):
                first.setdefault(repr((method.name, deciding(method, params))), slot)
        leading = {slot.key for slot in first.values()}
        return sorted(slots, key=lambda slot: slot.key not in leading)

    def _rounds(self) -> list[list[str]]:
        """The recorded rounds, and a new one if validation now names another configuration for a side of a claim."""
        rows = [row(self.ledger, r) | {"counted": r.trial not in self.withdrawn} for r in self.ledger.records]
        chosen = finalists(standings(rows, self.plan.sweep.objective), self.plan.confirm_all)
        rounds, names = self.ledger.rounds, [standing.configuration for standing in chosen]
        last = rounds[-1] if rounds else []
        sides = {standing.configuration for standing in chosen if standing.baseline or self.plan.confirm_all}
        if names and (names[:1] != last[:1] or not sides <= set(last)):
            return [*rounds, names]
        return rounds

    def _confirm_slots(self, rounds: list[list[str]]) -> list[Slot]:
        last = len(rounds)
        earlier = [record.slot for record in self.ledger.records if 0 < record.slot.round < last]
        earlier = list(filter(self._asks_for, earlier))
        current = [
            Slot(self.ledger.configurations[name], last, last * ROUND_SEEDS + index)
            for name in (rounds[-1] if rounds else [])
            for index in range(self.confirm_seeds)
        ]
        return self._missing(earlier + current)

    def _missing(self, slots: list[Slot]) -> list[Slot]:
        known = self.ledger.by_key
        missing = [slot for slot in slots if slot.key not in known or not known[slot.key].settled]
        # Those that have failed go last, so that a study which stopped early gets further each time.
        return sorted(missing, key=lambda slot: slot.key in known and known[slot.key].state == "failed")
