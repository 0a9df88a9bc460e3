"""`study.evaluate`'s one table for a study: each finalist's worst case at each radius, over its seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from study.auditing.accuracy_lines import CLEAN, WORST_CASE, Line
from study.auditing.attack_choice import AttackChoice
from study.auditing.targets import Seeds, Target, Targets


@dataclass(frozen=True)
class Cell:
    """`--json` prints these fields. Clean accuracy has a radius of 0."""

    arm: str
    norm: str
    eps: float
    mean: float
    deviation: float | None
    accuracies: list[float]
    """One for each seed, of which one that diverged has 0."""
    missing: int
    """The seeds that failed or have lost their checkpoints, and are left out."""


def rows_of(finalists: Sequence[Seeds], lines: Mapping[Target, list[Line]], choice: AttackChoice) -> list[list[Cell]]:
    def cell(seeds: Seeds, attack: str, eps: float | None) -> Cell:
        own = [line for member in seeds.members for line in lines[member] if (line.attack, line.eps) == (attack, eps)]
        accuracies = [line.accuracy for line in own] + [0.0] * seeds.diverged
        deviation = stdev(accuracies) if len(accuracies) > 1 else None
        norm = choice.threats[0].symbol
        return Cell(seeds.arm, norm, eps or 0.0, fmean(accuracies), deviation, accuracies, seeds.missing)

    columns = [(CLEAN, None), *((WORST_CASE, threat.radius) for threat in choice.threats)]
    return [[cell(seeds, *column) for column in columns] for seeds in finalists]


def as_text(rows: list[list[Cell]], targets: Targets, choice: AttackChoice) -> list[str]:
    grid = [["arm", "seeds", "clean", *(f"{cell.norm} {cell.eps:.4g}" for cell in rows[0][1:])]]
    for row in rows:
        seeds = len(row[0].accuracies)
        counted = f"{seeds} of {seeds + row[0].missing}" if row[0].missing else str(seeds)
        figures = [f"{cell.mean:.3f}" + ("" if cell.deviation is None else f" ± {cell.deviation:.3f}") for cell in row]
        grid.append([row[0].arm, counted, *figures])
    widths = [max(map(len, column)) + 2 for column in zip(*grid, strict=True)]
    title = (
        f"Worst case of {', '.join(choice.in_worst_case)} on {len(targets.images):,} test images: "
        f"mean ± s.d. over the {targets.stage} seeds"
    )
    return [title, *("  " + "".join(map(str.ljust, cells, widths, strict=True)).rstrip() for cells in grid)]
