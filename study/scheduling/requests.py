"""What a launch asks for, and which of the earlier launches' requests still hold."""

from typing import Any, NamedTuple

from optuna.distributions import CategoricalDistribution, distribution_to_json, json_to_distribution

from study.planning.distributions import Space, contains, has_range, points
from study.planning.plan import Plan
from study.storage.history import History, Outcome
from trainables.config import Params


class Request(NamedTuple):
    """What may differ between the launches of one study."""

    axis: Space
    seeds: int
    trials: int
    confirm_seeds: int

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"axis": {key: distribution_to_json(choice) for key, choice in self.axis.items()}}

    @classmethod
    def from_json(cls, launch: dict[str, Any]) -> "Request":
        axis = {key: json_to_distribution(choice) for key, choice in launch["axis"].items()}
        return cls(axis, launch["seeds"], launch["trials"], launch["confirm_seeds"])


def last_finished_search(history: History) -> Outcome | None:
    return next((outcome for outcome in reversed(history.outcomes) if outcome.search_has_ended), None)


def requests_in_force(plan: Plan, history: History, own: Request) -> list[Request]:
    """A launch's `own` request, with all that earlier launches finished.

    What one left unfinished goes on only if it is asked for again, so that a typo binds no later launch.
    """
    finished = last_finished_search(history)
    requests = [*map(Request.from_json, finished.launch["requests"] if finished else []), own]
    for outcome in history.outcomes:
        if not outcome.search_has_ended:
            for cell in _finished_cells(plan, history, Request.from_json(outcome.launch)):
                if not any(not has_range(other.axis) and contains(other.axis, cell) for other in requests):
                    axis: Space = {key: CategoricalDistribution([value]) for key, value in cell.items()}
                    requests.insert(-1, own._replace(axis=axis))
    return list({str(request): request for request in requests}.values())


def round_seeds_in_force(history: History, own: Request) -> int:
    finished = [outcome.launch["round_seeds"] for outcome in history.outcomes if outcome.round_has_ended]
    return max([own.confirm_seeds, *finished])


def _finished_cells(plan: Plan, history: History, request: Request) -> list[Params]:
    """The cells of a request's grid in which every trial that it asked for has ended."""
    if has_range(request.axis):
        return []
    started = {
        configuration.arm: {key: configuration.values[key] for key in request.axis}
        for configuration in history.configurations.values()
        if not (configuration.baseline or configuration.sampled) and contains(request.axis, configuration.values)
    }
    nuisance_points = points(plan.nuisance, request.trials)

    def has_ended(point: Params) -> bool:
        name = plan.configuration(point).name
        records = (history.by_key.get((name, 0, seed)) for seed in range(request.seeds))
        return all(record is not None and record.state != "unfinished" for record in records)

    return [cell for cell in started.values() if all(has_ended(cell | point) for point in nuisance_points)]
