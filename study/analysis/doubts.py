"""What to distrust about a winner, each doubt with the launch that would settle it."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from study.analysis.edges import edge_doubts
from study.analysis.failures import failures_in_words
from study.analysis.intervals import sampling_error
from study.analysis.ranking import Standing, best_per_arm
from study.analysis.rivals import Rivalry
from study.analysis.suggestions import Doubt, more_seeds, new_study, with_confirm_stage
from study.analysis.table import About, Row, Table
from study.base.text import abridge, command, in_order, pluralize

STILL_MOVING = 0.05
"""A curve has not settled if its last quarter made more than this share of its whole gain."""


def doubts(
    winner: Standing, confirmed: list[Standing], ranked: list[Standing], rivals: Rivalry, table: Table
) -> Iterator[Doubt]:
    if confirmed and confirmed[0].seeds_in("diverged"):
        yield Doubt(f"In the confirm stage {confirmed[0].mishaps}, so it may not be stable.")
    yield from _baselines_ahead(winner, ranked)
    yield from rivals.doubts
    yield from edge_doubts(winner, ranked, table.about)
    yield from _unsettled_curves(winner, table)
    yield from _diverged_neighbours(winner, ranked, table.about)
    yield from _unequal_terms(confirmed, ranked, table)


def mishaps(table: Table) -> Iterator[Doubt]:
    about, rows = table.about, table.rows
    penalty = "score 0" if about.objective.is_accuracy else "disqualify their configurations"
    if pruned := {row["configuration"] for row in rows if row["state"] == "pruned"}:
        sentence = (
            f"Pruning ended {pluralize(len(pruned), 'configuration')} early, and a slow starter may be among them."
        )
        yield Doubt(sentence, new_study(about, "unpruned", prune=False))
    if diverged := Counter(row["configuration"] for row in rows if row["state"] == "diverged"):
        yield Doubt(f"{diverged.total()} of {len(rows)} trials diverged and {penalty}: {abridge(list(diverged))}.")
    if failures := failures_in_words(table):
        in_confirm_stage = any(row["state"] == "failed" and row["stage"] == "confirm" for row in rows)
        yield Doubt(failures, with_confirm_stage(about) if in_confirm_stage else command(about.options))
    if at_chance := Counter(row["configuration"] for row in rows if row["at_chance"] and row["stage"] == "search"):
        sentence = f"{at_chance.total()} of {len(rows)} trials are at chance on validation"
        yield Doubt(f"{sentence}, so their configurations cannot win: {abridge(list(at_chance))}.")
    if fallen := Counter(row["configuration"] for row in rows if _fell_from_its_best(row)):
        yield Doubt(
            f"{fallen.total()} of {len(rows)} trials collapsed after their best epoch, which is the one scored, "
            f"and ended with under half of its robust accuracy: {abridge(list(fallen))}."
        )
    if about.damaged_lines:
        sentence = f"{damage_in_words(about.damaged_lines)} Launching again trains what is missing."
        yield Doubt(sentence, command(about.options))
    if extension := about.extension:
        if extension.search_trials is None:
            progress = "its race has not ended"
        elif extension.ended_search_trials < extension.search_trials:
            progress = f"{extension.ended_search_trials:,} of {extension.search_trials:,} search trials have ended"
        else:
            progress = "its confirm stage has not ended"
        sentence = f"A later launch is unfinished ({progress}), so this is the answer from before it. To go on with it:"
        yield Doubt(sentence, command(extension.options))
        yield Doubt("To withdraw what that launch has not finished:", command(about.options))


def _fell_from_its_best(row: Row) -> bool:
    last = row.get("last/robust_accuracy")
    return last is not None and row["val/robust_accuracy"] - last > max(last, 0.1)


def damage_in_words(lines: list[int]) -> str:
    numbers = abridge([str(line) for line in lines])
    return f"The log has {pluralize(len(lines), 'damaged line')} ({numbers}); the rest of it was read."


def _baselines_ahead(winner: Standing, ranked: list[Standing]) -> Iterator[Doubt]:
    baselines = [standing for standing in best_per_arm(ranked) if standing.baseline and standing.eligible]
    if ahead := [baseline.arm for baseline in baselines if baseline.merit >= winner.merit]:
        yield Doubt(f"On validation no value on the axis scores above {abridge(ahead)}.")


def _unsettled_curves(winner: Standing, table: Table) -> Iterator[Doubt]:
    about, row, metric = table.about, winner.best_trial, table.about.objective.key("val")
    phases = table.curve(row, "train/phase")
    last_phase = [epoch for epoch, phase in phases.items() if phase == max(phases.values())]

    def mean_curve(key: str) -> list[float]:
        curves = [table.curve(seed, key) for seed in winner.complete]
        epochs = [epoch for epoch in curves[0] if epoch >= min(last_phase, default=0)]
        return [fmean(curve[epoch] for curve in curves if epoch in curve) for epoch in epochs]

    scores = mean_curve(metric)
    images = about.definition.value("val_size")
    if scores and about.objective.is_accuracy and max(scores) - scores[-1] > sampling_error(scores[-1:], images):
        sentence = f"Its validation score peaked at {max(scores):.3f} and fell to {scores[-1]:.3f}"
        yield Doubt(f"{sentence}; the table's best_checkpoint column has the peak.")
        return
    rising = len(scores) >= 4
    gains = (
        [about.objective.merit(score) for score in scores] if rising else [-loss for loss in mean_curve("train/loss")]
    )
    key = about.length_keys[row["alias"]]
    if len(gains) < 2 or key in about.space or winner.varies(f"{row['alias']}.{key}"):
        return
    if gains[-1] - gains[-1 - max(1, len(gains) // 4)] > STILL_MOVING * (gains[-1] - gains[0]) > 0:
        what = "validation score was still rising" if rising else "training loss was still falling"
        pinned = key in about.definition.pins_of(row["alias"])
        longer = None if pinned else new_study(about, f"{key}-{2 * row[key]}", {key: str(2 * row[key])})
        yield Doubt(f"Its {what} at the end, so longer training may rank the arms otherwise.", longer)


def _diverged_neighbours(winner: Standing, ranked: list[Standing], about: About) -> Iterator[Doubt]:
    """A neighbour is one step away in one parameter of a grid, or among the nearest few sampled points."""
    others = [standing for standing in ranked if not standing.baseline and standing.at("method") == winner.at("method")]
    keys = [key for key in about.space if key in winner.rows[0] or winner.varies(key)]
    ranks = {key: {value: n for n, value in enumerate(in_order({s.at(key) for s in others}))} for key in keys}

    def steps(standing: Standing) -> int:
        return sum(abs(ranks[key][standing.at(key)] - ranks[key][winner.at(key)]) for key in keys)

    near = sorted(others, key=steps)[: 2 * len(keys) + 1] if about.sampled else [s for s in others if steps(s) <= 1]
    if unstable := [s.configuration for s in near if any(row["state"] == "diverged" for row in s.rows)]:
        yield Doubt(
            f"It is at or beside divergence ({abridge(unstable)}), so it may not be stable.",
            more_seeds(about, len(winner.rows)),
        )


def _unequal_terms(confirmed: list[Standing], ranked: list[Standing], table: Table) -> Iterator[Doubt]:
    about, tested = table.about, [standing.arm for standing in confirmed]
    for best in best_per_arm(ranked):
        if confirmed and best.baseline and best.arm not in tested:
            fault = "never meets the floor" if best.is_sound else "has no sound score"
            why = "has no confirmed trial" if best.eligible else f"{fault}: at its best, {best.mishaps}"
            remedy = with_confirm_stage(about) if best.eligible else None
            yield Doubt(f"There is no margin over {best.arm}, which {why}.", remedy)
    budgets = Counter(standing.arm for standing in ranked if not standing.baseline)
    if about.fitted and (usual := [n for arm, n in budgets.items() if arm not in about.fitted]):
        spent = f"{pluralize(max(budgets.values()), 'configuration')} where other arms had {max(usual)}"
        yield Doubt(f"TPE fitted {abridge(about.fitted)} over {spent}, which flatters a validation score.")
    if len(about.rounds) > 1:
        yield Doubt(f"The test split has been opened for {len(about.rounds)} rounds; only the last can count.")
    for column, plural in (("precision", "precisions"), ("code_version", "code versions")):
        if len(values := {value for row in table.rows for value in (row[column] or "").split()}) > 1:
            yield Doubt(f"This study mixes {plural}: {abridge(sorted(values))}.", new_study(about, "afresh"))
