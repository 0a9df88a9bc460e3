"""The race's policy as an Optuna sampler."""

from typing import Any

import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from study.analysis.race_model import Candidates
from study.scheduling.race_evidence import Evidence, to_race_on
from study.scheduling.race_policy import next_candidate

CANDIDATE = "candidate"
"""A trial's one parameter: its candidate's number."""
EVIDENCE = "evidence"
"""The user attribute that holds what a trial showed besides its merit."""


class RaceSampler(optuna.samplers.BaseSampler):
    """It maximises. Each trial is one seed, so it proposes a candidate again when it wants another seed of it."""

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        self.space: dict[str, BaseDistribution] = {CANDIDATE: IntDistribution(0, len(candidates) - 1)}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> int:
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        running = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        tried = [other.params[CANDIDATE] for other in complete]
        results = [Evidence(other.values[0], *other.user_attrs.get(EVIDENCE, ())) for other in complete]
        merits, may_lead = to_race_on(self.candidates, tried, results)
        return next_candidate(
            self.candidates,
            tried=tried,
            merits=merits,
            pending=[other.params[CANDIDATE] for other in running if other.number != trial.number],
            may_lead=may_lead,
        )


class RaceStudy:
    """An Optuna study in memory, which is brought to the trials that a choice may read before it is asked."""

    def __init__(self, candidates: Candidates) -> None:
        self.sampler = RaceSampler(candidates)
        self._start()

    def ask(self, told: dict[Any, tuple[int, Evidence]], pending: dict[Any, int]) -> int:
        """Return the next candidate.

        Both mappings are keyed by trial. `told` has its candidate and what it showed.
        """
        if not self.told <= told.keys():  # Optuna cannot take a result back.
            self._start()
        for key, (candidate, evidence) in told.items():
            if key not in self.told:
                trial = self._trial(key, candidate)
                trial.set_user_attr(EVIDENCE, evidence[1:])
                self.study.tell(trial, evidence.merit)
                self.told.add(key)
        for key, candidate in pending.items():
            self._trial(key, candidate)
        proposal = self.study.ask(self.sampler.space)
        self.study.tell(proposal, state=TrialState.FAIL)  # It counts only if the race takes it, and then has a key.
        return proposal.params[CANDIDATE]

    def _start(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(direction="maximize", sampler=self.sampler)
        self.trials: dict[Any, optuna.Trial] = {}
        self.told: set[Any] = set()

    def _trial(self, key: Any, candidate: int) -> optuna.Trial:
        if key not in self.trials:
            self.study.enqueue_trial({CANDIDATE: candidate})
            self.trials[key] = self.study.ask(self.sampler.space)
        return self.trials[key]
