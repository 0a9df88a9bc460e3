"""How much a race may spend."""

from study.analysis.race import USUAL_BUDGET, Budget
from study.analysis.suggestions import MAX_TRIALS
from study.planning.plan import Plan
from study.scheduling.grid import Grid
from study.scheduling.requests import last_finished_search
from study.storage.history import History
from study.storage.records import Request
from trainables.errors import BadInput


def budget_in_force(plan: Plan, requests: list[Request], history: History) -> Budget:
    """Return what `--budget` says, or else the last finished launch's budget plus the even grid's growth since."""
    if plan.request.budget and plan.request.budget != USUAL_BUDGET:
        return plan.request.budget
    finished = last_finished_search(history)
    if finished is None or finished.launch.budget is None:
        return Budget(trials=Grid(plan.space, requests).trials)
    earlier = finished.launch.budget
    if earlier.trials is None:
        if plan.request.trials > max(request.trials for request in finished.launch.requests):
            raise BadInput(f"--trials cannot raise this race's budget of {earlier}; give a longer --budget")
        return earlier
    growth = Grid(plan.space, requests).trials - Grid(plan.space, finished.launch.requests).trials
    if growth <= 0:
        return earlier
    # `--seeds` may have taken the race past its budget, and what is new must not pay for that.
    return Budget(trials=min(MAX_TRIALS, max(earlier.trials, finished.search_trials) + growth))
