"""The arms that validation cannot tell from the winner, and whether the search has settled its question."""

from dataclasses import dataclass

from study.analysis.intervals import ties
from study.analysis.race import RaceResult, tolerance_in_words
from study.analysis.ranking import Standing, best_per_arm
from study.analysis.suggestions import Doubt, larger_budget, more_seeds
from study.analysis.table import About
from study.base.text import abridge, command, pluralize


@dataclass(frozen=True)
class Rivalry:
    ties: list[str]
    settled: bool
    findings: list[str]
    doubts: list[Doubt]


def rivalry(winner: Standing, ranked: list[Standing], about: About) -> Rivalry:
    if about.race:
        return _after_a_race(about.race, about)
    # A lost seed's zero is no measure of spread, and would make everything tie.
    others = [arm for arm in best_per_arm(ranked) if arm.arm != winner.arm and arm.eligible and not arm.baseline]
    arms = [winner, *(other for other in others if other.complete == other.rows)]
    if len(arms) < 2:
        return Rivalry([], True, [], [])
    remedy = more_seeds(about, len(winner.rows))
    if len(winner.rows) < 2:
        return Rivalry([], False, [], [Doubt("One search seed cannot tell which arms tie with it.", remedy)])
    key = about.objective.key("val")
    merits = [{seed: about.objective.merit(score) for seed, score in arm.by_seed(key).items()} for arm in arms]
    images = about.definition.value("val_size") if about.objective.is_accuracy else None
    if tied := [arms[index].arm for index in ties(merits, images)]:
        doubt = Doubt(f"It ties on validation with {abridge(tied)}; more seeds may part them.", remedy)
        return Rivalry(tied, False, [], [doubt])
    return Rivalry([], True, [], [])


def _after_a_race(race: RaceResult, about: About) -> Rivalry:
    within, trials = tolerance_in_words(about.objective), pluralize(race.trials, "trial")
    findings, doubts = [], []
    if race.settled:
        findings.append(f"The race settled after {trials}: nothing is plausibly better by more than {within}.")
    if race.ties:
        findings.append(f"It ties on validation with {abridge(race.ties)}.")
    if not race.settled:
        sentence = f"The race spent its budget unsettled, after {trials}: something may be better by over {within}."
        if race.unresolved:
            sentence += f" Unresolved: {abridge(race.unresolved)}."
        # The baselines must keep up with the leading arm, which takes about half of the axis's trials.
        needed = round(race.trials_to_settle * (1 + len(about.definition.baselines) / 2))
        if budget := larger_budget(about, needed):
            doubts.append(
                Doubt(
                    f"{sentence} About {budget.in_words()} in all may settle it.",
                    command(about.options, budget=budget, trials=None),
                )
            )
        else:
            doubts.append(Doubt(sentence))
    return Rivalry(race.ties, race.settled, findings, doubts)
