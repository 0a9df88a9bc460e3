"""The answer in a few sentences, under the rules of evidence in docs/evidence.md."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from study.analysis.intervals import holm_intervals, paired, sampling_error, ties
from study.analysis.ranking import Standing, best_per_arm, finalists, group, standings
from study.analysis.table import About, Row, Table

MOST_NAMED = 6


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
    sentences: list[str]
    best: Row | None = None
    """One trial of the winner."""
    scores: dict[str, float] = field(default_factory=dict)
    """The winner's mean scores: `val/` from the search, `test/` from the confirm stage."""
    margins: list[Margin] = field(default_factory=list)
    confirmed: list[Standing] = field(default_factory=list)
    """The finalists' confirm trials, if the last round confirms this winner."""


def judge(table: Table) -> Verdict:
    about = table.about
    ranked = standings(table.rows, about.objective)
    if not (leaders := finalists(ranked)):
        return Verdict(["No answer: no configuration on the axis has completed.", *_mishaps(table)])
    winner = leaders[0]
    scores = _scores(winner, "val")
    where = f"{about.scale} scale, {about.data}"
    on_validation = f"On validation, over {_seeds(len(winner.rows))}: {_in_words(winner, 'val', about)}."

    ended = sum(len(standing.rows) for standing in ranked)
    if ended < about.search_trials:
        sentences = [f"Leader so far ({where}): {winner.configuration}.", on_validation]
        sentences.append(f"No claim yet: {ended} of {about.search_trials} search trials have ended.")
        return Verdict([*sentences, *_mishaps(table)], winner.best_trial, scores)

    sentences, margins = [f"Best ({where}): {winner.configuration}."], []
    confirmed = _confirmed(table, winner)
    if confirmed:
        scores |= _scores(confirmed[0], "test")
        fresh = _seeds(len(confirmed[0].rows), "fresh ")
        sentences.append(f"On the test split, over {fresh}: {_in_words(confirmed[0], 'test', about)}.")
        margins = _margins(confirmed, about)
        sentences += _claims(confirmed, margins, about)
    else:
        sentences += [
            on_validation,
            "No claim: it is unconfirmed, and the best validation score of a search runs high.",
        ]
    sentences += [*_rivals(winner, ranked, about), *_doubts(confirmed, ranked, table), *_mishaps(table)]
    best = (confirmed[0] if confirmed and confirmed[0].complete else winner).best_trial
    return Verdict(sentences, best, scores, margins, confirmed)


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
    intervals = holm_intervals(list(differences.values()))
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


def _rivals(winner: Standing, ranked: list[Standing], about: About) -> Iterator[str]:
    others = [standing for standing in best_per_arm(ranked) if standing.arm != winner.arm and standing.eligible]
    if ahead := [other.arm for other in others if other.baseline and other.score >= winner.score]:
        yield f"On validation no value on the axis scores above {_some(ahead)}."
    # A lost seed's zero is no measure of spread, and would make everything tie.
    arms = [winner, *(other for other in others if not other.baseline and other.complete == other.rows)]
    if len(arms) < 2:
        return
    if len(winner.rows) < 2:
        yield "One search seed cannot tell which arms tie with it; launch again with --seeds 3."
    elif tied := ties([arm.by_seed(f"val/{about.objective}") for arm in arms], int(about.definition["val_size"])):
        yield f"It ties on validation with {_some([arms[index].arm for index in tied])}; more --seeds may part them."


def _doubts(confirmed: list[Standing], ranked: list[Standing], table: Table) -> Iterator[str]:
    about, tested = table.about, [standing.configuration for standing in confirmed]
    for best in best_per_arm(ranked) if confirmed else []:
        if best.baseline and best.configuration not in tested:
            if any(standing.arm == best.arm for standing in confirmed):
                yield f"The search has since found a better {best.arm} than the one confirmed: {best.configuration}."
            else:
                yield f"There is no margin over {best.arm}, which has no confirmed trial."
    budgets = Counter(standing.arm for standing in ranked if not standing.baseline)
    if about.fitted and (usual := [count for arm, count in budgets.items() if arm not in about.fitted]):
        yield (
            f"TPE fitted {_some(about.fitted)} over {max(budgets.values())} configurations where other arms had "
            f"{max(usual)}, which flatters a validation score."
        )
    if len(about.rounds) > 1:
        yield f"The test split has been opened for {len(about.rounds)} rounds; only the last can count."
    for column, plural in (("precision", "precisions"), ("code_version", "code versions")):
        if len(values := {value for row in table.rows for value in (row[column] or "").split()}) > 1:
            yield f"This study mixes {plural}: {_some(sorted(values))}."


def _mishaps(table: Table) -> Iterator[str]:
    rows, penalty = table.rows, "disqualify their configurations" if table.about.objective == "elbo" else "score 0"
    if diverged := Counter(row["configuration"] for row in rows if row["state"] == "diverged"):
        yield f"{diverged.total()} of {len(rows)} trials diverged and {penalty}: {_some(list(diverged))}."
    if failed := Counter(row["error"].strip().splitlines()[-1] for row in rows if row["state"] == "failed"):
        cause = failed.most_common(1)[0][0]
        yield f"{failed.total()} of {len(rows)} trials failed ({cause}); launching again retries them."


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


def _seeds(n: int, kind: str = "") -> str:
    return f"{n} {kind}seed{'s' * (n != 1)}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
