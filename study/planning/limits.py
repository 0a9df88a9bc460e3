"""How far each varied number could go before a launch would refuse it. The verdict suggests values within that."""

import math

from optuna.distributions import FloatDistribution, IntDistribution

from study.base.text import format_value, label, split_key
from study.planning.distributions import listed_values
from study.planning.plan import Plan
from study.planning.user_code import refusing_errors_of
from trainables.config import Params, kind
from trainables.errors import BadInput
from trainables.method import Method

FAR = 1e6
"""Where a parameter has no bound, this many times the largest value tried stands in for one."""
HALVINGS = 40


def legal_ranges(plan: Plan) -> dict[str, tuple[float, float]]:
    """A parameter's declared bounds, narrowed where others or the data forbid more, as `alpha_max` does `alpha_min`."""
    fields = {key: field for arm in plan.space.arms for key, field in arm.method.parameters_by_name().items()}
    for arm in (*plan.space.arms, *plan.space.baselines):
        fields |= {f"{arm.name}.{key}": field for key, field in arm.method.parameters_by_name().items()}
    ranges = {}
    for key, choice in plan.space.varied.items():
        if key not in fields or kind(fields[key]) not in ("int", "float"):
            continue
        if isinstance(choice, FloatDistribution | IntDistribution):
            tried = [choice.low, choice.high]
        else:
            tried = [value for value in listed_values(choice) if value is not None]
        declared = fields[key].metadata.get("bounds", (-math.inf, math.inf))
        if tried:
            ranges[key] = (_furthest(plan, key, tried[0], declared[0]), _furthest(plan, key, tried[-1], declared[1]))
    return ranges


def _furthest(plan: Plan, key: str, legal: float, bound: float) -> float:
    """The legal value nearest to `bound`, by bisection from a `legal` one."""
    space, whole = plan.space.varied, isinstance(legal, int)
    listed = [other for other in space if other != key and listed_values(space[other])]
    others: dict[str, tuple[Params, type[Method]]] = {}
    for configuration, arm in plan.space.surveyed:
        if key in configuration.varied:
            cell = label({other: configuration.values.get(other) for other in listed})
            others[f"{arm.name} {cell}"] = configuration.params, arm.method

    def is_legal(value: float) -> bool:
        try:
            for params, method in others.values():
                with refusing_errors_of(method):
                    method.check(
                        method.Config(**params | {split_key(key)[1]: round(value) if whole else value}), plan.data
                    )
        except BadInput:
            return False
        return True

    illegal = bound if math.isfinite(bound) else math.copysign(FAR * max(1, abs(legal)), bound)
    if is_legal(illegal):
        return bound
    for _ in range(HALVINGS):
        middle = (legal + illegal) / 2
        legal, illegal = (middle, illegal) if is_legal(middle) else (legal, middle)
    if whole:
        return round(legal)
    # A limit such as 0.5 may itself be legal or not, and a value must stay legal when it is typed to a few digits.
    inward = math.copysign(0.01 * legal, legal - bound)
    rounded = [float(format_value(value, digits=3)) for value in (legal, legal + inward)]
    return next(filter(is_legal, rounded), legal)
