"""From a sweep and a launch's flags to a plan, or to a refusal."""

from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution

from search_spaces import Sweep
from search_spaces.catalogue import BUILT_IN
from study.analysis.suggestions import audit_images
from study.planning import settings
from study.planning.arm_settings import by_arm_names
from study.planning.arms import CHOICES, FLAGS, checked_arm, keys_with
from study.planning.budgets import requested_budget
from study.planning.commas import other_reading
from study.planning.distributions import as_dimensions, grid_size, listed_values
from study.planning.objectives import read_objective
from study.planning.plan import Execution, Origin, Plan
from study.planning.radii import refuse_unlimited_radii
from study.planning.rehearsal import rehearse
from study.planning.resolving import resolve
from study.planning.stored import built_in_as_stored
from study.planning.user_code import refusing_errors_of
from study.planning.warm_start import WarmStart
from study.storage.ledger import Ledger
from study.storage.records import Request
from study.storage.store import Store
from trainables.config import Params, Role
from trainables.data.named import DataSource, data_name
from trainables.errors import BadInput, unknown
from trainables.method import Method
from trainables.objective import ROBUST_ACCURACY


def make_plan(
    sweep_name: str,
    sweep: Sweep,
    *,
    scale: str = "quick",
    data: DataSource | None = None,
    typed: Sequence[str] = (),
    objective: str | None = None,
    at_least: Sequence[str] = (),
    seeds: int | None = None,
    trials: int | None = None,
    budget: str | None = None,
    confirm_seeds: int | None = None,
    audit_size: int | None = None,
    name: str | None = None,
    store: Store | None = None,
    options: Mapping[str, Any] | None = None,
    rehearsed: bool = True,
    **execution: Any,
) -> Plan:
    """Resolve a launch, or raise `BadInput`. None takes the scale's own value, or that of the study in `store`."""
    if scale not in sweep.scales:
        raise unknown("scale", scale, sweep.scales)
    asked = split_typed(typed, sweep)
    options = {"sweep": sweep_name, **(options or {}), "settings": asked}
    is_built_in = options["sweep"] in BUILT_IN
    if name is None:
        name = _usual_name(sweep_name, sweep, scale, data)
    stored = _stored_study(store, name, options["sweep"], scale)
    race_budget = requested_budget(budget, stored, seeds, trials)
    if stored and is_built_in:
        sweep = built_in_as_stored(sweep, stored, asked)
    preset = sweep.scales[scale]
    chosen_objective = read_objective(objective or sweep.objective, sweep.at_least, at_least)
    resolved = resolve(sweep, scale, asked, preset.data if data is None else data, stored, is_built_in)
    space = resolved.space

    notes = _list_notes(asked, list(space.methods.values()))
    if chosen_objective != ROBUST_ACCURACY:
        floors = f", with {chosen_objective.floors_in_words()}" if chosen_objective.floors else ""
        extreme = "highest" if chosen_objective.maximised else "lowest"
        notes["objective"] = f"the {extreme} {chosen_objective.label}{floors}"
    if chosen_objective.attacked:
        notes["radius"] = resolved.radii_in_words
    usual_audit_size = audit_images(scale) if preset.audit_size is None else preset.audit_size
    # By default every listed value is tried.
    listed = max(grid_size(space.grid_nuisance_of(arm)) for arm in (*space.arms, *space.baselines))
    plan = Plan(
        name=name,
        question=sweep.question,
        objective=chosen_objective,
        scale=scale,
        data=resolved.data,
        init=resolved.warm_start.content if resolved.warm_start else None,
        weights_folder=resolved.weights_folder,
        space=space,
        request=Request(
            axis=as_dimensions(space.axis),
            seeds=seeds if seeds and not race_budget else preset.seeds,
            trials=trials or max(preset.trials, listed),
            confirm_seeds=preset.confirm_seeds if confirm_seeds is None else confirm_seeds,
            budget=race_budget,
            plans_looks=confirm_seeds is None,
            best_seeds=seeds if seeds and race_budget else 1,
        ),
        confirm_all=sweep_name.startswith("compare_") if sweep.confirm_all is None else sweep.confirm_all,
        audit_size=usual_audit_size if audit_size is None else audit_size,
        references=_wants_references(asked) and chosen_objective.attacked,
        execution=Execution(**execution),
        origin=Origin(
            options=options,
            stated=resolved.stated,
            defaults={"confirm_seeds": preset.confirm_seeds, "audit_size": usual_audit_size},
            notes=notes,
        ),
    )
    _check_configurations(plan, resolved.warm_start)
    if rehearsed:
        rehearse(plan)
    return plan


def split_typed(typed: Sequence[str], sweep: Sweep) -> dict[str, str]:
    """Return each key of `--set`, spelled as the sweep spells it, with its unparsed value."""
    arms, baselines = [checked_arm(arm) for arm in sweep.members], [checked_arm(arm) for arm in sweep.baselines]
    methods = [arm.method for arm in (*arms, *baselines)]
    keys = [key for method in methods for key in method.parameters_by_name()]
    asked = settings.split_settings(typed, [*keys, *FLAGS, *CHOICES, "method"], keys_with(methods, Role.FILE))
    for flag in (*FLAGS, "objective", "at_least"):
        if flag in asked and flag not in keys:
            raise BadInput(f"{flag} is not a parameter; use --{flag.replace('_', '-')} {asked[flag]}")
    return by_arm_names(asked, arms, baselines, sweep.axis)


def _wants_references(asked: Mapping[str, str]) -> bool:
    choice = asked.get("references", "all").lower()
    if choice not in ("all", "none"):
        raise unknown("value of references", choice, ["all", "none"])
    return choice == "all"


def _usual_name(sweep_name: str, sweep: Sweep, scale: str, data: DataSource | None) -> str:
    """The sweep's name, then the scale and the data where they are not the usual ones."""
    parts = [sweep_name] if scale == "quick" else [sweep_name, scale]
    usual_data = sweep.scales[scale].data
    name = data_name(usual_data if data is None else data)
    if name != usual_data and (data is not None or isinstance(usual_data, str)):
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
        refuse_unlimited_radii(configuration.params, arm.method, plan.data)
        if warm_start:
            warm_start.check(configuration)
