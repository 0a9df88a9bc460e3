"""The end of the confirm stage: strong attacks and the masking checks on the checkpoint that a study offers."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from study.analysis.audits import Audit
from study.analysis.masking import above_chance, masking_checks
from study.analysis.table import Row
from study.analysis.verdict import Verdict
from study.auditing.attacker import Attacker, Job
from study.planning.plan import Plan
from study.storage.ledger import Ledger
from trainables.attacks.catalogue import ATTACKS
from trainables.threat_model import scoring_threat

AT_THE_RADIUS = ("fgsm", "pgd", "pgd-strong", "pgd-long", "autoattack", "square", "noise")
RADII = (0.25, 0.5, 1, 2, 4)
"""The radii of the report's curves, as multiples of the study's own."""


def is_due(plan: Plan, verdict: Verdict) -> bool:
    best = verdict.best
    if not (best and best["stage"] == "confirm" and plan.request.confirm_seeds and plan.objective.attacked):
        return False
    return (verdict.audit.images if verdict.audit else 0) < min(plan.audit_size, len(plan.data.test))


class Auditor:
    def __init__(self, plan: Plan, ledger: Ledger, verdict: Verdict) -> None:
        assert verdict.best
        self.plan, self.ledger, self.best = plan, ledger, verdict.best
        self.threat, self.checkpoint = scoring_threat(self.best), Path(self.best["checkpoint"])
        self.images = plan.data.test.spread(plan.audit_size)
        self.unlimited = self.threat.unlimited_radius(plan.data.shape)
        self.radii = sorted({min(self.unlimited, self.threat.radius * factor) for factor in RADII})
        self.arms = {arm.arm: arm.best_trial for arm in verdict.confirmed if arm.complete}
        others = (row for arm in verdict.confirmed for row in arm.complete if row["trial"] != self.best["trial"])
        similar = (row for row in others if row["checkpoint"])
        self.jobs = dict(self._jobs(next(similar, None)))
        self.attacker = Attacker(self.jobs.values(), plan.methods, self.images, ledger.attacks)

    def _jobs(self, similar: Row | None) -> Iterator[tuple[object, Job]]:
        """Yield keys and jobs. A key is an attack's name, for the winner, or an arm and a radius, for the curves."""
        for name in AT_THE_RADIUS:
            yield name, Job(self.checkpoint, name, ATTACKS[name], self.threat)
        if similar:  # another seed of the winner, where there is one
            surrogate = Path(similar["checkpoint"])
            yield "transfer", Job(self.checkpoint, "transfer", ATTACKS["transfer"], self.threat, surrogate)
        for arm, row in self.arms.items():
            radii = set(self.radii)
            if arm == self.best["arm"]:
                radii.add(self.unlimited)
            for radius in radii:
                yield (
                    (arm, radius),
                    Job(Path(row["checkpoint"]), "pgd", ATTACKS["pgd"], self.threat.with_radius(radius)),
                )

    def record(self) -> None:
        outcomes = dict(zip(self.jobs, self.attacker.outcomes(), strict=True))
        strong = outcomes["pgd-strong"]
        robust = {key: outcome.robust[0] for key, outcome in outcomes.items() if isinstance(key, str)}
        by_radius = {0.0: strong.clean}
        for radius in (*self.radii, self.unlimited):
            by_radius[radius] = outcomes[self.best["arm"], radius].robust[0]
        test, flat = self.plan.data.test, np.logical_and(strong.flat, strong.clean).tolist()
        checks = [
            above_chance(self.best["test/clean_accuracy"], len(test), test.commonest_share),
            *masking_checks(robust, by_radius, flat, self.images.commonest_share),
        ]

        def curve(arm: str) -> list[float]:
            attacked = [outcomes[arm, radius] for radius in self.radii]
            return np.mean([attacked[0].clean, *(outcome.robust[0] for outcome in attacked)], axis=1).tolist()

        audit = Audit(
            trial=self.best["trial"],
            images=len(self.images),
            eps=self.threat.radius,
            norm=self.threat.norm,
            accuracies={name: float(np.mean(flags)) for name, flags in {"clean": strong.clean, **robust}.items()},
            worst_case=float(np.all(list(robust.values()), axis=0).mean()),
            checks=[asdict(check) for check in checks],
            settings={name: dict(ATTACKS[name].settings) for name in robust},
            warnings=outcomes["autoattack"].warnings,
            radii=[0, *self.radii],
            curves={arm: curve(arm) for arm in self.arms},
            examples={**strong.examples, "shape": self.plan.data.shape},
        )
        self.ledger.append("audit", audit=asdict(audit))
