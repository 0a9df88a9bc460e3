"""Whether a launch is a race, and on which budget."""

from study.analysis.race import Budget
from study.analysis.suggestions import MAX_TRIALS
from study.storage.history import History
from trainables.errors import BadInput


def budget_in_force(typed: str | None, stored: History | None, trials: int | None, prune: bool) -> Budget | None:
    """Return None for an even grid. Without `--budget`, a race has that of its last finished launch."""
    budget = None if typed is None else Budget.parse(str(typed))
    if stored:
        finished = [outcome.launch for outcome in stored.outcomes if outcome.search_has_ended]
        budget = budget or (finished or stored.launches)[-1].request.budget
    if budget is None:
        return None
    if trials:
        raise BadInput("--trials is for an even grid, and this study is a race; give --budget, or another --name")
    if prune:
        raise BadInput("--prune is for an even grid; a race already spends little on what is hopeless")
    if budget.trials and budget.trials > MAX_TRIALS:
        raise BadInput(f"--budget {budget} is over {MAX_TRIALS:,} trials, which is the limit")
    return budget
