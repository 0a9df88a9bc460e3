"""The answer in a few sentences, under the rules of evidence in docs/evidence.md."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from study.analysis.audits import Audit, audits_in_words, other_side_in_words
from study.analysis.claims import Claim, Margin, claims_in_words, runner_up_in_words, weigh, weigh_runner_up
from study.analysis.doubts import doubts, mishaps
from study.analysis.no_answer import chance, why_no_answer
from study.analysis.ranking import Standing, finalists, group, standings
from study.analysis.rivals import rivalry
from study.analysis.suggestions import RETRAINING, Doubt, more_confirm_seeds, retraining, with_audit, with_confirm_stage
from study.analysis.table import About, Row, Table
from study.analysis.yardsticks import equal_clean_in_words, references_in_words, references_on
from study.base.text import command, format_value, pluralize
from trainables.chance import are_uneven
from trainables.objective import ACCURACIES, ROBUST_ACCURACY, format_metric, metric_label
from trainables.threat_model import L2, threat_named


@dataclass(frozen=True)
class Verdict:
    findings: list[str]
    doubts: list[Doubt]
    best: Row | None = None
    """One trial of the winner."""
    scores: dict[str, float] = field(default_factory=dict)
    """The winner's mean scores: `val/` from the search, `test/` from the confirm stage."""
    margins: list[Margin] = field(default_factory=list)
    confirmed: list[Standing] = field(default_factory=list)
    """The finalists' confirm trials, if the last round confirms this winner."""
    audit: Audit | None = None
    """The audit of the trial `best`."""
    ties: list[str] = field(default_factory=list)
    """The arms that tie with the winner on validation."""
    settled: bool = False
    """Whether a race found nothing plausibly better, or an even grid told every other arm from the winner."""
    references: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each reference's clean and robust accuracy: on the test split if the winner is confirmed, else on validation."""
    runner_up: Margin | None = None
    """The winner minus the runner-up, whose arm stands in `baseline`."""
    is_undecided: bool = False
    """Whether a claim over a baseline calls for the next planned look."""
    other_sides: list[Row] = field(default_factory=list)
    """The best confirm trial of each side of a claim but the winner."""
    other_audits: dict[str, Audit] = field(default_factory=dict)
    """The audits of those trials, by arm."""
    retrain: str | None = None
    """The command that trains the winner alone, for longer."""

    @property
    def sentences(self) -> list[str]:
        return [*self.findings, *(doubt.sentence for doubt in self.doubts)]

    def __str__(self) -> str:
        doubted = (f"{sentence}\n    {remedy}" if remedy else sentence for sentence, remedy in self.doubts)
        offer = [f"{RETRAINING}\n    {self.retrain}"] if self.retrain else []
        return "\n".join([*self.findings, *doubted, *offer])


def judge(table: Table) -> Verdict:
    about = table.about
    ranked = standings(table.rows, about.objective)
    leaders, where = finalists(ranked), f"{about.scale} scale, {about.data}"

    ended = sum(row["stage"] == "search" and row["state"] != "unfinished" for row in table.rows)
    if ended < about.search_trials or (about.budget and not about.race):
        progress = f"No claim yet: {ended} of {about.search_trials} search trials have ended."
        if about.budget:
            progress = f"No claim yet: the race has not ended, after {pluralize(ended, 'trial')}."
        early = [Doubt(progress, command(about.options)), *mishaps(table)]
        if not leaders:
            return Verdict([f"No answer yet ({where}): no configuration on the axis has a score to lead with."], early)
        findings = [f"Leader so far ({where}): {leaders[0].configuration}.", *_scores_in_words(leaders[0], about)]
        return Verdict(findings, early, leaders[0].best_trial, _scores(leaders[0], "val"))
    if not leaders:
        finding, causes = why_no_answer(ranked, about)
        return Verdict([finding], [*causes, *mishaps(table)])

    winner, confirmed = leaders[0], _confirmed(table, leaders[0])
    if confirmed and 2 * sum(row["at_chance"] for row in confirmed[0].rows) > len(confirmed[0].complete):
        finding = f"No answer: {winner.configuration} led the search, but when trained again {confirmed[0].mishaps}."
        return Verdict([f"{finding} {chance(about)}"], list(mishaps(table)))

    floors = f", with {about.objective.floors_in_words()} on validation" if about.objective.floors else ""
    findings, scores = [f"Best ({where}): {winner.configuration}{floors}."], _scores(winner, "val")
    best = (confirmed[0] if confirmed and confirmed[0].complete else winner).best_trial
    claims, runner_up = weigh(confirmed, ranked, table), weigh_runner_up(confirmed, ranked, table)
    audits, other_sides = {audit.trial: audit for audit in about.audits}, _other_sides(claims, confirmed)
    audit = audits.get(best["trial"])
    other_audits = {row["arm"]: audits[row["trial"]] for row in other_sides if row["trial"] in audits}
    if confirmed:
        scores |= _scores(confirmed[0], "test") | ({"test/worst_case_accuracy": audit.worst_case} if audit else {})
        findings += [*_scores_in_words(confirmed[0], about), *audits_in_words(audit), *claims_in_words(claims, about)]
        measured = [claim.theirs for claim in claims if claim.margin and claim.ours is confirmed[0]]
        findings += equal_clean_in_words(confirmed[0], [side for side in measured if side.baseline])
        findings += [other_side_in_words(arm, other) for arm, other in other_audits.items()]
        findings += _reversed_by_audits(claims, {winner.arm: audit, **other_audits})
        if about.confirm_all and "method" in about.axis:
            findings += _costs_in_words(confirmed)
        if runner_up:
            findings.append(runner_up_in_words(runner_up, about))
        unsure = list(_weak_evidence(best, claims, audit, about))
    else:
        findings += _scores_in_words(winner, about)
        sentence = "No claim: it is unconfirmed, and the best validation score of a search runs high."
        unsure = [Doubt(sentence, with_confirm_stage(about))]
    if best["checkpoint"] is None:
        again = with_confirm_stage(about) if best["stage"] == "confirm" else command(about.options)
        unsure.insert(0, Doubt("Its checkpoint is missing or damaged; launching again trains that trial anew.", again))
    split = "test" if confirmed else "val"
    findings += references_in_words(confirmed[0] if confirmed else winner, split, about)
    rivals = rivalry(winner, ranked, about)
    findings += rivals.findings
    all_doubts = [*unsure, *doubts(winner, confirmed, ranked, rivals, table), *mishaps(table)]
    margins = [claim.margin for claim in claims if claim.margin]
    return Verdict(
        findings,
        all_doubts,
        best,
        scores,
        margins,
        confirmed,
        audit,
        rivals.ties,
        rivals.settled,
        references_on(split, about),
        runner_up=runner_up.margin if runner_up else None,
        is_undecided=any(claim.is_undecided for claim in claims),
        other_sides=other_sides,
        other_audits=other_audits,
        retrain=retraining(about, best),
    )


def finalist_trials(table: Table) -> list[Standing]:
    """Each finalist's trials, the winner's first: those of the confirm stage, where it has any that are complete."""
    leaders = finalists(standings(table.rows, table.about.objective))
    confirmed = _confirmed(table, leaders[0]) if leaders else []
    if confirmed and not confirmed[0].complete:
        confirmed[0] = leaders[0]
    return [standing for standing in confirmed or leaders if standing.complete]


def best_trials(table: Table) -> list[Row]:
    return [standing.best_trial for standing in finalist_trials(table)]


def _costs_in_words(confirmed: list[Standing]) -> Iterator[str]:
    if costs := [f"{side.arm} {fmean(seconds):.3g}" for side in confirmed if (seconds := side.values("seconds"))]:
        yield f"Seconds of training for one trial: {', '.join(costs)}."


def _other_sides(claims: list[Claim], confirmed: list[Standing]) -> list[Row]:
    arms = {side.arm for claim in claims for side in (claim.ours, claim.theirs)}
    return [side.best_trial for side in confirmed[1:] if side.arm in arms and side.complete]


def _reversed_by_audits(claims: list[Claim], audits: dict[str, Audit | None]) -> Iterator[str]:
    for claim in claims:
        ours, theirs, margin = audits.get(claim.ours.arm), audits.get(claim.theirs.arm), claim.margin
        if (
            ours
            and theirs
            and margin
            and not claim.is_undecided
            and claim.ours.objective.terms == ROBUST_ACCURACY.terms
        ):
            lead = ours.worst_case - theirs.worst_case
            if lead * margin.mean <= 0:
                yield (
                    f"The audits do not bear out the margin of {margin.arm} over {margin.baseline}: "
                    f"in the worst case it is {100 * lead:+.1f} points."
                )


def _weak_evidence(best: Row, claims: list[Claim], audit: Audit | None, about: About) -> Iterator[Doubt]:
    if audit is None and about.objective.attacked:
        sentence = "No stronger attack has audited it, so it is not called robust and not registered."
        yield Doubt(sentence, with_audit(about) if best["stage"] == "confirm" else None)
    if undecided := [claim for claim in claims if claim.is_undecided]:
        yield _unseen_margin(undecided, about)


def _unseen_margin(undecided: list[Claim], about: About) -> Doubt:
    sentence = f"With {pluralize(about.confirm_seeds, 'confirm seed')}, a real margin can go unseen."
    if about.next_look:
        return Doubt(f"{sentence} The look at {about.next_look} seeds has not ended.", command(about.options))
    if all(claim.is_limited_by_images for claim in undecided):
        images = about.definition.value("test_size")
        return Doubt(f"With {images:,} test images, a real margin can go unseen; more seeds would hardly help.")
    return Doubt(sentence, more_confirm_seeds(about))


def _confirmed(table: Table, winner: Standing) -> list[Standing]:
    """The last round, winner first, if it is this winner's and has ended. A partial round claims nothing."""
    about = table.about
    if not about.rounds or about.rounds[-1][0] != winner.configuration:
        return []
    ended = [row for row in table.rows if row["round"] == len(about.rounds) and row["state"] != "unfinished"]
    if not about.confirm_seeds or len(ended) < len(about.rounds[-1]) * about.confirm_seeds:
        return []
    groups = group(ended, about.objective)
    return [groups[name] for name in about.rounds[-1]]


def _scores(standing: Standing, split: str) -> dict[str, float]:
    """Return the stated means, or nothing where a lost seed leaves no mean, as under the ELBO."""
    keys = [f"{split}/{name}" for name in standing.objective.stated]
    scores = {key: standing.mean(key) for key in keys if all(key in row for row in standing.complete)}
    return scores if all(map(math.isfinite, scores.values())) else {}


def _scores_in_words(standing: Standing, about: About) -> Iterator[str]:
    """A search's standing is given on validation, and a confirm round's on the test split."""
    if standing.rows[0]["stage"] == "search":
        split, opening = "val", f"On validation, over {pluralize(len(standing.rows), 'seed')}"
    else:
        split, opening = "test", f"On the test split, over {pluralize(len(standing.rows), 'fresh seed')}"
    scores = _scores(standing, split)
    if not (scores and standing.complete):
        yield f"{opening}: no score, because {standing.mishaps}."
        return
    objective = about.objective
    means = {key.partition("/")[2]: mean for key, mean in scores.items()}
    phrases = []
    if objective.metric not in ACCURACIES:
        phrases.append(f"{objective.label} {objective.format(means.pop(objective.metric))}")
    if objective.is_elbo and "collapse_percent" in means:
        pixels, collapsed = about.definition.value("preprocessing"), means.pop("collapse_percent")
        phrases[0] += f" nats ({pixels} pixels), {collapsed:.0f}% of latents collapsed"
    if objective.attacked:
        clean, robust = map(means.pop, ACCURACIES)
        phrases.append(f"clean accuracy {clean:.3f}, robust accuracy {robust:.3f} ({_attack_in_words(about)})")
    phrases += [f"{metric_label(name)} {format_metric(name, mean)}" for name, mean in means.items()]
    lost = f"; {standing.mishaps}" if standing.mishaps else ""
    if standing.complete != standing.rows:
        lost += ", and a lost seed counts as 0"
    yield f"{opening}: {'; '.join(phrases)}{lost}."
    if objective.attacked and are_uneven(sizes := about.class_sizes(split)):
        sentence = f"The classes are uneven: always naming the commonest scores {max(sizes) / sum(sizes):.3f}"
        keys = [f"{split}/balanced_accuracy", f"{split}/balanced_robust_accuracy"]
        if all(key in row for key in keys for row in standing.complete):
            clean, robust = map(standing.mean, keys)
            sentence += f". Its balanced accuracy, the mean over classes, is {clean:.3f} clean and {robust:.3f} robust"
        yield f"{sentence}."


def _attack_in_words(about: About) -> str:
    eps, steps, norm = map(about.definition.value, ("eps", "attack_steps", "norm"))
    losses = "" if about.definition.value("attack") == "pgd" else " on two losses"
    radius = "L2 eps" if threat_named(norm) is L2 else "eps"
    return f"PGD{losses}, {radius} {format_value(eps)}, {steps} steps"
