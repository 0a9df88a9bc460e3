"""The search stage as an even grid: every arm gets the same nuisance points and seeds, and TPE searches any range."""

from collections import deque
from collections.abc import Iterable

from study.analysis.race import Budget
from study.base.text import label
from study.planning.distributions import Space, has_range, points, varied
from study.planning.plan import Plan
from study.scheduling.grid import Grid
from study.scheduling.packing import builders_first
from study.scheduling.pruning import why_pruning_cannot_fire
from study.scheduling.requests import last_finished_search, requests_in_force
from study.scheduling.sampler import Sampler, lying_in
from study.scheduling.stage import unsettled
from study.storage.ledger import Ledger
from study.storage.records import Configuration, Record, Slot


class GridSearch:
    """Creating one changes nothing on disk, so a dry run can ask it for sizes."""

    budget: Budget | None = None

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.space, self.ledger = plan, plan.space, ledger
        self.requests = requests_in_force(plan, ledger)
        grid = Grid(plan.space, self.requests)
        self.seeds, self.ranges = grid.seeds, grid.ranges
        self.configurations = self._configurations_in_force(grid.listed)
        self.to_sample = deque(
            (space, count) for space, count in self.ranges for _ in range(self._shortfall(space, count))
        )
        self.trials = (len(self.configurations) + len(self.to_sample)) * self.seeds
        grid.require_within_limit(len(self.configurations) + len(self.to_sample))
        self.known = unsettled(self._slots(self.configurations.values()), ledger)
        """The trials to run whose configurations need no sampling."""
        sampled = [count for _, count in self.ranges]
        self.obstacle_to_pruning = why_pruning_cannot_fire(plan, sampled) if plan.execution.prune else None
        self.prunes = plan.execution.prune and not self.obstacle_to_pruning  # Otherwise rungs would only cost time.
        self.sampler = Sampler(
            plan, ledger, self.configurations, [space for space, _ in self.ranges], lambda _: self.seeds
        )

    @property
    def unproposed(self) -> int:
        return len(self.known) + len(self.to_sample) * self.seeds

    @property
    def on_demand(self) -> int:
        return 0 if self.known else self.unproposed

    @property
    def examples(self) -> list[Configuration]:
        sampled = [self.space.configuration(points(space, 1)[0], sampled=True) for space, _ in self.ranges]
        return [*self.configurations.values(), *sampled]

    @property
    def arms(self) -> int:
        """How many the axis has, or will have once TPE has proposed them all."""
        names = {configuration.arm for configuration in self.configurations.values() if not configuration.baseline}
        from_ranges = 0
        for space, _ in self.to_sample:
            axis = {key: space[key] for key in self.space.axis}
            if has_range(axis):
                from_ranges += 1
            else:
                names.add(label(varied(axis)))
        return len(names) + from_ranges

    def begin(self, workers: int, pack: int) -> None:
        self.sampler.rebuild()

    def asks_for(self, slot: Slot) -> bool:
        return slot.stage == "search" and slot.configuration.name in self.configurations and slot.seed < self.seeds

    def propose(self) -> list[Slot]:
        if self.known or not self.to_sample:
            slots, self.known = self.known, []
            return builders_first(self.plan, slots)
        configuration = self.sampler.propose(*self.to_sample.popleft())
        self.configurations[configuration.name] = configuration
        return self._slots([configuration])

    def tell(self, record: Record) -> None:
        self.sampler.tell(record.slot.configuration)

    def _slots(self, configurations: Iterable[Configuration]) -> list[Slot]:
        return [Slot(configuration, 0, seed) for configuration in configurations for seed in range(self.seeds)]

    def _configurations_in_force(self, listed: dict[str, Configuration]) -> dict[str, Configuration]:
        """Those that the requests list, those of finished searches, and as many of each range's as are asked for."""
        stored, kept = self.ledger.configurations, set(listed)
        if finished := last_finished_search(self.ledger):
            kept.update(record.slot.configuration.name for record in self.ledger.records if finished.counts(record))
        for space, count in self.ranges:
            sampled = [
                configuration.name for configuration in lying_in(space, stored.values()) if configuration.sampled
            ]
            kept.update(sampled[:count])
        return listed | {name: configuration for name, configuration in stored.items() if name in kept}

    def _shortfall(self, space: Space, count: int) -> int:
        inside = lying_in(space, (self.ledger.configurations | self.configurations).values())
        untried = len(points(space, count + len(inside))) - len(inside)  # A range of whole numbers can run out.
        return min(untried, count - sum(configuration.sampled for configuration in inside))
