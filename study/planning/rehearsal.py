"""Building and scoring untrained models on a few images, to refuse before training what would fail after it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from study.planning.apart import run_apart
from study.planning.objectives import require_logged
from study.planning.plan import Plan
from study.storage.records import Configuration
from trainables.checkpoint import start_from
from trainables.data_description import DataDescription
from trainables.errors import BadInput
from trainables.evaluation.robustness import BALANCED, CLEAN, ROBUST
from trainables.evaluation.scores import all_scores, require_repeatable, score_alone
from trainables.method import Method
from trainables.methods.autoencoder import Autoencoder
from trainables.objective import CLEAN_ACCURACY, ELBO

OWN_SECONDS, BUILT_IN_SECONDS = 10.0, 120.0
"""A trial makes the same checks, so one that is not reached in this time still keeps it from completing."""
IMAGES = 16


def rehearse(plan: Plan) -> None:
    has_backbone = any(found.params.get("backbone", "none") != "none" for found, _ in plan.space.surveyed)
    if (
        plan.own_methods
        or plan.init
        or has_backbone
        or any(_has_unsure_metrics(plan, method) for method in plan.methods.values())
    ):
        refusal = run_apart(partial(_first_refusal, plan), OWN_SECONDS if plan.own_methods else BUILT_IN_SECONDS)
        if refusal:
            raise BadInput(refusal)


def _has_unsure_metrics(plan: Plan, method: type[Method]) -> bool:
    sure = {*BALANCED, *BALANCED.values(), *(ELBO.terms if issubclass(method, Autoencoder) else ())}
    return not sure.issuperset(plan.objective.named)


def _first_refusal(plan: Plan) -> str | None:
    unscored = {configuration.alias for configuration, _ in plan.space.surveyed}
    for configuration in {configuration.name: configuration for configuration, _ in plan.space.surveyed}.values():
        is_first = configuration.alias in unscored
        unscored.discard(configuration.alias)
        with suppress(Exception, SystemExit):  # Any other error is its own trials' to report.
            try:
                if is_first or plan.init or configuration.method in plan.own_methods:
                    _rehearse(plan, configuration, with_metrics=is_first)
            except BadInput as error:
                return str(error)
    return None


def _rehearse(plan: Plan, configuration: Configuration, with_metrics: bool) -> None:
    method = plan.methods[configuration.method].create_for(configuration.params, DataDescription.of(plan.data), 0)
    if plan.init and method.config.init != "none":
        start_from(method, plan.init)
    if not method.is_built_in():
        require_repeatable(method, plan.data.train)
    if with_metrics and _has_unsure_metrics(plan, type(method)):
        data = replace(plan.data, train=plan.data.train[:IMAGES], val=plan.data.val[:IMAGES])
        method.prepare(data)
        scored = score_alone(method, data, ["val"], 0, ELBO)  # That objective spares the attack.
        logged = [*all_scores(method, scored, ["val"], 0, CLEAN_ACCURACY), f"val/{BALANCED[ROBUST]}"]
        logged += [key.replace(CLEAN, ROBUST) for key in scored.metrics if key.endswith(CLEAN)]
        require_logged(plan.objective, method.name, logged)
