"""From a sweep and a launch's flags to a plan, or to a refusal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces import Baseline, Sweep
from search_spaces.sweep import Setting
from study import settings
from study.plan import Plan
from study.results import COLUMNS
from study.space import Space, grid_size, has_range, listed_values, points
from study.warm_start import read_warm_start
from trainables.config import SCORING, SIZES, Params
from trainables.data.named import load_data
from trainables.errors import BadInput, unknown
from trainables.method import Method
from trainables.methods.autoencoder import Autoencoder

OBJECTIVES = ("robust_accuracy", "clean_accuracy", "elbo")
FLAGS = ("seeds", "trials", "confirm_seeds", "data", "scale")
MAX_TRIALS = 100_000
CHECKED_POINTS = 64


def make_plan(
    sweep_name: str,
    sweep: Sweep,
    *,
    scale: str = "quick",
    data: str | None = None,
    typed: Sequence[str] = (),
    seeds: int | None = None,
    trials: int | None = None,
    confirm_seeds: int | None = None,
    name: str | None = None,
) -> Plan:
    """`None` takes the scale's own value. Raises `BadInput`; the data, being slowest, is loaded last."""
    if scale not in sweep.scales:
        raise unknown("scale", scale, sweep.scales)
    preset = sweep.scales[scale]
    asked = settings.split_settings(typed)
    for flag in FLAGS:
        if flag in asked:
            raise BadInput(f"{flag} is not a parameter; use --{flag.replace('_', '-')} {asked[flag]}")
    declared = [_checked_baseline(baseline) for baseline in sweep.baselines]
    chosen = _choose("baseline", asked.pop("baselines", None), [baseline.arm for baseline in declared], "none")
    baselines = [baseline for baseline in declared if baseline.arm in chosen]
    methods = [*sweep.methods, *(baseline.method for baseline in baselines)]
    _check_objective(sweep.objective, methods)

    axis: Space = {}
    if len(sweep.methods) > 1:
        names = [method.name for method in sweep.methods]
        axis["method"] = CategoricalDistribution(_choose("method", asked.pop("method", None), names))
    checked_in = {**sweep.nuisance, **sweep.axis, **preset.settings}
    own = _space(asked, methods)
    space = _space(checked_in, [*sweep.methods, *(baseline.method for baseline in declared)]) | own
    for key in SCORING:
        if key in sweep.axis or (key in space and not space[key].single()):
            raise BadInput(f"{key} defines the score, so it takes one value; give each value its own --name")
    for method in sweep.methods:
        _space({key: space[key] for key in sweep.axis}, [method])  # every method on the axis must have its keys
    axis |= {key: space.pop(key) for key in sweep.axis}
    if not axis:
        raise BadInput("the sweep has no axis; give it one, such as axis={'rho': [0.9, 0.99]}, or several methods")

    init = listed_values(space.pop("init"))[0] if "init" in space else "none"
    warm_start = None if init == "none" else read_warm_start(init, own | axis)
    inherited = warm_start.params if warm_start else {}
    nuisance = {key: space[key] for key in sorted(space) if not space[key].single() and key not in inherited}
    fixed: Params = {key: listed_values(choice)[0] for key, choice in space.items() if choice.single()} | inherited

    seeds = seeds or preset.seeds
    trials = trials or max(preset.trials, grid_size(nuisance))  # by default every listed value is tried
    points_per_arm = trials if has_range(axis | nuisance) else min(trials, grid_size(nuisance))
    size = ((1 if has_range(axis) else grid_size(axis)) + len(baselines)) * points_per_arm * seeds
    if size > MAX_TRIALS:
        raise BadInput(f"that is {size:,} trials and the limit is {MAX_TRIALS:,}; lower --trials or --seeds")

    # Every arm is scored alike, whatever defaults its own config has.
    defaults = {key: field.default for m in reversed(methods) for key, field in m.parameters_by_name().items()}
    scoring: dict[str, Any] = {key: fixed.get(key, defaults[key]) for key in SCORING if key in defaults}
    loaded = load_data((data or preset.data).strip().lower(), {key: scoring[key] for key in SIZES}, required=asked)
    if warm_start and warm_start.shape != loaded.shape:
        raise BadInput(f"init={init} is for images of shape {warm_start.shape}, and {loaded.name} has {loaded.shape}")
    qualifiers = [part for part, usual in ((scale, "quick"), (loaded.name, preset.data)) if part != usual]
    plan = Plan(
        name="-".join([sweep_name, *qualifiers]) if name is None else name,
        sweep=sweep,
        scale=scale,
        data=loaded,
        axis=axis,
        nuisance=nuisance,
        fixed=fixed | scoring | loaded.sizes,
        baselines=baselines,
        seeds=seeds,
        trials=trials,
        confirm_seeds=preset.confirm_seeds if confirm_seeds is None else confirm_seeds,
        confirm_all=sweep_name.startswith("compare_"),
        init=warm_start.content if warm_start else None,
    )
    _check_against_data(plan)
    return plan


def _choose(kind: str, typed: str | None, names: list[str], *also_valid: str) -> list[str]:
    """The names that the user kept, in the sweep's order."""
    if len(set(names)) < len(names):
        raise BadInput(f"two {kind}s share a name ({', '.join(names)}); give each its own")
    if typed is None:
        return names
    kept = [item.lower().replace("-", "_") for item in settings.split_list(typed)]
    by_spelling = {name.lower().replace("-", "_"): name for name in names}
    for item in kept or [typed]:
        if item not in [*by_spelling, *also_valid]:
            raise unknown(kind, item, [*names, *also_valid])
    return [name for spelling, name in by_spelling.items() if spelling in kept]


def _space(given: Mapping[str, Setting], methods: Sequence[type[Method]]) -> Space:
    """Check each setting against every method that has its key."""
    configs = [method.parameters_by_name() for method in reversed(methods)]
    keys = sorted({key for config in configs for key in config})
    if reserved := set(keys) & {*COLUMNS, *FLAGS, "baselines"}:
        raise BadInput(f"a method may not have a parameter named {reserved.pop()}: that name is taken")
    if strangers := [key for key in given if key not in keys]:
        raise unknown("key", strangers[0], keys)
    return {key: settings.distribution(c[key], setting) for key, setting in given.items() for c in configs if key in c}


def _checked_baseline(given: type[Method] | Baseline) -> Baseline:
    baseline = given if isinstance(given, Baseline) else Baseline(given)
    if shared := set(baseline.pins) & {*SCORING, "init"}:
        raise BadInput(f"the baseline {baseline.arm} may not pin {shared.pop()}, which is one for the whole study")
    pins = {key: listed_values(choice)[0] for key, choice in _space(baseline.pins, [baseline.method]).items()}
    return replace(baseline, pins=pins)


def _check_objective(objective: str, methods: list[type[Method]]) -> None:
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    for method in methods:
        if objective == "elbo" and not issubclass(method, Autoencoder):
            raise BadInput(f"{method.name} has no ELBO to rank by; the nearest valid objective is clean_accuracy")


def _check_against_data(plan: Plan) -> None:
    """On a spread of the plan's configurations, and on the largest."""
    space = plan.axis | plan.nuisance
    largest: Params = {
        key: choice.high if isinstance(choice, FloatDistribution | IntDistribution) else listed_values(choice)[-1]
        for key, choice in space.items()
    }
    for point in [*points(space, CHECKED_POINTS), largest]:
        for baseline in (None, *plan.baselines):
            configuration = plan.configuration(point, baseline)
            method = plan.methods[configuration.method]
            method.check(method.Config(**configuration.params), plan.data)
