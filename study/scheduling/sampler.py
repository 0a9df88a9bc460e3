"""The Optuna side of the ledger: one Optuna trial per search configuration, told the mean over its seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState, create_trial

from study.analysis.ranking import standings
from study.base.text import format_value, in_order, label
from study.planning.distributions import Space, contains, listed_values, points, varied
from study.planning.plan import Plan
from study.scheduling.pruning import is_pruned
from study.storage.ledger import Ledger
from study.storage.records import Configuration
from study.storage.results import row

JOURNAL = "optuna.journal"


@dataclass
class Search:
    """An Optuna study over one space: the grid, a range, or a baseline's nuisance parameters."""

    name: str
    space: Space
    members: list[Configuration]


class Sampler:
    def __init__(
        self,
        plan: Plan,
        ledger: Ledger,
        configurations: Mapping[str, Configuration],
        ranges: list[Space],
        seeds_of: Callable[[str], int],
    ) -> None:
        """`configurations` is the search's own dict, which grows by each one that is proposed."""
        self.plan, self.ledger, self.configurations = plan, ledger, configurations
        self.ranges, self.seeds_of = ranges, seeds_of
        self.studies: dict[str, optuna.Study] = {}
        self.untold: dict[str, list[tuple[optuna.Study, int]]] = defaultdict(list)

    def rebuild(self) -> None:
        """Write the journal afresh from the log.

        Optuna cannot reopen a finished trial or add a choice to a list, as more seeds or axis values would need.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        for stale in (JOURNAL, f"{JOURNAL}.lock"):  # a killed launch leaves its lock too
            (self.ledger.folder / stale).unlink(missing_ok=True)
        storage = JournalStorage(JournalFileBackend(str(self.ledger.folder / JOURNAL)))
        direction = self.plan.objective.direction
        for search in self._searches():
            study = optuna.create_study(storage=storage, study_name=search.name, direction=direction)
            self.studies[search.name] = study
            for number, configuration in enumerate(search.members):
                score = self._score(configuration, settled_only=True)
                state = TrialState.RUNNING if score is None else TrialState.COMPLETE
                if is_pruned(self.ledger, configuration):
                    state = TrialState.PRUNED
                space = {key: choice for key, choice in search.space.items() if key in configuration.varied}
                study.add_trial(
                    create_trial(
                        state=state,
                        value=score,
                        params={key: _as_listed(configuration.values[key], c) for key, c in space.items()},
                        distributions=space,
                        user_attrs={"configuration": configuration.name},
                    )
                )
                if state == TrialState.RUNNING:
                    self.untold[configuration.name].append((study, number))

    def propose(self, space: Space, budget: int) -> Configuration:
        """A configuration of `space` that the study does not have yet. At most half of `budget` is drawn blind."""
        study = self.studies[self._name(space)]
        # Seeded by position: one fixed seed would replay its first points after every restart.
        study.sampler = optuna.samplers.TPESampler(
            seed=len(self.configurations), n_startup_trials=min(10, max(2, budget // 2))
        )
        trial = study.ask(space)
        configuration = self.plan.space.configuration(trial.params, sampled=True)
        known = {*self.ledger.configurations, *self.configurations}  # The ledger also has the withdrawn ones.
        if configuration.name in known:
            study.tell(trial, state=TrialState.FAIL)
            candidates = points(space, len(known) + 1)
            untried = (point for point in candidates if self.plan.space.configuration(point).name not in known)
            study.enqueue_trial(next(untried))
            trial = study.ask(space)
            configuration = self.plan.space.configuration(trial.params, sampled=True)
        trial.set_user_attr("configuration", configuration.name)
        self.untold[configuration.name].append((study, trial.number))
        return configuration

    def tell(self, configuration: Configuration) -> None:
        """Report the configuration's score if all its seeds have ended."""
        score, pruned = self._score(configuration, settled_only=False), is_pruned(self.ledger, configuration)
        if pruned or score is not None:
            for study, number in self.untold.pop(configuration.name, []):
                study.tell(number, score, TrialState.PRUNED if pruned else None)

    def _score(self, configuration: Configuration, settled_only: bool) -> float | None:
        records = []
        for seed in reversed(
            range(self.seeds_of(configuration.name))
        ):  # the last ends last, so this is quick until then
            record = self.ledger.by_key.get((configuration.name, 0, seed))
            if not record or record.state in ("unfinished", "pruned") or (settled_only and not record.settled):
                return None
            records.append(record)
        (standing,) = standings([row(self.ledger, record) for record in records], self.plan.objective)
        return self.plan.objective.worst if standing.at_chance or standing.missed_floors else standing.score

    def _name(self, space: Space) -> str:
        return f"{self.plan.name} {label(varied(space))}"

    def _searches(self) -> list[Search]:
        plan, known = self.plan, self.configurations.values()
        arms = [c for c in known if not c.baseline]
        searches = [Search(self._name(space), space, lying_in(space, arms)) for space in self.ranges]
        if grid := [c for c in arms if not c.sampled]:
            searches.append(Search(plan.name, _tried(plan.space.axis, grid) | plan.space.nuisance_of(None), grid))
        for baseline in plan.space.baselines:
            members = [c for c in known if c.baseline and c.arm == baseline.name]
            if members:  # A race has none before its first trials.
                space = _tried(plan.space.axis_of(baseline), members) | plan.space.nuisance_of(baseline)
                searches.append(Search(f"{plan.name} {baseline.name}", space, members))
        return searches


def lying_in(space: Space, configurations: Iterable[Configuration]) -> list[Configuration]:
    """Return the axis's configurations in this space. What an arm pins need not lie in it."""
    return [
        configuration
        for configuration in configurations
        if not configuration.baseline
        and contains(space, {key: configuration.values[key] for key in configuration.varied})
    ]


def _tried(keys: Iterable[str], configurations: list[Configuration]) -> Space:
    return {key: CategoricalDistribution(in_order({c.values[key] for c in configurations})) for key in keys}


def _as_listed(value: Any, choice: optuna.distributions.BaseDistribution) -> Any:
    """Optuna compares list values exactly, and a study only to six digits."""
    return next((listed for listed in listed_values(choice) if format_value(listed) == format_value(value)), value)
