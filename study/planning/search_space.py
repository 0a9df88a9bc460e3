"""The configurations that a study can train: its arms, what varies in them, and what is fixed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

from search_spaces import Arm
from study.base.text import format_value, label
from study.planning.distributions import Space, survey
from study.planning.user_code import refusing_errors_of
from study.storage.records import Configuration
from trainables.config import Params, Value
from trainables.method import Method


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    arms: list[Arm]
    """The methods on the axis, with their pins."""
    baselines: list[Arm]
    axis: Space
    """It has the key `method` when the sweep compares several."""
    nuisance: Space
    fitted: Space
    """What TPE fits in the cells that have the values `fitted_where`."""
    fitted_where: Mapping[str, Value]
    fit_budget: int
    fixed: dict[str, Params]
    """For each method, the values that take the place of its defaults."""

    @cached_property
    def methods(self) -> dict[str, type[Method]]:
        return {arm.method.name: arm.method for arm in (*self.arms, *self.baselines)}

    @property
    def varied(self) -> Space:
        return self.axis | self.nuisance | self.fitted

    @cached_property
    def surveyed(self) -> list[tuple[Configuration, Arm]]:
        """A few configurations from all over the space, each with its arm."""
        return [pair for point in survey(self.varied) for pair in self.arms_at(point)]

    def arms_at(self, point: Params) -> list[tuple[Configuration, Arm]]:
        """Return the axis arm's configuration at these values, and then each baseline's."""
        on_axis = self.configuration(point)
        arm = next(arm for arm in self.arms if arm.name == on_axis.alias)
        return [(on_axis, arm), *((self.configuration(point, baseline), baseline) for baseline in self.baselines)]

    def nuisance_of(self, baseline: Arm | None) -> Space:
        """Return the nuisance parameters that apply to a baseline, or with None, to any arm on the axis."""
        arms = [baseline] if baseline else self.arms
        free = {key for arm in arms for key in arm.method.parameters_by_name() if key not in arm.pins}
        return {key: choice for key, choice in self.nuisance.items() if key in free}

    def axis_of(self, baseline: Arm) -> list[str]:
        """Return the axis keys that a baseline has and does not pin. Untuned in those, it would start behind."""
        return [key for key in self.axis if key in baseline.method.parameters_by_name() and key not in baseline.pins]

    def fits(self, cell: Params) -> bool:
        """Whether the arm at these axis values has fitted parameters."""
        if not self.fitted:
            return False
        return all(format_value(cell[key]) == format_value(value) for key, value in self.fitted_where.items())

    def configuration(self, point: Params, baseline: Arm | None = None, sampled: bool = False) -> Configuration:
        """Return the configuration at these axis and nuisance values, of which it takes those that apply."""
        arm = baseline or next(arm for arm in self.arms if arm.name == point.get("method", arm.name))
        on_axis = {key: point[key] for key in (self.axis_of(baseline) if baseline else self.axis)}
        fitted = self.fitted if not baseline and self.fits(point) else {}
        chosen = on_axis | {key: point[key] for key in self.nuisance_of(arm) | fitted}
        from_range = sampled and not fitted
        if baseline:
            name, arm_name = f"{baseline.name} {label(chosen)}".strip(), baseline.name
        else:
            name, arm_name = label(chosen), label(chosen if from_range else on_axis)
        return Configuration(
            name=name,
            arm=arm_name,
            method=arm.method.name,
            alias=arm.name,
            params=self.with_defaults(arm.method, {**chosen, **arm.pins}),
            baseline=baseline is not None,
            sampled=sampled,
            from_range=from_range,
            varied=list(chosen),
        )

    def with_defaults(self, method: type[Method], values: Params) -> Params:
        """Return all of a method's parameters: these values, else the fixed ones, else its defaults."""
        known = method.parameters_by_name()
        given = {key: value for key, value in (self.fixed[method.name] | values).items() if key in known}
        with refusing_errors_of(method):
            return asdict(method.Config(**given))
