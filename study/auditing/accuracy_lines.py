"""From the attacks' per-image outcomes to the lines of `study.evaluate`'s table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from study.analysis.intervals import binomial_interval
from study.auditing.attack_choice import AttackChoice
from study.auditing.attacker import Job
from study.auditing.targets import Target
from trainables.attacks.catalogue import Limit
from trainables.attacks.job import Outcome
from trainables.attacks.libraries import STANDARD_CLASSES
from trainables.threat_model import ThreatModel

CLEAN, WORST_CASE = "clean", "worst-case"


@dataclass(frozen=True, kw_only=True)
class Line:
    """One checkpoint's accuracy under one attack, with its 95% interval. `--json` prints these fields."""

    checkpoint: str
    arm: str
    trial: int | None
    attack: str
    norm: str
    eps: float | None
    accuracy: float
    low: float
    high: float
    images: int
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TargetResults:
    """The finished attacks on one checkpoint."""

    target: Target
    classes: int
    done: Sequence[tuple[Job, Outcome]]

    def lines(self, choice: AttackChoice) -> Iterator[Line]:
        _, first_outcome = self.done[0]
        yield self._line(CLEAN, first_outcome.clean, {})
        for threat in choice.threats:
            yield from self._within(threat)
        for job, outcome in self.done:
            if job.attack.limit is Limit.NEAREST:
                yield from self._by_distance(job, outcome, choice.distances)
            elif job.attack.limit is Limit.OWN:
                yield self._without_radius(job, outcome)

    def _within(self, threat: ThreatModel) -> Iterator[Line]:
        """Yield a line for each attack under `threat`, and one for their per-image worst case."""
        done = [(job, outcome) for job, outcome in self.done if job.attack.limit is Limit.BALL and job.threat == threat]
        for job, outcome in done:
            name, details = job.name, dict[str, Any](job.attack.settings)
            if name == "autoattack" and self.classes < STANDARD_CLASSES:
                name = "autoattack-custom"
            if outcome.warnings:
                details["warnings"] = outcome.warnings
            yield self._line(name, outcome.robust, details, threat.symbol, threat.radius)
        if done:
            withstood_all = np.all([outcome.robust[0] for _, outcome in done], axis=0)
            yield self._line(WORST_CASE, withstood_all, {}, threat.symbol, threat.radius)

    def _by_distance(self, job: Job, outcome: Outcome, limits: Sequence[float]) -> Iterator[Line]:
        """An image counts as robust at a distance if the nearest mistake that was found lies beyond it."""
        to_a_mistake = np.where(outcome.robust[0], math.inf, outcome.distances)
        median = float(np.median(to_a_mistake[outcome.clean])) if any(outcome.clean) else math.inf
        details = {**job.attack.settings, "median_distance": median if math.isfinite(median) else None}
        for limit in limits:
            yield self._line(job.name, (to_a_mistake > limit) & outcome.clean, details, "L2", limit)

    def _without_radius(self, job: Job, outcome: Outcome) -> Line:
        details = dict(job.attack.settings)
        if job.attack.draws > 1:
            details |= {"draws": job.attack.draws, "deviation": float(np.mean(outcome.robust, axis=1).std())}
        return self._line(job.name, outcome.robust, details)

    def _line(
        self, attack: str, flags: ArrayLike, details: dict[str, Any], norm: str = "", eps: float | None = None
    ) -> Line:
        """`flags` is `[images]`, or `[draws, images]`."""
        right = np.asarray(flags)
        accuracy, images = float(right.mean()), right.shape[-1]
        low, high = binomial_interval(accuracy, images)
        return Line(
            checkpoint=str(self.target.checkpoint),
            arm=self.target.name,
            trial=self.target.trial,
            attack=attack,
            norm=norm,
            eps=eps,
            accuracy=accuracy,
            low=low,
            high=high,
            images=images,
            details=details,
        )
