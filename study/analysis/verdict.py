"""The answer in a few sentences, under the rules of evidence in docs/evidence.md."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from study.analysis.doubts import Doubt, doubts, mishaps
from study.analysis.intervals import binomial_interval, holm_intervals, paired, sampling_error
from study.analysis.phrases import command, count
from study.analysis.ranking import Standing, finalists, group, standings
from study.analysis.table import About, Audit, Row, Table


@dataclass(frozen=True)
class Margin:
    """An arm minus a baseline on the test split, with its 95% interval."""

    arm: str
    baseline: str
    mean: float
    low: float
    high: float
    seeds: int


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
    """Of `best`."""

    @property
    def sentences(self) -> list[str]:
        return [*self.findings, *(doubt.sentence for doubt in self.doubts)]

    def __str__(self) -> str:
        doubted = (f"{sentence}\n    {remedy}" if remedy else sentence for sentence, remedy in self.doubts)
        return "\n".join([*self.findings, *doubted])


def judge(table: Table) -> Verdict:
    about = table.about
    ranked = standings(table.rows, about.objective)
    if not (leaders := finalists(ranked)):
        return Verdict(["No answer: no configuration on the axis has completed."], list(mishaps(table)))
    winner = leaders[0]
    scores = _scores(winner, "val")
    where = f"{about.scale} scale, {about.data}"
    on_validation = f"On validation, over {count(len(winner.rows), 'seed')}: {_in_words(winner, 'val', about)}."

    ended = sum(row["stage"] == "search" and row["state"] != "unfinished" for row in table.rows)
    if ended < about.search_trials:
        early = Doubt(
            f"No claim yet: {ended} of {about.search_trials} search trials have ended.", command(about.options)
        )
        findings = [f"Leader so far ({where}): {winner.configuration}.", on_validation]
        return Verdict(findings, [early, *mishaps(table)], winner.best_trial, scores)

    findings, confirmed = [f"Best ({where}): {winner.configuration}."], _confirmed(table, winner)
    best = (confirmed[0] if confirmed and confirmed[0].complete else winner).best_trial
    audit, margins = next((audit for audit in about.audits if audit.trial == best["trial"]), None), []
    if confirmed:
        scores |= _scores(confirmed[0], "test") | ({"test/worst_case_accuracy": audit.worst_case} if audit else {})
        fresh = count(len(confirmed[0].rows), "fresh seed")
        findings.append(f"On the test split, over {fresh}: {_in_words(confirmed[0], 'test', about)}.")
        margins = _margins(confirmed, about)
        findings += [*_audited(audit), *_claims(confirmed, margins, about)]
        unsure: Iterable[Doubt] = _weak_evidence(confirmed, margins, audit, about)
    else:
        findings.append(on_validation)
        sentence = "No claim: it is unconfirmed, and the best validation score of a search runs high."
        unsure = [Doubt(sentence, command(about.options, no_confirm=False))]
    all_doubts = [*unsure, *doubts(winner, confirmed, ranked, table), *mishaps(table)]
    return Verdict(findings, all_doubts, best, scores, margins, confirmed, audit)


def _weak_evidence(
    confirmed: list[Standing], margins: list[Margin], audit: Audit | None, about: About
) -> Iterator[Doubt]:
    if audit is None and about.objective != "elbo":
        sentence = "No stronger attack has audited it, so it is not called robust and not registered."
        yield Doubt(sentence, command(about.options, audit_size=None, no_confirm=False))
    if len(margins) < len(_pairs(confirmed, about)) or any(margin.low <= 0 <= margin.high for margin in margins):
        more = command(about.options, confirm_seeds=max(3, 2 * about.confirm_seeds), no_confirm=False)
        yield Doubt(f"With {count(about.confirm_seeds, 'confirm seed')}, a real margin can go unseen.", more)


def _audited(audit: Audit | None) -> Iterator[str]:
    if audit is None:
        return
    low, high = binomial_interval(audit.worst_case, audit.images)
    yield (
        f"Audit of its best checkpoint on {audit.images:,} test images: clean {audit.accuracies['clean']:.3f}, "
        f"PGD {audit.accuracies['pgd']:.3f}, worst case {audit.worst_case:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"with strong PGD and AutoAttack{'; it passes the masking checks' * audit.passed}."
    )
    failed = {check["name"]: check["finding"] for check in audit.checks if not check["passed"]}
    if "chance" in failed:
        yield f"It has collapsed to chance ({failed['chance']}), so it is not registered."
    elif failed:
        yield (
            f"It fails {len(failed)} of the checks for gradient masking ({'; '.join(failed.values())}). "
            "Do not trust its PGD figures or their margins; it is not registered."
        )


def _confirmed(table: Table, winner: Standing) -> list[Standing]:
    """The last round, winner first, if it is this winner's and has ended. A partial round claims nothing."""
    about = table.about
    if not about.rounds or about.rounds[-1][0] != winner.configuration:
        return []
    ended = [row for row in table.rows if row["round"] == len(about.rounds) and row["state"] != "unfinished"]
    if len(ended) < len(about.rounds[-1]) * about.confirm_seeds:
        return []
    # A crash says nothing about a configuration, and as a baseline's zero it would flatter the winner.
    groups = group((row for row in ended if row["state"] != "failed"), about.objective)
    groups = {name: found for name, found in groups.items() if math.isfinite(found.mean(f"test/{about.objective}"))}
    return [groups[name] for name in about.rounds[-1] if name in groups] if winner.configuration in groups else []


def _pairs(confirmed: list[Standing], about: About) -> list[tuple[Standing, Standing]]:
    """Each arm that makes a claim, with each baseline."""
    claimants = [standing for standing in confirmed if not standing.baseline] if about.confirm_all else confirmed[:1]
    return [(ours, theirs) for theirs in confirmed if theirs.baseline for ours in claimants]


def _margins(confirmed: list[Standing], about: About) -> list[Margin]:
    key, images = f"test/{about.objective}", int(about.definition["test_size"])
    differences = {
        (ours.arm, theirs.arm): difference
        for ours, theirs in _pairs(confirmed, about)
        if (difference := paired(ours.by_seed(key), theirs.by_seed(key), images))
    }
    most = math.inf if about.objective == "elbo" else 1.0  # that two accuracies can differ by
    intervals = [(max(low, -most), min(high, most)) for low, high in holm_intervals(list(differences.values()))]
    return [Margin(*arms, d.mean, *ends, d.n) for (arms, d), ends in zip(differences.items(), intervals, strict=True)]


def _claims(confirmed: list[Standing], margins: list[Margin], about: About) -> Iterator[str]:
    images, by_elbo = int(about.definition["test_size"]), about.objective == "elbo"
    scale, unit = (1, "nats") if by_elbo else (100, "points")
    what = unit if by_elbo else f"{unit} of {about.objective.replace('_', ' ')}"
    level = "95% interval" if len(margins) == 1 else "Holm-corrected 95% interval"
    by_arms, errors = {(margin.arm, margin.baseline): margin for margin in margins}, []
    for ours, theirs in _pairs(confirmed, about):
        subject = f"{ours.arm} ({_briefly(ours)}) against" if about.confirm_all else "Against"
        subject += f" {theirs.arm} ({_briefly(theirs)})"
        if not (margin := by_arms.get((ours.arm, theirs.arm))):
            yield f"{subject}: no interval and no claim with under two paired seeds."
            continue
        if by_elbo:
            errors.append(1.96 * math.hypot(ours.mean("test/elbo_error"), theirs.mean("test/elbo_error")))
        else:
            errors.append(sampling_error([arm.mean(f"test/{about.objective}") for arm in (ours, theirs)], images))
        finding = "better" if margin.low > 0 else "worse" if margin.high < 0 else "no effect found"
        mean, low, high = (f"{scale * value:+.1f}" for value in (margin.mean, margin.low, margin.high))
        yield f"{subject}: {finding}, {mean} {what} ({level} {low} to {high})."
    if errors:
        yield f"Intervals cover seeds; having {images:,} test images adds up to ±{scale * max(errors):.1f} {unit}."


def _scores(standing: Standing, split: str) -> dict[str, float]:
    names = ("elbo", "collapse_percent") if standing.objective == "elbo" else ("clean_accuracy", "robust_accuracy")
    return {f"{split}/{name}": standing.mean(f"{split}/{name}") for name in names}


def _in_words(standing: Standing, split: str, about: About) -> str:
    first, second = _scores(standing, split).values()
    if about.objective == "elbo":
        return f"ELBO {first:.1f} nats ({about.definition['preprocessing']} pixels), {second:.0f}% of latents collapsed"
    attack = f"PGD, eps {about.definition['eps']}, {about.definition['attack_steps']} steps"
    return f"clean accuracy {first:.3f}, robust accuracy {second:.3f} ({attack})"


def _briefly(standing: Standing) -> str:
    first, second = _scores(standing, "test").values()
    return f"ELBO {first:.1f}" if standing.objective == "elbo" else f"clean {first:.3f}, robust {second:.3f}"
