"""The winner beside the references, and beside each baseline at equal clean accuracy."""

from collections.abc import Iterator

from study.analysis.frontier import EqualCleanMargin, Frontier
from study.analysis.intervals import sampling_error
from study.analysis.ranking import Standing
from study.analysis.table import About
from trainables.objective import ACCURACIES, ROBUST_ACCURACY


def references_on(split: str, about: About) -> dict[str, dict[str, float]]:
    """Return each reference's clean and robust accuracy, by its name."""
    return {
        name: {metric: metrics[f"{split}/{metric}"] for metric in ACCURACIES}
        for name, metrics in about.references.items()
        if f"{split}/clean_accuracy" in metrics
    }


def equal_clean_in_words(winner: Standing, baselines: list[Standing]) -> Iterator[str]:
    """Both sides are confirm trials. A side with a lost seed, or with one penalty, has no frontier to move along."""
    if winner.objective.terms != ROBUST_ACCURACY.terms or winner.mishaps:
        return
    ours = Frontier.of(winner.rows, "test")
    for baseline in baselines:
        if not baseline.mishaps and len(ours.path) > 1:
            level = EqualCleanMargin.between(ours, Frontier.of(baseline.rows, "test"))
            yield (
                f"At equal clean accuracy ({level.clean_accuracy:.3f}), "
                f"the winner's margin over {baseline.arm} is {100 * level.margin:+.1f} points."
            )


def references_in_words(winner: Standing, split: str, about: About) -> Iterator[str]:
    references = references_on(split, about)
    if not references:
        return
    pixels, commonest = references["pixels"], references["commonest"]["clean_accuracy"]
    yield (
        f"References: the same probe on raw pixels has clean {pixels['clean_accuracy']:.3f}, "
        f"robust {pixels['robust_accuracy']:.3f}; always naming the commonest class has {commonest:.3f}."
    )
    key = about.objective.key(split)
    if not (winner.complete and about.objective.is_accuracy):
        return
    ours, theirs, where = winner.mean(key), about.references["pixels"][key], ""
    if about.objective.terms == ROBUST_ACCURACY.terms and winner.complete == winner.rows:
        level = EqualCleanMargin.between(
            Frontier.of(winner.rows, split), Frontier.of([about.references["pixels"]], split)
        )
        ours, theirs, where = level.ours, level.theirs, f" at equal clean accuracy ({level.clean_accuracy:.3f})"
    error = sampling_error([ours, theirs], about.definition.value(f"{split}_size"))
    margin = f"{100 * (ours - theirs):+.1f} points{where}"
    if ours <= theirs:
        yield f"It does not beat raw pixels: {margin}."
    elif split == "val":
        yield f"It leads raw pixels on validation, which chose it: {margin}."
    elif ours - theirs <= error:
        yield f"It is not shown to beat raw pixels: {margin}, within the test images' error of ±{100 * error:.1f}."
    else:
        yield f"It beats raw pixels: {margin}, beyond the test images' error of ±{100 * error:.1f}."
    if about.objective.metric in ACCURACIES and winner.mean(key) <= commonest:
        yield f"Its {about.objective.label} does not beat always naming the commonest class."
