"""The Optuna side of the ledger: one Optuna trial per search configuration, told the mean over its seeds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState, create_trial

from study.analysis.ranking import standings
from study.base.text import format_value, in_order
from study.planning.distributions import Space, contains, label, listed_values, points, varied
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
    def __init__(self, plan: Plan, ledger: Ledger, configurations: list[Configuration], ranges: list[Space]) -> None:
        self.plan, self.ledger = plan, ledger
        self.configurations = {configuration.name: configuration for configuration in configurations}
        self.ranges = ranges
        self.studies: dict[str, optuna.Study] = {}
        self.untold: dict[str, list[tuple[optuna.Study, int]]] = defaultdict(list)

    def rebuild(self, seeds: int) -> None:
        """Write the journal afresh from the log.

        Optuna cannot reopen a finished trial or add a choice to a list, as more seeds or axis values would need.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        for stale in (JOURNAL, f"{JOURNAL}.lock"):  # a killed launch leaves its lock too
            (self.ledger.folder / stale).unlink(missing_ok=True)
        storage = JournalStorage(JournalFileBackend(str(self.ledger.folder / JOURNAL)))
        for search in self._searches():
            study = optuna.create_study(storage=storage, study_name=search.name, direction="maximize")
            self.studies[search.name] = study
            for number, configuration in enumerate(search.members):
                score = self._score(configuration, seeds, settled_only=True)
                state = TrialState.RUNNING if score is None else TrialState.COMPLETE
                if is_pruned(self.ledger, configuration):
                    state = TrialState.PRUNED
                chosen = self.plan.chosen_values(configuration)
                space = {key: choice for key, choice in search.space.items() if key in chosen}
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
        configuration = self.plan.configuration(trial.params, sampled=True)
        known = self.ledger.configurations | self.configurations  # The ledger also has those that were withdrawn.
        if configuration.name in known:
            study.tell(trial, state=TrialState.FAIL)
            candidates = points(space, len(known) + 1)
            untried = (point for point in candidates if self.plan.configuration(point).name not in known)
            study.enqueue_trial(next(untried))
            trial = study.ask(space)
            configuration = self.plan.configuration(trial.params, sampled=True)
        trial.set_user_attr("configuration", configuration.name)
        self.configurations[configuration.name] = configuration
        self.untold[configuration.name].append((study, trial.number))
        return configuration

    def tell(self, configuration: Configuration, seeds: int) -> None:
        """Report the configuration's score if all its seeds have ended."""
        score, pruned = self._score(configuration, seeds, settled_only=False), is_pruned(self.ledger, configuration)
        for study, number in self.untold.pop(configuration.name, []) if pruned or score is not None else []:
            study.tell(number, score, TrialState.PRUNED if pruned else None)

    def _score(self, configuration: Configuration, seeds: int, settled_only: bool) -> float | None:
        records = []
        for seed in reversed(range(seeds)):  # the last ends last, so this is quick until then
            record = self.ledger.by_key.get((configuration.name, 0, seed))
            if not record or record.state in ("unfinished", "pruned") or (settled_only and not record.settled):
                return None
            records.append(record)
        (standing,) = standings([row(self.ledger, record) for record in records], self.plan.sweep.objective)
        return 0.0 if standing.at_chance else standing.score

    def _name(self, space: Space) -> str:
        return f"{self.plan.name} {label(varied(space))}"

    def _searches(self) -> list[Search]:
        plan, known = self.plan, self.configurations.values()
        arms = [c for c in known if not c.baseline]
        searches = [
            Search(self._name(space), space, [c for c in arms if contains(space, plan.chosen_values(c))])
            for space in self.ranges
        ]
        if grid := [c for c in arms if not c.sampled]:
            searches.append(Search(plan.name, _tried(plan.axis, grid) | plan.nuisance_of(None), grid))
        for baseline in plan.baselines:
            members = [c for c in known if c.baseline and c.arm == baseline.name]
            space = _tried(plan.axis_of(baseline), members) | plan.nuisance_of(baseline)
            searches.append(Search(f"{plan.name} {baseline.name}", space, members))
        return searches


def _tried(keys: Iterable[str], configurations: list[Configuration]) -> Space:
    return {key: CategoricalDistribution(in_order({c.values[key] for c in configurations})) for key in keys}


def _as_listed(value: Any, choice: optuna.distributions.BaseDistribution) -> Any:
    """Optuna compares list values exactly, and a study only to six digits."""
    return next((listed for listed in listed_values(choice) if format_value(listed) == format_value(value)), value)
