"""Why a study has no winner, and the launch most likely to give one."""

from study.analysis.ranking import Standing
from study.analysis.suggestions import Doubt, new_study
from study.analysis.table import About
from study.base.text import format_value

SMALLER = 4
"""The radius to try next is this many times smaller."""


def why_no_answer(ranked: list[Standing], about: About) -> tuple[str, list[Doubt]]:
    arms = [standing for standing in ranked if not standing.baseline and standing.complete]
    if not arms:
        return "No answer: no configuration on the axis has completed.", []
    if sound := [standing for standing in arms if standing.eligible]:
        eps, clean = about.definition.value("eps"), max(standing.mean("val/clean_accuracy") for standing in sound)
        finding = (
            f"No answer: every arm on the axis has a {about.objective.label} of 0 at eps {eps:.3g}, "
            f"while clean accuracy reaches {clean:.3f}."
        )
        smaller = format_value(eps / SMALLER, digits=3)
        cause = "Most likely that radius is too large for this data, or for training this short. To try a smaller one:"
        return finding, [Doubt(cause, new_study(about, f"eps-{smaller}", {"eps": smaller}))]
    if short := [standing for standing in arms if standing.is_sound]:
        nearest = max(short, key=lambda standing: _slack(standing, about))
        finding = f"No answer: no configuration on the axis has {about.objective.floors_in_words()}."
        return finding, [Doubt(f"The nearest is {nearest.configuration}: {nearest.mishaps}.")]
    if any(standing.at_chance for standing in arms):
        return f"No answer: every configuration on the axis is at chance or has lost its seeds. {chance(about)}", []
    return "No answer: every configuration on the axis has a seed that diverged or failed.", []


def _slack(standing: Standing, about: About) -> float:
    return sum(mean - about.objective.floors[name] for name, mean in standing.missed_floors.items())


def chance(about: About) -> str:
    sizes = about.class_sizes("val")
    return (
        f"Always naming the commonest class scores {max(sizes) / sum(sizes):.3f} on the {sum(sizes):,} validation "
        "images; the likely causes are too high a rate, too little training, too few images, or random labels."
    )
