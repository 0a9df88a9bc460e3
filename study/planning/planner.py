"""From a sweep and a launch's flags to a plan, or to a refusal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces import Arm, Sweep
from search_spaces.catalogue import BUILT_IN
from study.analysis.suggestions import audit_images
from study.base.text import label
from study.planning import settings
from study.planning.arms import CHOICES, FLAGS, checked_arm, choose_names, keys_with, read_space
from study.planning.budgets import requested_budget
from study.planning.commas import other_reading
from study.planning.distributions import Space, as_dimensions, contains, grid_size, has_range, listed_values
from study.planning.inputs import load_inputs
from study.planning.plan import Execution, Origin, Plan
from study.planning.radii import radii_for, radii_in_words
from study.planning.random_encoders import refuse_random_encoders
from study.planning.search_space import SearchSpace
from study.planning.stored import Kept, built_in_as_stored, kept_values
from study.planning.user_code import refusing_errors_of
from study.planning.warm_start import WarmStart, read_warm_start
from study.storage.ledger import Ledger
from study.storage.records import Request
from study.storage.store import Store
from trainables.config import Params, Role, declarations
from trainables.data.named import data_name
from trainables.errors import BadInput, unknown
from trainables.method import Method
from trainables.objective import OBJECTIVES, Objective


def make_plan(
    sweep_name: str,
    sweep: Sweep,
    *,
    scale: str = "quick",
    data: str | None = None,
    typed: Sequence[str] = (),
    seeds: int | None = None,
    trials: int | None = None,
    budget: str | None = None,
    confirm_seeds: int | None = None,
    audit_size: int | None = None,
    name: str | None = None,
    store: Store | None = None,
    options: Mapping[str, Any] | None = None,
    **execution: Any,
) -> Plan:
    """Resolve a launch, or raise `BadInput`. None takes the scale's own value, or that of the study in `store`."""
    if scale not in sweep.scales:
        raise unknown("scale", scale, sweep.scales)
    asked = _split_settings(typed, sweep)
    options = {"sweep": sweep_name, **(options or {}), "settings": asked}
    is_built_in = options["sweep"] in BUILT_IN
    if name is None:
        name = _usual_name(sweep_name, sweep, scale, data)

    stored = _stored_study(store, name, options["sweep"], scale)
    race_budget = requested_budget(budget, stored, seeds, trials)
    if stored and is_built_in:
        sweep = built_in_as_stored(sweep, stored, asked)
    preset = sweep.scales[scale]
    checked_in = {**sweep.nuisance, **(sweep.fit.space if sweep.fit else {}), **sweep.axis, **preset.settings}
    stated = [*asked] if is_built_in else [*(checked_in | asked)]

    arms, declared = [checked_arm(arm) for arm in sweep.members], [checked_arm(arm) for arm in sweep.baselines]
    if strangers := preset.arms.keys() - {arm.name for arm in (*arms, *declared)}:
        raise unknown(f"arm in the scale {scale}:", min(strangers), [arm.name for arm in (*arms, *declared)])
    chosen = choose_names("baseline", asked.get("baselines"), [baseline.name for baseline in declared], "none")
    baselines = [baseline for baseline in declared if baseline.name in chosen]
    methods = [arm.method for arm in (*arms, *baselines)]
    objective = _objective(sweep.objective, methods)
    kept = kept_values(stored, {method.name: method for method in methods}, stated) if stored else Kept()

    axis: Space = {}
    if len(arms) > 1:
        axis["method"] = CategoricalDistribution(choose_names("method", asked.get("method"), [a.name for a in arms]))
    own = read_space({key: text for key, text in asked.items() if key not in (*CHOICES, *axis)}, methods)
    recipe = read_space(checked_in, [arm.method for arm in (*arms, *declared)])
    space = {key: choice for key, choice in recipe.items() if key not in kept.keys} | kept.tuned | own
    axis |= _take_axis(space, sweep, arms, methods)
    to_fit = [key for key in (sweep.fit.space if sweep.fit else {}) if key in space and not space[key].single()]
    fitted = {key: space.pop(key) for key in to_fit}
    _check_fit(sweep, axis, fitted)

    init = listed_values(space.pop("init"))[0] if "init" in space else "none"
    warm_start = None if init == "none" else read_warm_start(init, own | axis)
    inherited = warm_start.params if warm_start else {}
    nuisance = {key: space[key] for key in sorted(space) if not space[key].single() and key not in inherited}
    fixed: Params = {key: listed_values(choice)[0] for key, choice in space.items() if choice.single()} | inherited

    scoring = _scoring(methods, kept.shared | fixed)
    sizes = {key: scoring[key] for key in keys_with(methods, Role.SIZE)}
    loaded, named = load_inputs(preset.data if data is None else data, sizes, asked, fixed)
    if warm_start and warm_start.shape != loaded.shape:
        raise BadInput(f"init={init} is for images of shape {warm_start.shape}, and {loaded.name} has {loaded.shape}")
    radii = radii_for(loaded, methods, stated=[*stated, *axis, *nuisance, *fitted, *inherited, *kept.keys])
    fixed |= scoring | radii | loaded.sizes | named

    def with_own_values(arm: Arm) -> Arm:
        values = {key: v for key, v in preset.arms.get(arm.name, {}).items() if key not in own | axis | inherited}
        return checked_arm(replace(arm, pins={**values, **arm.pins}))

    notes = _list_notes(asked, methods)
    if objective.attacked:
        notes["radius"] = radii_in_words(scoring["eps"], radii, asked, kept.keys)
    usual_audit_size = audit_images(scale) if preset.audit_size is None else preset.audit_size
    plan = Plan(
        name=name,
        question=sweep.question,
        objective=objective,
        scale=scale,
        data=loaded,
        init=warm_start.content if warm_start else None,
        space=SearchSpace(
            arms=[with_own_values(arm) for arm in arms],
            baselines=[with_own_values(arm) for arm in baselines],
            axis=axis,
            nuisance=nuisance,
            fitted=fitted,
            fitted_where=sweep.fit.where if sweep.fit else {},
            fit_budget=preset.fit_budget,
            fixed={method.name: kept.fixed.get(method.name, {}) | fixed for method in methods},
        ),
        request=Request(
            axis=as_dimensions(axis),
            seeds=seeds if seeds and not race_budget else preset.seeds,
            trials=trials or max(preset.trials, grid_size(nuisance)),  # By default every listed value is tried.
            confirm_seeds=preset.confirm_seeds if confirm_seeds is None else confirm_seeds,
            budget=race_budget,
            plans_looks=confirm_seeds is None,
            best_seeds=seeds if seeds and race_budget else 1,
        ),
        confirm_all=sweep_name.startswith("compare_") if sweep.confirm_all is None else sweep.confirm_all,
        audit_size=usual_audit_size if audit_size is None else audit_size,
        references=_wants_references(asked) and objective.attacked,
        execution=Execution(**execution),
        origin=Origin(
            options=options,
            stated=stated,
            defaults={"confirm_seeds": preset.confirm_seeds, "audit_size": usual_audit_size},
            notes=notes,
        ),
    )
    _check_configurations(plan, warm_start)
    refuse_random_encoders(plan)
    return plan


def _split_settings(typed: Sequence[str], sweep: Sweep) -> dict[str, str]:
    methods = [checked_arm(arm).method for arm in (*sweep.members, *sweep.baselines)]
    keys = [key for method in methods for key in method.parameters_by_name()]
    asked = settings.split_settings(typed, [*keys, *FLAGS, *CHOICES, "method"], keys_with(methods, Role.FILE))
    for flag in FLAGS:
        if flag in asked:
            raise BadInput(f"{flag} is not a parameter; use --{flag.replace('_', '-')} {asked[flag]}")
    return asked


def _wants_references(asked: Mapping[str, str]) -> bool:
    choice = asked.get("references", "all").lower()
    if choice not in ("all", "none"):
        raise unknown("value of references", choice, ["all", "none"])
    return choice == "all"


def _usual_name(sweep_name: str, sweep: Sweep, scale: str, data: str | None) -> str:
    """The sweep's name, then the scale and the data where they are not the usual ones."""
    parts = [sweep_name] if scale == "quick" else [sweep_name, scale]
    usual_data = sweep.scales[scale].data
    if (name := data_name(usual_data if data is None else data)) != usual_data:
        parts.append(name)
    return "-".join(parts)


def _stored_study(store: Store | None, name: str, sweep: str, scale: str) -> Ledger | None:
    """Return the study that this launch goes on with. Another question under that name is refused later."""
    ledger = Ledger(store.folder(name)) if store else None
    if ledger is None or not ledger.launches or ledger.definition.scale != scale:
        return None
    first = ledger.launches[0].options["sweep"]
    return ledger if first == sweep or not {first, sweep} & BUILT_IN.keys() else None


def _list_notes(asked: Mapping[str, str], methods: list[type[Method]]) -> dict[str, str]:
    parameters = {key: parameter for method in methods for key, parameter in method.parameters_by_name().items()}
    readings = [other_reading(parameters[key], text) for key, text in asked.items() if key in parameters]
    return {"lists": ". ".join(filter(None, readings))} if any(readings) else {}


def _scoring(methods: list[type[Method]], fixed: Params) -> Params:
    """Every arm is scored alike, whatever defaults its own config has."""
    scoring: Params = {}
    for method in methods:
        for key in method.keys_with(Role.SCORING):
            scoring.setdefault(key, fixed.get(key, method.parameters_by_name()[key].default))
    for method in methods:
        for key in method.keys_with(Role.PROTOCOL):
            lacking = [other.name for other in methods if key not in other.parameters_by_name()]
            if lacking and scoring[key] != declarations(method.Config, key)[-1].default:
                setting = f"{key}={scoring[key]}"
                raise BadInput(f"{setting} is for methods like {method.name}, so {lacking[0]} would not compare")
    return scoring


def _take_axis(space: Space, sweep: Sweep, arms: list[Arm], methods: list[type[Method]]) -> Space:
    for role, why in ((Role.SCORING, "defines the score"), (Role.FILE, "names a file")):
        for key in keys_with(methods, role):
            if key in sweep.axis or (key in space and not space[key].single()):
                raise BadInput(f"{key} {why}, so it takes one value; give each value its own --name")
    for arm in arms:
        read_space({key: space[key] for key in sweep.axis}, [arm.method])  # Each must have the axis's keys.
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


def _objective(name: str, methods: list[type[Method]]) -> Objective:
    if name not in OBJECTIVES:
        raise unknown("objective", name, OBJECTIVES)
    for method in methods:
        if name not in method.objectives:
            raise BadInput(
                f"{method.name} has no {OBJECTIVES[name].label} to rank by; choose from {', '.join(method.objectives)}"
            )
    return OBJECTIVES[name]


def _check_configurations(plan: Plan, warm_start: WarmStart | None) -> None:
    """Run the methods' own checks on a spread of the plan's configurations, and on the largest."""
    space = plan.space.varied
    largest: Params = {
        key: choice.high if isinstance(choice, FloatDistribution | IntDistribution) else listed_values(choice)[-1]
        for key, choice in space.items()
    }
    for configuration, arm in [*plan.space.surveyed, *plan.space.arms_at(largest)]:
        with refusing_errors_of(arm.method):
            arm.method.check(arm.method.Config(**configuration.params), plan.data)
        if warm_start:
            warm_start.check(configuration)
