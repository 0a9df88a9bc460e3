"""Which of the earlier launches' requests still hold."""

from dataclasses import replace

from optuna.distributions import CategoricalDistribution

from study.planning.distributions import as_dimensions, as_space, contains, has_range, points
from study.planning.plan import Plan
from study.storage.history import History, Outcome
from study.storage.records import Request
from trainables.config import Params


def last_finished_search(history: History) -> Outcome | None:
    return next((outcome for outcome in reversed(history.outcomes) if outcome.search_has_ended), None)


def requests_in_force(plan: Plan, history: History) -> list[Request]:
    """Return a launch's own request, with all that earlier launches finished.

    What one left unfinished goes on only if it is asked for again, so that a typo binds no later launch.
    """
    finished = last_finished_search(history)
    requests = list(finished.launch.requests) if finished else []
    for outcome in history.outcomes:
        if not (outcome.search_has_ended or plan.request.is_race):
            for cell in _finished_cells(plan, history, outcome.launch.request):
                axes = [as_space(request.axis) for request in (*requests, plan.request)]
                if not any(not has_range(axis) and contains(axis, cell) for axis in axes):
                    one_cell = as_dimensions({key: CategoricalDistribution([value]) for key, value in cell.items()})
                    requests.append(replace(plan.request, axis=one_cell))
    requests.append(plan.request)
    return list({str(request): request for request in requests}.values())


def _finished_cells(plan: Plan, history: History, request: Request) -> list[Params]:
    """The cells of a request's grid in which every trial that it asked for has ended."""
    axis = as_space(request.axis)
    if has_range(axis):
        return []
    started = {
        configuration.arm: {key: configuration.values[key] for key in request.axis}
        for configuration in history.configurations.values()
        if not (configuration.baseline or configuration.sampled) and contains(axis, configuration.values)
    }
    drawn = {arm.name: points(plan.space.grid_nuisance_of(arm), request.trials) for arm in plan.space.arms}

    def has_ended(point: Params) -> bool:
        name = plan.space.configuration(point).name
        records = (history.by_key.get((name, 0, seed)) for seed in range(request.seeds))
        return all(record is not None and record.state != "unfinished" for record in records)

    return [
        cell
        for cell in started.values()
        if all(has_ended(cell | point) for point in drawn[plan.space.arm_at(cell).name])
    ]
