"""The configurations that a study can train: its arms, what varies in them, and what is fixed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

from search_spaces import Arm
from study.base.text import format_value, label, split_key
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
    """One that is a single arm's own is named `ARM.KEY`, and takes the place of a shared `KEY` there."""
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
        baselines = [(self.configuration(point, baseline), baseline) for baseline in self.baselines]
        return [(self.configuration(point), self.arm_at(point)), *baselines]

    def arm_at(self, point: Params) -> Arm:
        return next(arm for arm in self.arms if arm.name == point.get("method", arm.name))

    def nuisance_of(self, arm: Arm | None) -> Space:
        """Return the nuisance parameters that apply to an arm, or with None, to any arm on the axis."""
        tuned: set[str] = set()
        for each in [arm] if arm else self.arms:
            free = each.method.parameters_by_name().keys() - each.pins.keys()
            tuned.update(key for key in self.grid_nuisance_of(each) if split_key(key)[1] in free)
        return {key: choice for key, choice in self.nuisance.items() if key in tuned}

    def grid_nuisance_of(self, arm: Arm) -> Space:
        """Return what an even grid draws this arm's points from. Keys that it lacks stay, so that points are shared."""
        return {
            key: choice
            for key, choice in self.nuisance.items()
            if split_key(key)[0] in ("", arm.name) and f"{arm.name}.{key}" not in self.nuisance
        }

    def axis_of(self, baseline: Arm) -> list[str]:
        """Return the axis keys that a baseline has no values of its own for. Untuned in those, it would be behind."""
        free = baseline.method.parameters_by_name().keys() - baseline.pins.keys()
        return [key for key in self.axis if key in free and f"{baseline.name}.{key}" not in self.nuisance]

    def fits(self, cell: Params) -> bool:
        """Whether the arm at these axis values has fitted parameters."""
        if not self.fitted:
            return False
        return all(format_value(cell[key]) == format_value(value) for key, value in self.fitted_where.items())

    def configuration(self, point: Params, baseline: Arm | None = None, sampled: bool = False) -> Configuration:
        """Return the configuration at these axis and nuisance values, of which it takes those that apply."""
        arm = baseline or self.arm_at(point)
        on_axis = {key: point[key] for key in (self.axis_of(baseline) if baseline else self.axis)}
        fitted = self.fitted if not baseline and self.fits(point) else {}
        varied = on_axis | {key: point[key] for key in self.nuisance_of(arm) | fitted}
        chosen = {split_key(key)[1]: value for key, value in varied.items()}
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
            varied=list(varied),
        )

    def with_defaults(self, method: type[Method], values: Params) -> Params:
        """Return all of a method's parameters: these values, else the fixed ones, else its defaults."""
        known = method.parameters_by_name()
        given = {key: value for key, value in (self.fixed[method.name] | values).items() if key in known}
        with refusing_errors_of(method):
            return asdict(method.Config(**given))
