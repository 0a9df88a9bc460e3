"""The attacks of an audit on one model, and what their outcomes show."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from study.analysis.audits import Audit
from study.analysis.masking import Check, masking_checks
from study.auditing.attacker import Job
from study.auditing.models import Model
from trainables.attacks.catalogue import ATTACKS
from trainables.attacks.job import Outcome
from trainables.data.splits import Split
from trainables.threat_model import ThreatModel

RADII = (0.25, 0.5, 1, 2, 4)
"""The radii of the report's curves, as multiples of the audit's own."""

What = str | float
"""An attack's name, or a radius for PGD."""


class Suite:
    def __init__(self, threat: ThreatModel, images: Split) -> None:
        self.threat, self.images, self.shape = threat, images, tuple(images.images.shape[1:])
        self.unlimited = threat.unlimited_radius(self.shape)
        self.radii = sorted({min(self.unlimited, threat.radius * factor) for factor in RADII})

    @staticmethod
    def attacks(threat: ThreatModel) -> list[str]:
        return ["fgsm", "pgd", "pgd-strong", "pgd-long", threat.margin_attack, "autoattack", "square", "noise"]

    def jobs(self, model: Model, surrogate: Model | None) -> dict[What, Job]:
        jobs: dict[What, Job] = {
            name: Job(model, name, ATTACKS[name], self.threat) for name in self.attacks(self.threat)
        }
        if surrogate:
            jobs["transfer"] = Job(model, "transfer", ATTACKS["transfer"], self.threat, surrogate)
        return jobs | self.curve_jobs(model) | {self.unlimited: self._pgd(model, self.unlimited)}

    def curve_jobs(self, model: Model) -> dict[What, Job]:
        return {radius: self._pgd(model, radius) for radius in self.radii}

    def curve(self, outcomes: Mapping[What, Outcome]) -> list[float]:
        attacked = [outcomes[radius] for radius in self.radii]
        return np.mean([attacked[0].clean, *(outcome.robust[0] for outcome in attacked)], axis=1).tolist()

    def audit(
        self,
        outcomes: Mapping[What, Outcome],
        trial: int,
        chance: Check,
        curves: dict[str, list[float]],
        two_losses: bool = True,
    ) -> Audit:
        """Only a winner's audit has `curves`. `two_losses` says whether the study's score attacked the margin too."""
        strong = outcomes["pgd-strong"]
        robust = {name: outcome.robust[0] for name, outcome in outcomes.items() if isinstance(name, str)}
        by_radius = {radius: outcomes[radius].robust[0] for radius in (*self.radii, self.unlimited)}
        flat = np.logical_and(strong.flat, strong.clean).tolist()
        checks = masking_checks(robust, {0.0: strong.clean} | by_radius, flat, self.images.commonest_share, two_losses)
        return Audit(
            trial=trial,
            images=len(self.images),
            eps=self.threat.radius,
            norm=self.threat.norm,
            accuracies={name: float(np.mean(flags)) for name, flags in {"clean": strong.clean, **robust}.items()},
            worst_case=float(np.all(list(robust.values()), axis=0).mean()),
            checks=[asdict(check) for check in (chance, *checks)],
            settings={name: dict(ATTACKS[name].settings) for name in robust},
            warnings=outcomes["autoattack"].warnings,
            radii=[0, *self.radii],
            curves=curves,
            examples={**strong.examples, "shape": self.shape} if curves else {},
            is_of_winner=bool(curves),
        )

    def _pgd(self, model: Model, radius: float) -> Job:
        return Job(model, "pgd", ATTACKS["pgd"], self.threat.with_radius(radius))
