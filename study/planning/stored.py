"""Going on with a stored study.

What the user has not stated stays as the study has it, and what they change is refused.
A recipe, a default or a new parameter of a later release therefore changes no study that exists.
"""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from search_spaces import Arm, Sweep
from study.analysis.definition import FINGERPRINT, SOURCE, ArmDefinition, Definition
from study.planning import settings
from study.planning.distributions import Space, as_distribution, as_space
from study.planning.format_1_digest import format_1_digest
from study.planning.plan import Plan
from study.planning.user_code import method_digest
from study.storage.history import History
from study.storage.ledger import Ledger
from study.storage.records import Record
from trainables.config import KINDS, Params, Role, kind
from trainables.errors import BadInput
from trainables.method import METHODS, Method


@dataclass(frozen=True)
class Kept:
    """The values that a stored study decides."""

    tuned: Space = field(default_factory=dict)
    fixed: dict[str, Params] = field(default_factory=dict)
    """These are keyed by the method's name."""
    without_init: Collection[str] = ()
    """The methods that started afresh while others took a checkpoint, as most did in format 1."""

    @property
    def keys(self) -> set[str]:
        return {*self.tuned, *self.shared}

    @property
    def shared(self) -> Params:
        """The fixed values of all methods together, which is enough for those that define the score."""
        return {key: value for params in self.fixed.values() for key, value in params.items()}


def built_in_as_stored(sweep: Sweep, history: History, typed: Collection[str]) -> Sweep:
    """Return a built-in sweep with the arms, the axis and the sizes that it had when the study was launched."""
    definition, stated = history.definition, {*typed, *history.launches[0].stated}
    scale = sweep.scales[definition.scale]
    recipe = sweep.settings_at(definition.scale)

    # The recipe's values are those of the latest launch in which the user did not give their own.
    axis: dict[str, Any] = {}
    sizes: dict[str, Any] = {}
    for launch in history.launches:
        for key, dimension in launch.request.axis.items():
            if key != "method" and key in launch.options["settings"]:
                axis.setdefault(key, recipe.get(key, as_distribution(dimension)))
            elif key != "method":
                axis[key] = as_distribution(dimension)
        for name in ("seeds", "trials", "confirm_seeds"):
            if not launch.options.get(name) and (size := getattr(launch.request, name)):
                sizes[name] = size

    baselines: list[Any] = [_as_arm(baseline) for baseline in definition.baselines]
    if "baselines" in stated:
        names = {baseline.name for baseline in baselines}
        baselines += [baseline for baseline in sweep.baselines if baseline.name not in names]
    data = scale.data if history.launches[0].options.get("data") else definition.data
    own = {key: value for key, value in recipe.items() if key in stated and key not in axis}
    return replace(
        sweep,
        method=[_as_arm(arm) for arm in definition.arms],
        baselines=baselines,
        axis=axis,
        nuisance={},
        objective=definition.objective.terms,
        at_least=definition.objective.floors,
        confirm_all=history.launches[-1].confirm_all,
        scales={definition.scale: replace(scale, **sizes, data=data, settings=own, arms={})},
    )


def _as_arm(arm: ArmDefinition) -> Arm:
    return Arm(METHODS[arm.method], arm.pins, arm.name)


def kept_values(history: History, methods: Mapping[str, type[Method]], stated: Collection[str]) -> Kept:
    """Return the study's values for the keys that the user has `stated` neither now nor when it began."""
    definition = _with_every_parameter(history.definition, methods)
    free = {*stated, *history.launches[0].stated}
    for method in methods.values():
        # A study has the sizes that its data gave, and a set to pretrain on is cut by the caps.
        if set(stated) & set(method.keys_with(Role.FILE)):
            free.update(method.keys_with(Role.SIZE))
        free.update(method.keys_with(Role.FILE))

    fixed: dict[str, Params] = {name: {} for name in methods}
    for name, params in definition.fixed.items():
        parameters = methods[name].parameters_by_name() if name in methods else {}
        for key in (params.keys() & parameters.keys()) - free:
            if kind(parameters[key]) in KINDS and _has_our_default(methods[name], key):
                fixed[name][key] = settings.value(parameters[key], str(params[key]))
    afresh = [name for name, params in definition.fixed.items() if params.get("init") == "none"]
    tuned = as_space({key: tuned for key, tuned in definition.tuned.items() if key not in free})
    return Kept(tuned, fixed, afresh if len(afresh) < len(definition.fixed) else ())


def _has_our_default(method: type[Method], key: str) -> bool:
    """A default in the user's own `Config` is theirs to state."""
    declaring = next(config for config in method.Config.__mro__ if key in inspect.get_annotations(config))
    return method.is_built_in() or declaring.__module__.startswith("trainables.")


def _with_every_parameter(definition: Definition, methods: Mapping[str, type[Method]]) -> Definition:
    """A parameter that came after the study takes the value that reproduces the behaviour from before it."""
    fixed = dict(definition.fixed)
    for name in fixed.keys() & methods.keys():
        unvaried = methods[name].parameters_by_name().keys() - {*definition.axis, *definition.tuned}
        fixed[name] = {key: value for key, value in methods[name].upgraded(fixed[name]).items() if key in unvaried}
    return replace(definition, fixed=fixed)


def stored_digest(history: History, methods: Collection[type[Method]]) -> str | None:
    """Return the study's digest of the user's code, by today's rule if the code is still what it was."""
    if history.format == 1 and history.definition.source == format_1_digest(methods):
        return method_digest(methods)
    return history.definition.source


def require_same_study(plan: Plan, ledger: Ledger) -> None:
    """Refuse to mix trials that were run on other terms. The user's code may change until it has given a result."""
    if not ledger.id:
        return
    stored = _with_every_parameter(ledger.definition, plan.methods)
    before = replace(stored, source=stored_digest(ledger, plan.loadable_methods.values())).in_words()
    now = plan.definition.in_words()
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    has_results = any(record.state in ("complete", "pruned") for record in _own_trials(plan, ledger))
    if not changed or (changed == [SOURCE] and plan.own_methods and not has_results):
        _require_same_kind(plan, ledger)
        return
    if ledger.first_format == 1 and plan.data.path and FINGERPRINT in changed and "data" not in changed:
        understood = "; ".join(plan.data.left_out) or f"{len(plan.data.class_sizes)} classes"
        raise BadInput(
            f"the study '{ledger.folder.name}' cannot be extended, because {plan.data.name} now gives other splits "
            f"({understood}). Unless its files have changed, the release that began the study read them wrongly; "
            "choose another --name"
        )
    changes = "; ".join(f"{key} was {before.get(key, 'unset')}, now {now.get(key, 'unset')}" for key in changed)
    raise BadInput(f"the study '{ledger.folder.name}' was launched differently ({changes}); choose another --name")


def _require_same_kind(plan: Plan, ledger: Ledger) -> None:
    if ledger.launches and ledger.launches[0].request.is_race != plan.request.is_race:
        kind_then = "an even grid, which takes no --budget" if plan.request.is_race else "a race"
        raise BadInput(f"the study '{ledger.folder.name}' is {kind_then}; choose another --name")


def trials_of_changed_code(plan: Plan, ledger: Ledger) -> list[Record]:
    """Return the trials that must start afresh because the user has mended their method."""
    if ledger.id and stored_digest(ledger, plan.loadable_methods.values()) != plan.definition.source:
        return _own_trials(plan, ledger)
    return []


def _own_trials(plan: Plan, ledger: Ledger) -> list[Record]:
    return [record for record in ledger.records if record.slot.configuration.method in plan.own_methods]
