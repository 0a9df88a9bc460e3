"""The search stage as a race: each trial goes where it could still change the answer."""

import math
from collections import Counter
from dataclasses import asdict

import numpy as np

from study.analysis.race import USUAL_BUDGET, Estimate, RaceResult, tolerance
from study.analysis.race_model import Posterior
from study.analysis.ranking import Standing, best_per_arm, standings
from study.analysis.suggestions import MAX_TRIALS
from study.planning.budgets import EVEN_GRID
from study.planning.distributions import as_space, has_range
from study.planning.plan import Plan
from study.scheduling.contests import Result, axis_contest, baseline_contest, largest_tuning
from study.scheduling.race_budget import budget_in_force
from study.scheduling.race_evidence import Evidence
from study.scheduling.requests import last_finished_search, requests_in_force
from study.scheduling.sampler import Sampler
from study.scheduling.stage import unsettled
from study.storage.history import Outcome
from study.storage.ledger import Ledger
from study.storage.records import Configuration, Record, Slot
from study.storage.results import estimated, row
from trainables.errors import BadInput


class RaceSearch:
    """Creating one changes nothing on disk, so a dry run can ask it for sizes."""

    prunes = False
    obstacle_to_pruning: str | None = f"a race spends little on what is hopeless; {EVEN_GRID}"
    on_demand = 0

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger
        self.requests = requests_in_force(plan, ledger)
        self.budget = budget_in_force(plan, self.requests, ledger)
        self.seeds = max(request.best_seeds for request in self.requests)
        """The fewest that each arm's best configuration ends with."""
        self.axes = [as_space(axis) for axis in {str(r.axis): r.axis for r in self.requests}.values()]
        self.axis = axis_contest(plan.space, self.axes)
        self.baselines = [baseline_contest(plan.space, self.axes, baseline) for baseline in plan.space.baselines]
        self.configurations = {c.name: c for each in (self.axis, *self.baselines) for c in each.configurations}
        """All that it chooses among."""
        self.listed_arms = {c.arm for c in self.axis.configurations if not c.from_range}
        self.arms = len(set(self.axis.arms))
        self.opens_in_the_middle = all(request.trials == 1 for request in self.requests)
        """Where the even grid has one nuisance point, the budget is too small to make up for a poor first one."""

        self.lag = 0
        self.is_concluded = False
        self.withdrawn: set[tuple[str, int, int]] = set()
        finished = last_finished_search(ledger)
        if finished and finished.launch.budget == self.budget:
            self.withdrawn = {record.slot.key for record in ledger.records if not finished.counts(record)}
        self._take_stock(finished)
        if self.withdrawn and self.has_work:  # It asks for more than the finished launch did, and every trial helps.
            self.withdrawn = set()
            self._take_stock(finished)
        self._require_budget_for_every_arm()
        self.trials = len(self.chosen) + self.unproposed - len(self.to_rerun)

    def _take_stock(self, finished: Outcome | None) -> None:
        self.chosen = [record.slot for record in self.ledger.records if self.asks_for(record.slot)]
        self.to_rerun = unsettled(self.chosen, self.ledger)
        self.pending = {slot.key for slot in self.to_rerun}
        self.results = {slot.key: self._result(slot) for slot in self.chosen if slot.key not in self.pending}
        self.inherited = min(finished.search_trials, len(self.chosen)) if finished else 0
        """Every choice reads at least the results that the last finished launch had."""
        self.has_work = bool(self.to_rerun) or self._next_configuration() is not None

    @property
    def unproposed(self) -> int:
        if self.is_concluded or not self.has_work:
            return 0
        within_budget = max(0, (self.budget.trials or MAX_TRIALS) - len(self.chosen))
        # Any configuration that is tried may come to be its arm's best, and then need all the seeds.
        may_be_best = len({slot.configuration.name for slot in self.chosen}) + within_budget
        return len(self.to_rerun) + within_budget + min(may_be_best, len(self.configurations)) * (self.seeds - 1)

    @property
    def examples(self) -> list[Configuration]:
        return list(self.configurations.values())

    def begin(self, workers: int, pack: int) -> None:
        """Set the lag: how many of the latest trials a choice does not wait for."""
        at_once = workers * pack
        if self.budget.trials is None or at_once == 1:
            self.lag = at_once - 1
        else:  # Trials end out of order, so a fixed lag needs slack. A long one would leave a small race blind.
            self.lag = min(2 * at_once - 1, max(workers, self.budget.trials // 4))
        self._write_journal()

    def asks_for(self, slot: Slot) -> bool:
        is_candidate = slot.stage == "search" and slot.configuration.name in self.configurations
        return is_candidate and slot.key not in self.withdrawn

    def propose(self) -> list[Slot]:
        """Return all the trials that the results so far allow it to choose. The last call logs how it ended."""
        slots, self.to_rerun = self.to_rerun, []
        while not self.is_concluded and (configuration := self._next_configuration()):
            used = {slot.seed for slot in self.chosen if slot.configuration.name == configuration.name}
            seed = min(set(range(len(used) + 1)) - used)  # A damaged log can leave a gap.
            slots.append(Slot(configuration, 0, seed))
            self.chosen.append(slots[-1])
            self.pending.add(slots[-1].key)
        if not (self.pending or self.is_concluded):
            self.ledger.append("race", **asdict(self._conclusion()))
            self.is_concluded = True
            self._write_journal()
        return slots

    def tell(self, record: Record) -> None:
        self.pending.discard(record.slot.key)
        self.results[record.slot.key] = self._result(record.slot)

    def _next_configuration(self) -> Configuration | None:
        """Return None where it must wait for results, and where it has ended."""
        if len(self.chosen) >= MAX_TRIALS or (results := self._readable_results()) is None:
            return None
        read = {result.slot.key for result in results}
        unread = [slot for slot in self.chosen if slot.key not in read]
        counts, effort = Counter(slot.configuration.arm for slot in self.chosen), largest_tuning(self.chosen)
        behind = min(self.baselines, key=lambda baseline: counts[baseline.arms[0]], default=None)
        if behind and counts[behind.arms[0]] < effort:
            if self.opens_in_the_middle and not counts[behind.arms[0]]:
                return behind.first_of(behind.arms)
            return behind.choose(results, unread)
        if untried := self.listed_arms - counts.keys():
            if self.opens_in_the_middle:
                return self.axis.first_of(untried)
            return self.axis.open(untried, results, unread)

        if self._is_spent() or self._is_settled(results):
            if self.pending:
                return None
            results, unread = self._all_results(), []  # The latest ones may unsettle it again.
            if self._is_spent() or self._is_settled(results):
                return self._short_of_seeds()

        configuration = self.axis.choose(results, unread)
        is_nearly_spent = self.budget.trials and self.budget.trials - len(self.chosen) <= len(self.baselines)
        new_effort = largest_tuning([*self.chosen, Slot(configuration, 0, 0)])
        if behind and is_nearly_spent and new_effort > counts[behind.arms[0]]:
            return behind.choose(results, unread)  # The baselines could no longer keep up with that arm.
        return configuration

    def _readable_results(self) -> list[Result] | None:
        """Under a budget of trials they do not depend on which worker was quicker, so that a race repeats."""
        if self.budget.trials is None:
            return self._all_results() if len(self.pending) <= self.lag else None
        read = self.chosen[: max(self.inherited, len(self.chosen) - self.lag)]
        if any(slot.key in self.pending for slot in read):
            return None
        return [self.results[slot.key] for slot in read]

    def _all_results(self) -> list[Result]:
        return [self.results[slot.key] for slot in self.chosen if slot.key not in self.pending]

    def _is_spent(self) -> bool:
        if self.budget.seconds is not None:
            return self.ledger.search_seconds >= self.budget.seconds
        return len(self.chosen) >= (self.budget.trials or 0)

    def _is_settled(self, results: list[Result]) -> bool:
        if self.listed_arms - {result.slot.configuration.arm for result in results}:
            return False
        posterior = self.axis.posterior(results)
        return posterior is not None and posterior.is_settled(self._tolerance(posterior))

    def _short_of_seeds(self) -> Configuration | None:
        """Return an arm's best configuration that has fewer seeds than `--seeds` asks for."""
        if self.seeds == 1:
            return None
        race = self._conclusion()
        rows = [row(self.ledger, self.ledger.by_key[slot.key]) | {"counted": True} for slot in self.chosen]
        for best in best_per_arm(standings([estimated(cells, race) for cells in rows], self.plan.objective)):
            if len(best.rows) < self.seeds:
                return self.configurations[best.configuration]
        return None

    def _result(self, slot: Slot) -> Result:
        objective = self.plan.objective
        alone = Standing([row(self.ledger, self.ledger.by_key[slot.key])], objective)
        slacks = tuple(alone.mean(f"val/{name}") - floor for name, floor in objective.floors.items())
        if alone.is_sound:
            return Result(slot, Evidence(objective.merit(alone.score), slacks=slacks))
        return Result(slot, Evidence(-math.inf, alone.at_chance or not objective.is_accuracy, slacks))

    def _tolerance(self, posterior: Posterior) -> float:
        return tolerance(self.plan.objective, float(posterior.mean[posterior.leader]))

    def _conclusion(self) -> RaceResult:
        objective, results = self.plan.objective, self._all_results()

        def estimate(posterior: Posterior, number: int) -> Estimate:
            return Estimate(objective.merit(float(posterior.mean[number])), float(posterior.deviation[number]))

        estimates = {}
        for contest in (self.axis, *self.baselines):
            if posterior := contest.posterior(results):
                for name in dict.fromkeys(slot.configuration.name for slot in self.chosen if contest.holds(slot)):
                    estimates[name] = estimate(posterior, contest.numbers[name])
        axis = self.axis.posterior(results)
        within = self._tolerance(axis) if axis else 0.0
        arm_estimates = {}
        if axis:
            for number in np.lexsort([axis.mean, axis.may_lead]):  # An arm's best comes last.
                arm_estimates[self.axis.configurations[number].arm] = estimate(axis, number)
        rivals = {slot.configuration.arm for slot in self.chosen}
        if axis:
            rivals.discard(self.axis.configurations[axis.leader].arm)

        def names(arms: list[int]) -> list[str]:
            return list(dict.fromkeys(self.axis.arms[arm] for arm in arms if self.axis.arms[arm] in rivals))

        ties = names(axis.ties(within)) if axis else []
        rivals -= set(ties)
        return RaceResult(
            trials=len(self.chosen),
            seconds=self.ledger.search_seconds,
            settled=self._is_settled(results),
            ties=ties,
            unresolved=names(axis.unresolved(within)) if axis else [],
            trials_to_settle=axis.trials_to_settle(within) if axis else 0,
            estimates=estimates,
            arm_estimates=arm_estimates,
        )

    def _require_budget_for_every_arm(self) -> None:
        untried = self.listed_arms - {slot.configuration.arm for slot in self.chosen}
        least = len(self.chosen) + len(untried) if self.chosen else max(1, len(untried)) + len(self.baselines)
        is_typed = self.plan.request.budget != USUAL_BUDGET
        if is_typed and self.budget.trials and self.budget.trials < least and (untried or not self.chosen):
            raise BadInput(f"a budget of {self.budget.in_words()} cannot try every arm; give --budget {least} or more")

    def _write_journal(self) -> None:
        seeds = Counter(slot.configuration.name for slot in self.chosen)
        ranges = [axis | self.plan.space.nuisance_of(None) for axis in self.axes if has_range(axis)]
        tried = {name: self.configurations[name] for name in seeds}
        Sampler(self.plan, self.ledger, tried, ranges, seeds.__getitem__).rebuild()
