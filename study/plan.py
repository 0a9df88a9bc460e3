"""What a launch is to run, fully resolved."""

import ast
import inspect
import sys
from dataclasses import asdict, dataclass
from functools import cached_property
from hashlib import sha256
from types import ModuleType

from search_spaces import Baseline, Sweep
from study.ledger import Configuration
from study.space import Space, label, spell, varied
from trainables.config import Params
from trainables.data.spectrum import eigenvalues
from trainables.data.splits import Data
from trainables.method import Method


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    sweep: Sweep
    scale: str
    data: Data
    axis: Space
    """Has the key `method` when the sweep compares several."""
    nuisance: Space
    fixed: Params
    baselines: list[Baseline]
    seeds: int
    trials: int
    confirm_seeds: int
    """0 for no confirm stage."""
    confirm_all: bool
    init: bytes | None
    """The checkpoint that the parameter `init` stands for."""

    @cached_property
    def methods(self) -> dict[str, type[Method]]:
        return {method.name: method for method in (*self.sweep.methods, *(b.method for b in self.baselines))}

    @property
    def user_modules(self) -> list[ModuleType]:
        """Where the methods that are not built in, and their parents, are defined."""
        classes = [c for method in self.methods.values() for c in method.__mro__ if issubclass(c, Method)]
        return [sys.modules[name] for name in sorted({c.__module__ for c in classes if not c.is_built_in()})]

    def nuisance_of(self, baseline: Baseline | None) -> Space:
        """The nuisance parameters that apply to a baseline, or to any axis arm."""
        arms = [baseline] if baseline else map(Baseline, self.sweep.methods)
        free = {key for arm in arms for key in arm.method.parameters_by_name() if key not in arm.pins}
        return {key: choice for key, choice in self.nuisance.items() if key in free}

    def axis_of(self, baseline: Baseline) -> list[str]:
        """Axis parameters that a baseline has and does not pin. It is tuned over them too, or it would start behind."""
        return [key for key in self.axis if key in baseline.method.parameters_by_name() and key not in baseline.pins]

    def configuration(self, point: Params, baseline: Baseline | None = None, sampled: bool = False) -> Configuration:
        """The configuration at these axis and nuisance values, of which it takes those that apply."""
        arm = baseline or Baseline(self.methods[str(point.get("method", self.sweep.methods[0].name))])
        on_axis = {key: point[key] for key in (self.axis_of(baseline) if baseline else self.axis)}
        tuned = {key: point[key] for key in self.nuisance_of(arm)}
        name = f"{baseline.arm if baseline else ''} {label(on_axis | tuned)}".strip()
        params = self._with_defaults(arm.method, {**on_axis, **tuned, **arm.pins})
        arm_name = baseline.arm if baseline else name if sampled else label(on_axis)
        return Configuration(name, arm_name, arm.method.name, params, baseline=baseline is not None, sampled=sampled)

    @cached_property
    def definition(self) -> dict[str, str]:
        """All that must stay the same for a launch to extend a study, in words that a refusal can show."""
        definition = {
            "method": ", ".join(method.name for method in self.sweep.methods),
            "axis": ", ".join(self.axis),
            "objective": self.sweep.objective,
            "scale": self.scale,
            "data": self.data.name,
            "data fingerprint": self.data.fingerprint(),
            "baselines": ", ".join(b.arm for b in self.baselines) or "none",
        }
        for baseline in self.baselines:
            definition[f"baseline {baseline.arm}"] = f"{baseline.method.name} {label(baseline.pins)}".strip()
        if self.user_modules:
            definition["source of the method"] = _source_digest(self.user_modules)
        return definition | self.constants | varied(self.nuisance)

    @property
    def constants(self) -> dict[str, str]:
        """Every parameter that is neither axis nor nuisance, defaults included; by method where those differ."""
        by_key: dict[str, dict[str, str]] = {}
        for name, method in self.methods.items():
            for key, value in self._with_defaults(method, {}).items():
                if key not in self.axis and key not in self.nuisance:
                    by_key.setdefault(key, {})[name] = spell(value)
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
        return asdict(method.Config(**{key: value for key, value in (self.fixed | values).items() if key in known}))


def _source_digest(modules: list[ModuleType]) -> str:
    """Of the code alone: comments, layout and the `Sweep(...)` statement, whose axis may grow, are left out."""
    statements = [ast.unparse(node) for module in modules for node in ast.parse(inspect.getsource(module)).body]
    code = [text for text in statements if "Sweep(" not in text.partition("\n")[0]]
    return sha256("\n".join(code).encode()).hexdigest()[:12]
