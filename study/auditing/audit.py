"""The end of the confirm stage: strong attacks and the masking checks on both sides of each claim."""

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
from trainables.attacks.job import Outcome
from trainables.threat_model import scoring_threat

AT_THE_RADIUS = ("fgsm", "pgd", "pgd-strong", "pgd-long", "cw-linf", "autoattack", "square", "noise")
RADII = (0.25, 0.5, 1, 2, 4)
"""The radii of the report's curves, as multiples of the study's own."""
Key = tuple[int, str | float]


def trials_to_audit(plan: Plan, ledger: Ledger, verdict: Verdict) -> list[Row]:
    """Return the best trial of the winner and of each other side of a claim, where it lacks an audit of this size."""
    best = verdict.best
    if not (best and best["stage"] == "confirm" and plan.request.confirm_seeds and plan.objective.attacked):
        return []
    audited = {trial: audit.images for trial, audit in ledger.audits.items()}
    size = min(plan.audit_size, len(plan.data.test))
    return [row for row in (best, *verdict.other_sides) if row["checkpoint"] and audited.get(row["trial"], 0) < size]


class Auditor:
    """A job's key is a trial's number, with an attack's name or with a radius for PGD."""

    def __init__(self, plan: Plan, ledger: Ledger, verdict: Verdict, trials: list[Row]) -> None:
        assert verdict.best
        self.plan, self.ledger, self.winner, self.trials = plan, ledger, verdict.best, trials
        self.threat = scoring_threat(self.winner)
        self.images = plan.data.test.spread(plan.audit_size)
        self.unlimited = self.threat.unlimited_radius(plan.data.shape)
        self.radii = sorted({min(self.unlimited, self.threat.radius * factor) for factor in RADII})
        self.finalists = [arm.best_trial for arm in verdict.confirmed if arm.complete]
        self.stand_ins = [row for arm in verdict.confirmed for row in arm.complete if row["checkpoint"]]
        self.jobs = dict(self._jobs())
        self.attacker = Attacker(self.jobs.values(), plan.methods, self.images, ledger.attacks)

    def _jobs(self) -> Iterator[tuple[Key, Job]]:
        for row in self.trials:
            trial, checkpoint = row["trial"], Path(row["checkpoint"])
            for name in AT_THE_RADIUS:
                yield (trial, name), Job(checkpoint, name, ATTACKS[name], self.threat)
            if surrogate := self._surrogate(row):
                yield (trial, "transfer"), Job(checkpoint, "transfer", ATTACKS["transfer"], self.threat, surrogate)
            yield from self._pgd_jobs(row, [*self.radii, self.unlimited])
        for row in self.finalists:
            yield from self._pgd_jobs(row, self.radii)

    def _pgd_jobs(self, row: Row, radii: list[float]) -> Iterator[tuple[Key, Job]]:
        for radius in radii:
            job = Job(Path(row["checkpoint"]), "pgd", ATTACKS["pgd"], self.threat.with_radius(radius))
            yield (row["trial"], radius), job

    def _surrogate(self, row: Row) -> Path | None:
        """Return the checkpoint of another seed of the same arm, or else of another finalist."""
        others = [other for other in self.stand_ins if other["trial"] != row["trial"]]
        similar = [other for other in others if other["arm"] == row["arm"]] or others
        return Path(similar[0]["checkpoint"]) if similar else None

    def record(self) -> None:
        outcomes = dict(zip(self.jobs, self.attacker.outcomes(), strict=True))
        for row in self.trials:
            self.ledger.append("audit", audit=asdict(self._audit(row, outcomes)))

    def _audit(self, row: Row, outcomes: dict[Key, Outcome]) -> Audit:
        own = {what: outcome for (trial, what), outcome in outcomes.items() if trial == row["trial"]}
        strong, is_of_winner = own["pgd-strong"], row["trial"] == self.winner["trial"]
        robust = {name: outcome.robust[0] for name, outcome in own.items() if isinstance(name, str)}
        by_radius = {0.0: strong.clean} | {radius: own[radius].robust[0] for radius in (*self.radii, self.unlimited)}
        test, flat = self.plan.data.test, np.logical_and(strong.flat, strong.clean).tolist()
        two_losses = self.ledger.definition.value("attack") != "pgd"
        checks = [
            above_chance(row["test/clean_accuracy"], len(test), test.commonest_share),
            *masking_checks(robust, by_radius, flat, self.images.commonest_share, two_losses),
        ]

        def curve(finalist: Row) -> list[float]:
            attacked = [outcomes[finalist["trial"], radius] for radius in self.radii]
            return np.mean([attacked[0].clean, *(outcome.robust[0] for outcome in attacked)], axis=1).tolist()

        return Audit(
            trial=row["trial"],
            images=len(self.images),
            eps=self.threat.radius,
            norm=self.threat.norm,
            accuracies={name: float(np.mean(flags)) for name, flags in {"clean": strong.clean, **robust}.items()},
            worst_case=float(np.all(list(robust.values()), axis=0).mean()),
            checks=[asdict(check) for check in checks],
            settings={name: dict(ATTACKS[name].settings) for name in robust},
            warnings=own["autoattack"].warnings,
            radii=[0, *self.radii],
            curves={finalist["arm"]: curve(finalist) for finalist in self.finalists} if is_of_winner else {},
            examples={**strong.examples, "shape": self.plan.data.shape} if is_of_winner else {},
            is_of_winner=is_of_winner,
        )
