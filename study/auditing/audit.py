"""The end of the confirm stage: strong attacks and the masking checks on both sides of each claim."""

from dataclasses import asdict

from study.analysis.masking import above_chance
from study.analysis.table import Row
from study.analysis.verdict import Verdict
from study.auditing.attacker import Attacker
from study.auditing.models import Checkpoints, Model
from study.auditing.suite import Suite
from study.planning.plan import Plan
from study.storage.ledger import Ledger
from trainables.threat_model import scoring_threat


def trials_to_audit(plan: Plan, ledger: Ledger, verdict: Verdict) -> list[Row]:
    """Return the best trial of the winner and of each other side of a claim, where it lacks an audit of this size."""
    best = verdict.best
    if not (best and best["stage"] == "confirm" and plan.request.confirm_seeds and plan.objective.attacked):
        return []
    audited = {trial: audit.images for trial, audit in ledger.audits.items()}
    size = min(plan.audit_size, len(plan.data.test))
    return [row for row in (best, *verdict.other_sides) if row["checkpoint"] and audited.get(row["trial"], 0) < size]


class Auditor:
    def __init__(self, plan: Plan, ledger: Ledger, verdict: Verdict, trials: list[Row]) -> None:
        assert verdict.best
        self.plan, self.ledger, self.winner, self.trials = plan, ledger, verdict.best, trials
        self.images = plan.data.test.spread(plan.audit_size)
        self.suite, self.models = Suite(scoring_threat(self.winner), self.images), Checkpoints(plan.loadable_methods)
        self.finalists = [arm.best_trial for arm in verdict.confirmed if arm.complete]
        self.stand_ins = [row for arm in verdict.confirmed for row in arm.complete if row["checkpoint"]]
        self.jobs = {row["trial"]: self.suite.curve_jobs(self.models.at(row["checkpoint"])) for row in self.finalists}
        for row in trials:
            self.jobs[row["trial"]] = self.suite.jobs(self.models.at(row["checkpoint"]), self._surrogate(row))
        self.attacker = Attacker(
            [job for own in self.jobs.values() for job in own.values()], self.images, ledger.attacks
        )

    def _surrogate(self, row: Row) -> Model | None:
        """Return the model of another seed of the same arm, or else of another finalist."""
        others = [other for other in self.stand_ins if other["trial"] != row["trial"]]
        similar = [other for other in others if other["arm"] == row["arm"]] or others
        return self.models.at(similar[0]["checkpoint"]) if similar else None

    def record(self) -> None:
        in_order = iter(self.attacker.outcomes())
        outcomes = {trial: {what: next(in_order) for what in own} for trial, own in self.jobs.items()}
        curves = {row["arm"]: self.suite.curve(outcomes[row["trial"]]) for row in self.finalists}
        test, two_losses = self.plan.data.test, self.ledger.definition.value("attack") != "pgd"
        for row in self.trials:
            trial, chance = row["trial"], above_chance(row["test/clean_accuracy"], len(test), test.commonest_share)
            own_curves = curves if trial == self.winner["trial"] else {}
            audit = self.suite.audit(outcomes[trial], trial, chance, own_curves, two_losses)
            self.ledger.append("audit", audit=asdict(audit))
