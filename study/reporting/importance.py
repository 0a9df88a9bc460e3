"""Which parameters matter, by Optuna's PED-ANOVA."""

import warnings

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from study.analysis.ranking import standings
from study.analysis.table import Table
from study.base.text import in_order

FEWEST_CONFIGURATIONS = 8


def importances(table: Table) -> dict[str, float]:
    """Of the varied parameters that all axis arms have, largest first. Empty where there is too little to go on."""
    about = table.about
    scored = [
        standing for standing in standings(table.rows, about.objective) if standing.eligible and not standing.baseline
    ]
    space: dict[str, BaseDistribution] = {}
    for key, dimension in about.space.items():
        if all(s.varies(key) for s in scored) and len(values := in_order({s.at(key) for s in scored})) > 1:
            log = dimension.log and values[0] is not None and values[0] > 0
            space[key] = (
                CategoricalDistribution(values)
                if dimension.values or values[0] is None
                else FloatDistribution(values[0], values[-1], log=log)
            )
    if len(space) < 2 or len(scored) < FEWEST_CONFIGURATIONS or scored[0].score == scored[-1].score:
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.trial.create_trial(value=s.merit, params={key: s.at(key) for key in space}, distributions=space)
        for s in scored
    )
    with warnings.catch_warnings(action="ignore"):
        # The top quarter, since a tenth of a small grid is a single configuration.
        return optuna.importance.get_param_importances(
            study, evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        )
