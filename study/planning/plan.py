"""What a launch is to run, fully resolved."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from search_spaces import Arm, Sweep
from search_spaces.catalogue import BUILT_IN
from study.analysis.suggestions import MAX_TRIALS
from study.base.text import format_value
from study.planning.distributions import Space, grid_size, has_range, label, survey, varied
from study.planning.user_code import refusing_errors_of, source_digest, user_modules
from study.storage.ledger import SOURCE
from study.storage.records import Configuration
from trainables.config import Params, Value
from trainables.data.spectrum import eigenvalues
from trainables.data.splits import Data
from trainables.errors import BadInput
from trainables.hardware import gpu_share
from trainables.method import Method
from trainables.training.compiling import deciding

COMPILE_SHARED, COMPILE_ALONE = 500, 10_000
"""The steps from which a trial is compiled, where trials share their program and where each may need its own.

Building one takes as long as it saves in about 10,000 steps.
"""


def require_within_limit(trials: int, or_more: bool = False) -> None:
    if trials > MAX_TRIALS:
        size = f"over {MAX_TRIALS:,}" if or_more else f"{trials:,}"
        raise BadInput(f"that makes {size} trials and the limit is {MAX_TRIALS:,}; lower --trials or --seeds")


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    sweep: Sweep
    scale: str
    data: Data
    arms: list[Arm]
    """The methods on the axis, with their pins."""
    axis: Space
    """Has the key `method` when the sweep compares several."""
    nuisance: Space
    fitted: Space
    """What TPE fits in the cells that the sweep's `fit` names."""
    fit_budget: int
    fixed: Params
    baselines: list[Arm]
    seeds: int
    trials: int
    confirm_seeds: int
    """0 for no confirm stage."""
    confirm_all: bool
    audit_size: int
    """0 for no audit."""
    defaults: dict[str, int]
    """The scale's own `confirm_seeds` and `audit_size`."""
    prune: bool
    pack: int | None
    """The most trials that the user lets a worker train at once."""
    compiling: str
    gpus: float | None
    """The share of a GPU that the user gave a worker."""
    step_timeout: float | None
    """The seconds that the user lets a trial go without a step."""
    options: dict[str, Any]
    """The launch's own, from which the verdict writes commands."""
    notes: dict[str, str]
    """How the input was understood, by the name of its line in the outline."""
    init: bytes | None
    """The checkpoint that the parameter `init` stands for."""

    @cached_property
    def methods(self) -> dict[str, type[Method]]:
        return {arm.method.name: arm.method for arm in (*self.arms, *self.baselines)}

    @property
    def own_methods(self) -> list[str]:
        """The names of those that the user wrote."""
        return [name for name, method in self.methods.items() if not method.is_built_in()]

    @property
    def sweep_file(self) -> str | None:
        return None if self.options["sweep"] in BUILT_IN else str(Path(self.options["sweep"]).expanduser().resolve())

    @cached_property
    def gpu_share(self) -> float:
        """What its largest model needs."""
        return max(gpu_share(configuration.params) for configuration, _ in self.surveyed)

    @property
    def idle(self) -> dict[str, str]:
        """Each key that the user set or the sweep varies and that changes no trial, with what switches it off."""
        reasons: dict[str, set[str | None]] = defaultdict(set)
        for configuration, arm in self.surveyed:
            params = configuration.params
            switches = arm.method.Config(**params).idle() if arm.method.is_built_in() else {}
            for key in (self.options["settings"] | self.axis).keys() & (params.keys() - arm.pins.keys()):
                reasons[key].add(label({switches[key]: params[switches[key]]}) if key in switches else None)
        return {key: " or ".join(sorted(map(str, why))) for key, why in sorted(reasons.items()) if None not in why}

    @cached_property
    def surveyed(self) -> list[tuple[Configuration, Arm]]:
        return [pair for point in survey(self.axis | self.nuisance | self.fitted) for pair in self.arms_at(point)]

    def arms_at(self, point: Params) -> list[tuple[Configuration, Arm]]:
        """The axis arm's configuration at these values, then each baseline's."""
        on_axis = self.configuration(point)
        arm = next(arm for arm in self.arms if arm.name == on_axis.alias)
        return [(on_axis, arm), *((self.configuration(point, baseline), baseline) for baseline in self.baselines)]

    def compile_from(self, params: Params, on_gpu: bool) -> float:
        """Compiled steps round differently, so this depends neither on the cache nor on what a relaunch can change."""
        # Compiled convolutions are no faster, and no program has run on a GPU.
        if self.compiling != "auto" or on_gpu or params.get("network", "mlp") != "mlp":
            return 0 if self.compiling == "always" else math.inf
        varying = (self.axis | self.nuisance | self.fitted).keys()
        reshaping = any(varying & deciding(m, m.parameters_by_name()).keys() for m in self.methods.values())
        return COMPILE_ALONE if reshaping else COMPILE_SHARED

    def nuisance_of(self, baseline: Arm | None) -> Space:
        """The nuisance parameters that apply to a baseline, or to any axis arm."""
        arms = [baseline] if baseline else self.arms
        free = {key for arm in arms for key in arm.method.parameters_by_name() if key not in arm.pins}
        return {key: choice for key, choice in self.nuisance.items() if key in free}

    def axis_of(self, baseline: Arm) -> list[str]:
        """Axis parameters that a baseline has and does not pin. It is tuned over them too, or it would start behind."""
        return [key for key in self.axis if key in baseline.method.parameters_by_name() and key not in baseline.pins]

    @property
    def _fitted_where(self) -> Mapping[str, Value] | None:
        """None where nothing is left to fit."""
        return self.sweep.fit.where if self.sweep.fit and self.fitted else None

    def fits(self, cell: Params) -> bool:
        """Whether the arm at these axis values has fitted parameters."""
        where = self._fitted_where
        return where is not None and all(format_value(cell[key]) == format_value(value) for key, value in where.items())

    def configuration(self, point: Params, baseline: Arm | None = None, sampled: bool = False) -> Configuration:
        """The configuration at these axis and nuisance values, of which it takes those that apply."""
        arm = baseline or next(arm for arm in self.arms if arm.name == point.get("method", arm.name))
        on_axis = {key: point[key] for key in (self.axis_of(baseline) if baseline else self.axis)}
        fitted = self.fitted if not baseline and self.fits(point) else {}
        tuned = {key: point[key] for key in self.nuisance_of(arm) | fitted}
        name = f"{baseline.name if baseline else ''} {label(on_axis | tuned)}".strip()
        params = self._with_defaults(arm.method, {**on_axis, **tuned, **arm.pins})
        arm_name = baseline.name if baseline else name if sampled and not fitted else label(on_axis)
        return Configuration(name, arm_name, arm.method.name, arm.name, params, baseline is not None, sampled)

    def chosen_values(self, configuration: Configuration) -> Params:
        """Its values without those that its arm pins, which need not lie in the search space."""
        arms = self.baselines if configuration.baseline else self.arms
        pins = next(arm.pins for arm in arms if arm.name == configuration.alias)
        return {key: value for key, value in configuration.values.items() if key not in pins}

    @property
    def most_search_trials(self) -> int:
        """What this launch alone can ask for, counted without listing it."""
        if has_range(self.axis):
            return (1 + len(self.baselines)) * self.trials * self.seeds
        cells = grid_size(self.axis) + sum(
            grid_size({k: self.axis[k] for k in self.axis_of(b)}) for b in self.baselines
        )
        per_cell = self.trials if has_range(self.nuisance) else min(self.trials, grid_size(self.nuisance))
        where = self._fitted_where
        fits = grid_size({key: c for key, c in self.axis.items() if key not in where}) if where is not None else 0
        return ((cells - fits) * per_cell + fits * self.trials * self.fit_budget) * self.seeds

    @cached_property
    def definition(self) -> dict[str, str]:
        """All that must stay the same for a launch to extend a study, in words that a refusal can show."""
        definition = {
            "method": ", ".join(arm.name for arm in self.arms),
            "axis": ", ".join(self.axis),
            "objective": self.sweep.objective,
            "scale": self.scale,
            "data": self.data.name,
            "data fingerprint": self.data.fingerprint(),
            "baselines": ", ".join(b.name for b in self.baselines) or "none",
        }
        for baseline in self.baselines:
            definition[f"baseline {baseline.name}"] = f"{baseline.method.name} {label(baseline.pins)}".strip()
        definition |= {f"arm {arm.name}": f"{arm.method.name} {label(arm.pins)}" for arm in self.arms if arm.pins}
        if modules := user_modules(self.methods.values()):
            definition[SOURCE] = source_digest(modules)
        return definition | self.constants | varied(self.nuisance | self.fitted)

    @property
    def constants(self) -> dict[str, str]:
        """Every parameter that is neither axis nor nuisance, defaults included; by method where those differ."""
        by_key: dict[str, dict[str, str]] = {}
        for name, method in self.methods.items():
            for key, value in self._with_defaults(method, {}).items():
                if key not in self.axis | self.nuisance | self.fitted:
                    by_key.setdefault(key, {})[name] = format_value(value)
        return {
            key: values.popitem()[1] if len(set(values.values())) == 1 else ",".join(map(":".join, values.items()))
            for key, values in by_key.items()
        }

    @cached_property
    def eigenvalues(self) -> list[float]:
        """Of the training data, where they predict the answer: in a study of σ² that is ranked by the ELBO."""
        if self.sweep.objective != "elbo" or "sigma2" not in self.axis:
            return []
        return eigenvalues(self.data, str(self.fixed["preprocessing"]))

    def _with_defaults(self, method: type[Method], values: Params) -> Params:
        known = method.parameters_by_name()
        with refusing_errors_of(method):
            return asdict(method.Config(**{key: value for key, value in (self.fixed | values).items() if key in known}))
