"""What to distrust about a winner, each doubt with the launch that would settle it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from study.analysis.failures import failures_in_words
from study.analysis.intervals import sampling_error, ties
from study.analysis.phrases import command, count, some, spell
from study.analysis.ranking import Standing, best_per_arm
from study.analysis.table import About, Dimension, Table

NEAR_THE_EDGE = 0.1
"""Of a range, on the scale that it is sampled on."""
STILL_MOVING = 0.05
"""Of a curve's whole gain, made in its last quarter."""


class Doubt(NamedTuple):
    sentence: str
    command: str | None = None


def doubts(winner: Standing, confirmed: list[Standing], ranked: list[Standing], table: Table) -> Iterator[Doubt]:
    yield from _rivals(winner, ranked, table.about)
    yield from _edges(winner, ranked, table.about)
    yield from _unsettled_curves(winner, table)
    yield from _diverged_neighbours(winner, ranked, table.about)
    yield from _unequal_terms(confirmed, ranked, table)


def mishaps(table: Table) -> Iterator[Doubt]:
    about, rows = table.about, table.rows
    penalty = "disqualify their configurations" if about.objective == "elbo" else "score 0"
    if pruned := {row["configuration"] for row in rows if row["state"] == "pruned"}:
        sentence = f"Pruning ended {count(len(pruned), 'configuration')} early, and a slow starter may be among them."
        yield Doubt(sentence, command(about.options, prune=False, name=f"{about.study[:90]}-unpruned"))
    if diverged := Counter(row["configuration"] for row in rows if row["state"] == "diverged"):
        yield Doubt(f"{diverged.total()} of {len(rows)} trials diverged and {penalty}: {some(list(diverged))}.")
    if failures := failures_in_words(table):
        yield Doubt(failures, command(about.options))


def _rivals(winner: Standing, ranked: list[Standing], about: About) -> Iterator[Doubt]:
    others = [standing for standing in best_per_arm(ranked) if standing.arm != winner.arm and standing.eligible]
    if ahead := [other.arm for other in others if other.baseline and other.score >= winner.score]:
        yield Doubt(f"On validation no value on the axis scores above {some(ahead)}.")
    # A lost seed's zero is no measure of spread, and would make everything tie.
    arms = [winner, *(other for other in others if not other.baseline and other.complete == other.rows)]
    if len(arms) < 2:
        return
    if len(winner.rows) < 2:
        yield Doubt("One search seed cannot tell which arms tie with it.", _more_seeds(winner, about))
    elif tied := ties([arm.by_seed(f"val/{about.objective}") for arm in arms], int(about.definition["val_size"])):
        names = some([arms[index].arm for index in tied])
        yield Doubt(f"It ties on validation with {names}; more seeds may part them.", _more_seeds(winner, about))


def _more_seeds(winner: Standing, about: About) -> str:
    return command(about.options, seeds=max(3, 2 * len(winner.rows)))


def _edges(winner: Standing, ranked: list[Standing], about: About) -> Iterator[Doubt]:
    for key, dimension in about.space.items():
        if not winner.varies(key) or not dimension.numeric or dimension.low == dimension.high:
            continue
        if not (beyond := _beyond(winner.at(key), dimension)):
            continue
        side, value = beyond
        tried = f"{spell(dimension.low)} to {spell(dimension.high)}"
        sentence = f"{key}={spell(winner.at(key))} is at the {side} end of {tried}, so the best may lie beyond."
        if dimension.values:  # the study is the union of its launches, but a nuisance must be stated whole
            wider = ",".join(map(spell, [value] if key in about.axis else sorted([*dimension.values, value])))
        else:
            ends = (value, dimension.high) if side == "low" else (dimension.low, value)
            wider = ":".join([*map(spell, ends), *["log"] * dimension.log])
        changes: dict[str, object] = {} if key in about.axis else {"name": f"{about.study[:90]}-wider"}
        if key in about.axis and not dimension.values:
            changes["trials"] = 2 * sum(not standing.baseline for standing in ranked)
        yield Doubt(sentence, command(about.options, {key: wider}, **changes))


def _beyond(value: float, dimension: Dimension) -> tuple[str, float] | None:
    """The end that `value` is at, and a legal value past it. None inside the range, or at a limit of the method."""
    low, high, values = dimension.low, dimension.high, dimension.values
    # A list counts as logarithmic when its gaps are more even that way.
    log = dimension.log or (bool(values) and low > 0 and _unevenness([*map(math.log, values)]) <= _unevenness(values))
    warp, unwarp = (math.log, math.exp) if log else (float, float)
    share, near = (warp(value) - warp(low)) / (warp(high) - warp(low)), 0 if values else NEAR_THE_EDGE
    if near < share < 1 - near:
        return None
    side, end, inner = ("low", low, values[1:2] or [high]) if share <= near else ("high", high, values[-2:-1] or [low])
    past = float(spell(unwarp(2 * warp(end) - warp(inner[0])), digits=3))
    past = min(max(past, dimension.least), dimension.most)
    past = round(past) if isinstance(end, int) else past
    return (side, past) if (past < low if side == "low" else past > high) else None


def _unevenness(values: list[float]) -> float:
    gaps = [after - before for before, after in pairwise(values)]
    return max(gaps) / min(gaps)


def _unsettled_curves(winner: Standing, table: Table) -> Iterator[Doubt]:
    about, row, metric = table.about, winner.best_trial, f"val/{table.about.objective}"
    phases = table.curve(row, "train/phase")
    last_phase = [epoch for epoch, phase in phases.items() if phase == max(phases.values())]

    def mean_curve(key: str) -> list[float]:
        curves = [table.curve(seed, key) for seed in winner.complete]
        epochs = [epoch for epoch in curves[0] if epoch >= min(last_phase, default=0)]
        return [fmean(curve[epoch] for curve in curves if epoch in curve) for epoch in epochs]

    scores = mean_curve(metric)
    accuracy = scores[-1:] if about.objective != "elbo" else []
    if accuracy and max(scores) - scores[-1] > sampling_error(accuracy, int(about.definition["val_size"])):
        sentence = f"Its validation score peaked at {max(scores):.3f} and fell to {scores[-1]:.3f}"
        yield Doubt(f"{sentence}; the table's best_checkpoint column has the peak.")
        return
    rising = len(scores) >= 4
    gains = scores if rising else [-loss for loss in mean_curve("train/loss")]
    key = (
        "finetune_epochs"
        if row.get("protocol", "probe") != "probe"
        else "post_epochs" * ("post_epochs" in row) or "epochs"
    )
    if len(gains) < 2 or key in about.space:
        return
    if gains[-1] - gains[-1 - max(1, len(gains) // 4)] > STILL_MOVING * (gains[-1] - gains[0]) > 0:
        what = "validation score was still rising" if rising else "training loss was still falling"
        longer = command(about.options, {key: str(2 * row[key])}, name=f"{about.study[:90]}-longer")
        yield Doubt(f"Its {what} at the end, so longer training may rank the arms otherwise.", longer)


def _diverged_neighbours(winner: Standing, ranked: list[Standing], about: About) -> Iterator[Doubt]:
    """In a grid, those one step away in one parameter. Among sampled points, the nearest few."""
    others = [standing for standing in ranked if not standing.baseline and standing.at("method") == winner.at("method")]
    keys = [key for key in about.space if winner.rows[0].get(key) is not None]
    ranks = {key: {value: n for n, value in enumerate(sorted({s.at(key) for s in others}))} for key in keys}

    def steps(standing: Standing) -> int:
        return sum(abs(ranks[key][standing.at(key)] - ranks[key][winner.at(key)]) for key in keys)

    near = sorted(others, key=steps)[: 2 * len(keys) + 1] if about.sampled else [s for s in others if steps(s) <= 1]
    if unstable := [s.configuration for s in near if any(row["state"] == "diverged" for row in s.rows)]:
        yield Doubt(
            f"It is at or beside divergence ({some(unstable)}), so it may not be stable.", _more_seeds(winner, about)
        )


def _unequal_terms(confirmed: list[Standing], ranked: list[Standing], table: Table) -> Iterator[Doubt]:
    about, tested = table.about, [standing.configuration for standing in confirmed]
    afresh = command(about.options, name=f"{about.study[:90]}-afresh")
    for best in best_per_arm(ranked) if confirmed else []:
        if best.baseline and best.configuration not in tested:
            if any(standing.arm == best.arm for standing in confirmed):
                better = f"a better {best.arm} than the one confirmed: {best.configuration}"
                yield Doubt(f"The search has since found {better}.", afresh)
            else:
                yield Doubt(f"There is no margin over {best.arm}, which has no confirmed trial.")
    budgets = Counter(standing.arm for standing in ranked if not standing.baseline)
    if about.fitted and (usual := [n for arm, n in budgets.items() if arm not in about.fitted]):
        spent = f"{count(max(budgets.values()), 'configuration')} where other arms had {max(usual)}"
        yield Doubt(f"TPE fitted {some(about.fitted)} over {spent}, which flatters a validation score.")
    if len(about.rounds) > 1:
        yield Doubt(f"The test split has been opened for {len(about.rounds)} rounds; only the last can count.")
    for column, plural in (("precision", "precisions"), ("code_version", "code versions")):
        if len(values := {value for row in table.rows for value in (row[column] or "").split()}) > 1:
            yield Doubt(f"This study mixes {plural}: {some(sorted(values))}.", afresh)
