"""Whether a launch is a race, and which budget it asks for."""

from study.analysis.race import USUAL_BUDGET, Budget
from study.analysis.suggestions import MAX_TRIALS
from study.storage.history import History
from trainables.errors import BadInput

EVEN_GRID = "a new study with --seeds or --trials, and no --budget, is an even grid"


def requested_budget(typed: str | None, stored: History | None, seeds: int | None, trials: int | None) -> Budget | None:
    """Return None for an even grid. A stored study keeps its kind."""
    if typed is None:
        is_race = stored.launches[0].request.is_race if stored else not (seeds or trials)
        return USUAL_BUDGET if is_race else None
    budget = Budget.parse(str(typed))
    if trials:
        raise BadInput("--budget and --trials both set the size of the search; drop one")
    if budget.trials and budget.trials > MAX_TRIALS:
        raise BadInput(f"--budget {budget} is over {MAX_TRIALS:,} trials, which is the limit")
    return budget
