"""From a sweep and a launch's flags to a plan, or to a refusal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces import Arm, Sweep
from search_spaces.catalogue import BUILT_IN
from search_spaces.sweep import Setting
from study.analysis.suggestions import audit_images
from study.planning import settings
from study.planning.commas import other_reading
from study.planning.distributions import Space, contains, grid_size, has_range, label, listed_values
from study.planning.inputs import load_inputs
from study.planning.plan import Plan, require_within_limit
from study.planning.radii import radii_for, radii_in_words
from study.planning.random_encoders import refuse_random_encoders
from study.planning.user_code import refusing_errors_of
from study.planning.warm_start import WarmStart, read_warm_start
from study.storage.results import COLUMNS
from trainables.config import PATHS, SCORING, SIZES, Params
from trainables.errors import BadInput, unknown
from trainables.method import Method
from trainables.methods.autoencoder import Autoencoder
from trainables.methods.contrastive import Contrastive

OBJECTIVES = ("robust_accuracy", "clean_accuracy", "elbo")
FLAGS = ("seeds", "trials", "confirm_seeds", "audit_size", "data", "scale")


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
    audit_size: int | None = None,
    name: str | None = None,
    prune: bool = False,
    pack: int | None = None,
    compiling: str = "auto",
    gpus: float | None = None,
    step_timeout: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Plan:
    """`None` takes the scale's own value. Raises `BadInput`."""
    if scale not in sweep.scales:
        raise unknown("scale", scale, sweep.scales)
    preset = sweep.scales[scale]
    arms, declared = ([_checked_arm(arm) for arm in given] for given in (sweep.members, sweep.baselines))
    parameters = {key: field for arm in (*declared, *arms) for key, field in arm.method.parameters_by_name().items()}
    as_typed = settings.split_settings(typed, [*parameters, *FLAGS, "baselines", "method"])
    asked = dict(as_typed)
    for flag in FLAGS:
        if flag in asked:
            raise BadInput(f"{flag} is not a parameter; use --{flag.replace('_', '-')} {asked[flag]}")
    if strangers := preset.arms.keys() - {arm.name for arm in (*arms, *declared)}:
        raise unknown(f"arm in the scale {scale}:", min(strangers), [arm.name for arm in (*arms, *declared)])
    chosen = _choose("baseline", asked.pop("baselines", None), [baseline.name for baseline in declared], "none")
    baselines = [baseline for baseline in declared if baseline.name in chosen]
    methods = [arm.method for arm in (*arms, *baselines)]
    _check_objective(sweep.objective, methods)

    axis: Space = {}
    if len(arms) > 1:
        axis["method"] = CategoricalDistribution(_choose("method", asked.pop("method", None), [a.name for a in arms]))
    to_fit = sweep.fit.space if sweep.fit else {}
    own = _space(asked, methods)
    checked_in = {**sweep.nuisance, **to_fit, **sweep.axis, **preset.settings}
    space = _space(checked_in, [arm.method for arm in (*arms, *declared)]) | own
    axis |= _take_axis(space, sweep, arms)
    fitted = {key: space.pop(key) for key in to_fit if not space[key].single()}
    _check_fit(sweep, axis, fitted)

    init = listed_values(space.pop("init"))[0] if "init" in space else "none"
    warm_start = None if init == "none" else read_warm_start(init, own | axis)
    inherited = warm_start.params if warm_start else {}
    nuisance = {key: space[key] for key in sorted(space) if not space[key].single() and key not in inherited}
    fixed: Params = {key: listed_values(choice)[0] for key, choice in space.items() if choice.single()} | inherited

    scoring = _scoring(methods, fixed)
    sizes = {key: scoring[key] for key in SIZES}
    loaded, named = load_inputs(preset.data if data is None else data, sizes, asked, fixed)
    if warm_start and warm_start.shape != loaded.shape:
        raise BadInput(f"init={init} is for images of shape {warm_start.shape}, and {loaded.name} has {loaded.shape}")

    options = {"sweep": sweep_name, **(options or {}), "settings": as_typed}
    in_the_file = [] if options["sweep"] in BUILT_IN else [*checked_in]
    radii = radii_for(loaded, methods, stated=[*own, *axis, *nuisance, *fitted, *inherited, *in_the_file])
    notes = {}
    if sweep.objective != "elbo":
        notes["radius"] = radii_in_words(scoring["eps"], radii, asked)
    if readings := [reading for key, text in asked.items() if (reading := other_reading(parameters[key], text))]:
        notes["lists"] = ". ".join(readings)

    def with_own_values(arm: Arm) -> Arm:
        values = {key: v for key, v in preset.arms.get(arm.name, {}).items() if key not in own | axis | inherited}
        return _checked_arm(replace(arm, pins={**values, **arm.pins}))

    usual_audit_size = audit_images(scale) if preset.audit_size is None else preset.audit_size
    qualifiers = [part for part, usual in ((scale, "quick"), (loaded.name, preset.data)) if part != usual]
    plan = Plan(
        name="-".join([sweep_name, *qualifiers]) if name is None else name,
        sweep=sweep,
        scale=scale,
        data=loaded,
        arms=list(map(with_own_values, arms)),
        axis=axis,
        nuisance=nuisance,
        fitted=fitted,
        fit_budget=preset.fit_budget,
        fixed=fixed | scoring | radii | loaded.sizes | named,
        baselines=list(map(with_own_values, baselines)),
        seeds=seeds or preset.seeds,
        trials=trials or max(preset.trials, grid_size(nuisance)),  # by default every listed value is tried
        confirm_seeds=preset.confirm_seeds if confirm_seeds is None else confirm_seeds,
        confirm_all=sweep_name.startswith("compare_"),
        audit_size=usual_audit_size if audit_size is None else audit_size,
        defaults={"confirm_seeds": preset.confirm_seeds, "audit_size": usual_audit_size},
        prune=prune,
        pack=pack,
        compiling=compiling,
        gpus=gpus,
        step_timeout=step_timeout,
        options=options,
        notes=notes,
        init=warm_start.content if warm_start else None,
    )
    require_within_limit(plan.most_search_trials)
    _check_configurations(plan, warm_start)
    refuse_random_encoders(plan)
    return plan


def _scoring(methods: list[type[Method]], fixed: Params) -> dict[str, Any]:
    """Every arm is scored alike, whatever defaults its own config has."""
    defaults = {key: field.default for m in reversed(methods) for key, field in m.parameters_by_name().items()}
    scoring = {key: fixed.get(key, defaults[key]) for key in SCORING if key in defaults}
    unable = [method.name for method in methods if not issubclass(method, Contrastive)]
    if unable and (protocol := scoring.get("protocol", "probe")) != "probe":
        raise BadInput(f"protocol={protocol} is for contrastive methods, so {unable[0]} would not compare")
    return scoring


def _take_axis(space: Space, sweep: Sweep, arms: list[Arm]) -> Space:
    for key in (*SCORING, *PATHS):
        if key in sweep.axis or (key in space and not space[key].single()):
            why = "defines the score" if key in SCORING else "names a file"
            raise BadInput(f"{key} {why}, so it takes one value; give each value its own --name")
    for arm in arms:
        _space({key: space[key] for key in sweep.axis}, [arm.method])  # every method on the axis must have its keys
        if pinned := arm.pins.keys() & sweep.axis.keys():
            raise BadInput(f"{arm.name} is on the axis, so it may not pin {pinned.pop()}")
    if len(arms) < 2 and not sweep.axis:
        raise BadInput("the sweep has no axis; give it one, such as axis={'rho': [0.9, 0.99]}, or several methods")
    return {key: space.pop(key) for key in sweep.axis}


def _check_fit(sweep: Sweep, axis: Space, fitted: Space) -> None:
    if not (sweep.fit and fitted):
        return
    if strangers := [key for key in sweep.fit.where if key not in axis]:
        raise unknown("axis key", strangers[0], axis)
    if several := [key for key, value in sweep.fit.where.items() if isinstance(value, list | tuple | range)]:
        raise BadInput(f"Fit has several values for {several[0]}, and it names the cells to fit by one")
    if has_range(axis) and contains({key: axis[key] for key in sweep.fit.where}, sweep.fit.where):
        raise BadInput(
            f"{label(sweep.fit.where)} is fitted in each cell of a grid; list the axis values, or leave it out"
        )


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


def _checked_arm(given: type[Method] | Arm) -> Arm:
    arm = given if isinstance(given, Arm) else Arm(given)
    if shared := set(arm.pins) & {*SCORING, *PATHS}:
        raise BadInput(f"the arm {arm.name} may not pin {shared.pop()}, which is one for the whole study")
    pins = _space(arm.pins, [arm.method])
    if several := [key for key, choice in pins.items() if not choice.single()]:
        raise BadInput(
            f"the arm {arm.name} has several values for {several[0]}, and an arm pins one; "
            f"make an arm for each value, or give {several[0]} to the sweep's nuisance"
        )
    return replace(arm, pins={key: listed_values(choice)[0] for key, choice in pins.items()})


def _check_objective(objective: str, methods: list[type[Method]]) -> None:
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    for method in methods:
        if objective == "elbo" and not issubclass(method, Autoencoder):
            raise BadInput(f"{method.name} has no ELBO to rank by; the nearest valid objective is clean_accuracy")


def _check_configurations(plan: Plan, warm_start: WarmStart | None) -> None:
    """On a spread of the plan's configurations, and on the largest."""
    space = plan.axis | plan.nuisance | plan.fitted
    largest: Params = {
        key: choice.high if isinstance(choice, FloatDistribution | IntDistribution) else listed_values(choice)[-1]
        for key, choice in space.items()
    }
    for configuration, arm in [*plan.surveyed, *plan.arms_at(largest)]:
        with refusing_errors_of(arm.method):
            arm.method.check(arm.method.Config(**configuration.params), plan.data)
        if warm_start:
            warm_start.check(configuration)
