"""A sweep and a launch's flags, checked and resolved into what to run."""

import ast
import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from hashlib import sha256
from types import ModuleType
from typing import Any

from search_spaces import Baseline, Sweep
from search_spaces.sweep import Setting
from study import settings
from study.ledger import Configuration
from study.results import COLUMNS
from study.space import Space, describe, grid_size, has_range, label, listed_values, spell
from trainables.config import SCORING, SIZES, Params
from trainables.data.named import load_data
from trainables.data.splits import Data
from trainables.errors import BadInput, unknown
from trainables.method import Method

OBJECTIVES = ("robust_accuracy", "clean_accuracy")
FLAGS = ("seeds", "trials", "confirm_seeds", "data", "scale")
MAX_TRIALS = 100_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    sweep: Sweep
    scale: str
    data: Data
    axis: Space
    nuisance: Space
    fixed: Params
    baselines: list[Baseline]
    seeds: int
    trials: int
    confirm_seeds: int
    """0 for no confirm stage."""

    @property
    def methods(self) -> dict[str, type[Method]]:
        return {method.name: method for method in (self.sweep.method, *(b.method for b in self.baselines))}

    @property
    def user_modules(self) -> list[ModuleType]:
        """Where the methods that are not built in, and their parents, are defined."""
        classes = [c for method in self.methods.values() for c in method.__mro__ if issubclass(c, Method)]
        return [sys.modules[name] for name in sorted({c.__module__ for c in classes if not c.is_built_in()})]

    def nuisance_of(self, baseline: Baseline | None) -> Space:
        """The nuisance parameters that apply to a baseline, or to the axis arms."""
        arm = baseline or Baseline(self.sweep.method)
        free = arm.method.parameters_by_name().keys() - arm.pins.keys()
        return {key: choice for key, choice in self.nuisance.items() if key in free}

    def configuration(self, varied: Params, baseline: Baseline | None = None, sampled: bool = False) -> Configuration:
        """The configuration with these axis and nuisance values."""
        if baseline:
            arm, name = baseline.arm, f"{baseline.arm} {label(varied)}".strip()
        else:
            name = label({key: varied[key] for key in self.axis | self.nuisance_of(None)})
            arm = name if sampled else label({key: varied[key] for key in self.axis})
        method = baseline.method if baseline else self.sweep.method
        params = self._with_defaults(method, varied | (_pins(baseline) if baseline else {}))
        return Configuration(name, arm, method.name, params, baseline=baseline is not None, sampled=sampled)

    @cached_property
    def definition(self) -> dict[str, str]:
        """All that must stay the same for a launch to extend a study, in words that a refusal can show."""
        definition = {
            "method": self.sweep.method.name,
            "axis": ", ".join(self.axis),
            "objective": self.sweep.objective,
            "scale": self.scale,
            "data": self.data.name,
            "data fingerprint": self.data.fingerprint(),
            "baselines": ", ".join(f"{b.arm} {label(_pins(b))}".strip() for b in self.baselines) or "none",
        }
        for baseline in self.baselines:
            definition[f"method of {baseline.arm}"] = baseline.method.name
        if self.user_modules:
            definition["source of the method"] = _source_digest(self.user_modules)
        return definition | {key: spell(value) for key, value in self.constants.items()} | self.varied(self.nuisance)

    @property
    def constants(self) -> Params:
        """Every parameter that is neither axis nor nuisance, defaults included."""
        constants: Params = {}
        for method in reversed(self.methods.values()):
            constants |= self._with_defaults(method, {})
        return {key: value for key, value in constants.items() if key not in self.axis | self.nuisance}

    @staticmethod
    def varied(space: Space) -> dict[str, str]:
        return {key: describe(choice) for key, choice in space.items()}

    def _with_defaults(self, method: type[Method], values: Params) -> Params:
        known = method.parameters_by_name()
        return asdict(method.Config(**{key: value for key, value in (self.fixed | values).items() if key in known}))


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
    if sweep.objective not in OBJECTIVES:
        raise unknown("objective", sweep.objective, OBJECTIVES)
    preset = sweep.scales[scale]
    asked = settings.split_settings(typed)
    for flag in FLAGS:
        if flag in asked:
            raise BadInput(f"{flag} is not a parameter; use --{flag.replace('_', '-')} {asked[flag]}")
    declared = [b if isinstance(b, Baseline) else Baseline(b) for b in sweep.baselines]
    baselines = _chosen_baselines(declared, asked.pop("baselines", None))

    checked_in = {**sweep.nuisance, **sweep.axis, **preset.settings}
    space = _space(checked_in, sweep.method, declared) | _space(asked, sweep.method, baselines)
    _space({key: space[key] for key in sweep.axis}, sweep.method, [])  # the axis must be the method's own
    for key in SCORING:
        if key in sweep.axis or (key in space and not space[key].single()):
            raise BadInput(
                f"{key} defines the score, so it takes one value; launch a study with its own --name for each"
            )
    axis = {key: space.pop(key) for key in sweep.axis}
    if not axis:
        raise BadInput("the sweep has no axis; give it one, such as axis={'rho': [0.9, 0.99]}")
    nuisance = {key: space[key] for key in sorted(space) if not space[key].single()}
    fixed: Params = {key: listed_values(choice)[0] for key, choice in space.items() if choice.single()}

    seeds = seeds or preset.seeds
    trials = trials or max(preset.trials, grid_size(nuisance))  # by default every listed value is tried
    points_per_arm = trials if has_range(axis | nuisance) else min(trials, grid_size(nuisance))
    size = ((1 if has_range(axis) else grid_size(axis)) + len(baselines)) * points_per_arm * seeds
    if size > MAX_TRIALS:
        raise BadInput(f"that is {size:,} trials and the limit is {MAX_TRIALS:,}; lower --trials or --seeds")

    defaults = sweep.method.parameters_by_name()
    # Every arm is scored alike, whatever defaults a baseline's own config has.
    scoring: dict[str, Any] = {key: fixed.get(key, defaults[key].default) for key in SCORING}
    loaded = load_data((data or preset.data).strip().lower(), {key: scoring[key] for key in SIZES}, required=asked)
    qualifiers = [part for part, usual in ((scale, "quick"), (loaded.name, preset.data)) if part != usual]
    return Plan(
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
    )


def _chosen_baselines(declared: list[Baseline], typed: str | None) -> list[Baseline]:
    names = [baseline.arm for baseline in declared]
    if len(set(names)) < len(names):
        raise BadInput(f"two baselines share a name ({', '.join(names)}); give each Baseline its own")
    chosen = names if typed is None else settings.split_list(typed)
    for arm in chosen:
        if arm.lower() not in ["none", *map(str.lower, names)]:
            raise unknown("baseline", arm, [*names, "none"])
    return [baseline for baseline in declared if baseline.arm.lower() in map(str.lower, chosen)]


def _space(given: Mapping[str, Setting], method: type[Method], baselines: Sequence[Baseline]) -> Space:
    """Check each setting against every method that has its key."""
    configs = [m.parameters_by_name() for m in (*(baseline.method for baseline in baselines), method)]
    keys = sorted({key for config in configs for key in config})
    if reserved := set(keys) & {*COLUMNS, *FLAGS, "baselines"}:
        raise BadInput(f"a method may not have a parameter named {reserved.pop()}: that name is taken")
    if strangers := [key for key in given if key not in keys]:
        raise unknown("key", strangers[0], keys)
    return {key: settings.distribution(c[key], setting) for key, setting in given.items() for c in configs if key in c}


def _pins(baseline: Baseline) -> Params:
    if scoring := set(baseline.pins) & set(SCORING):
        raise BadInput(f"the baseline {baseline.arm} may not pin {scoring.pop()}, which defines the score")
    return {key: listed_values(choice)[0] for key, choice in _space(baseline.pins, baseline.method, []).items()}


def _source_digest(modules: list[ModuleType]) -> str:
    """Of the code alone: comments, layout and the `Sweep(...)` statement, whose axis may grow, are left out."""
    statements = [ast.unparse(node) for module in modules for node in ast.parse(inspect.getsource(module)).body]
    code = [text for text in statements if "Sweep(" not in text.partition("\n")[0]]
    return sha256("\n".join(code).encode()).hexdigest()[:12]
