"""The even grid that some requests ask for. Its size is also a race's usual budget."""

from collections.abc import Iterator
from itertools import product

from optuna.distributions import CategoricalDistribution

from study.analysis.suggestions import MAX_TRIALS
from study.base.text import label
from study.planning.distributions import Space, as_space, grid_size, has_range, points
from study.planning.search_space import SearchSpace
from study.storage.records import Configuration, Request
from trainables.errors import BadInput


class Grid:
    def __init__(self, space: SearchSpace, requests: list[Request]) -> None:
        self.space, self.requests = space, requests
        self.seeds = max(request.seeds for request in requests)
        self.ranges = self._ranges()
        self.listed: dict[str, Configuration] = {}
        for configuration in self._listed_configurations():
            self.listed[configuration.name] = configuration
            self.require_within_limit(len(self.listed))

    @property
    def trials(self) -> int:
        """How many it has where no two ranges share a configuration."""
        configurations = len(self.listed) + sum(len(points(space, count)) for space, count in self.ranges)
        self.require_within_limit(configurations)
        return configurations * self.seeds

    def require_within_limit(self, configurations: int) -> None:
        if configurations * self.seeds > MAX_TRIALS:
            raise BadInput(f"that makes over {MAX_TRIALS:,} trials, which is the limit; lower --trials or --seeds")

    def _listed_configurations(self) -> Iterator[Configuration]:
        """Every grid cell that is asked for and every baseline, each with the same nuisance points."""
        space, budget = self.space, min(MAX_TRIALS + 1, max(request.trials for request in self.requests))
        drawn = {arm.name: points(space.grid_nuisance_of(arm), budget) for arm in (*space.arms, *space.baselines)}
        self.require_within_limit(max(map(len, drawn.values())))
        # A launch that resumes repeats an axis.
        for axis in {str(request.axis): as_space(request.axis) for request in self.requests}.values():
            if has_range(axis):
                for arm in space.baselines:
                    for point in points(space.grid_nuisance_of(arm) | axis, budget):
                        yield space.configuration(point, arm)
                continue
            self.require_within_limit(grid_size(axis))
            for baseline, cell in product([None, *space.baselines], points(axis, grid_size(axis))):
                if baseline or not space.fits(cell):
                    arm = baseline or space.arm_at(cell)
                    yield from (space.configuration(cell | point, baseline) for point in drawn[arm.name])

    def _ranges(self) -> list[tuple[Space, int]]:
        """Each space that TPE searches, with the most configurations that are asked of it."""
        ranges: dict[str, tuple[Space, int]] = {}
        for request in sorted(self.requests, key=lambda request: request.trials):
            axis, nuisance = as_space(request.axis), self.space.nuisance_of(None)
            if has_range(axis):
                ranges[str(axis)] = axis | nuisance, min(MAX_TRIALS + 1, request.trials)
            elif self.space.fitted:
                for cell in filter(self.space.fits, points(axis, min(MAX_TRIALS + 1, grid_size(axis)))):
                    one_cell: Space = {key: CategoricalDistribution([value]) for key, value in cell.items()}
                    count = min(MAX_TRIALS + 1, request.trials * self.space.fit_budget)
                    ranges[label(cell)] = one_cell | nuisance | self.space.fitted, count
        return list(ranges.values())
