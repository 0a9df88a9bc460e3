"""The results table in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from study.analysis.audits import Audit
from study.analysis.definition import Definition, Dimension
from study.analysis.looks import Look
from study.analysis.race import Budget, RaceResult
from trainables.objective import Objective

Row = dict[str, Any]


class Extension(NamedTuple):
    """A launch that asked for more than the answer rests on, and has not finished."""

    ended_search_trials: int
    search_trials: int | None
    """A race does not know this until it ends."""
    options: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class About:
    """What the rows do not say. The Parquet file carries it as metadata."""

    study: str
    question: str
    definition: Definition
    space: dict[str, Dimension]
    """The axis, nuisance and fitted parameters."""
    sampled: bool
    """Whether TPE chose any axis values."""
    fitted: list[str]
    """Arms with parameters of their own, which TPE fitted on a larger budget."""
    search_trials: int
    """How many the search needs in all."""
    budget: Budget | None = None
    """A race has one, and an even grid does not."""
    race: RaceResult | None = None
    """It is None until the race has ended."""
    confirm_seeds: int
    """Each finalist's seeds at the look that the answer is from."""
    look: Look = field(default_factory=Look)
    next_look: int | None = None
    """The seeds at the look that is planned after it."""
    confirm_all: bool
    """Whether every arm is confirmed and set against the baselines."""
    eigenvalues: list[float]
    """The eigenvalues of the training data, in a study where they predict collapse."""
    rounds: list[list[str]]
    """The configurations that each round confirms, the winner first."""
    audits: list[Audit]
    references: dict[str, dict[str, float]] = field(default_factory=dict)
    """Each reference's metrics, by its name."""
    classes: dict[str, list[int]]
    """Each class's training, validation and test images."""
    length_keys: dict[str, str]
    """For each arm on the axis, by its alias: the parameter that sets the length of its last phase."""
    commands: list[str]
    options: dict[str, Any]
    """The flags of the launch that the answer is from."""
    union: dict[str, Any] = field(default_factory=dict)
    """What a new study must add to `options` to ask for all that this one's launches have."""
    defaults: dict[str, int] = field(default_factory=dict)
    """The scale's own `confirm_seeds` and `audit_size`."""
    extension: Extension | None = None
    damaged_lines: list[int] = field(default_factory=list)
    """The numbers of the log's lines that could not be read."""
    sweep_file: str | None
    versions: dict[str, str]

    @property
    def scale(self) -> str:
        return self.definition.scale

    @property
    def data(self) -> str:
        return self.definition.data

    @property
    def objective(self) -> Objective:
        return self.definition.objective

    @property
    def axis(self) -> list[str]:
        return self.definition.axis

    def class_sizes(self, split: str) -> list[int]:
        return [sizes[("train", "val", "test").index(split)] for sizes in self.classes.values()]


@dataclass(frozen=True)
class Table:
    about: About
    rows: list[Row]
    points: Mapping[int, Sequence[tuple[int, int, dict[str, float]]]] = field(default_factory=dict)
    """By trial: the epoch, time and metrics of each point of its curves."""
    uncounted: list[Row] = field(default_factory=list)
    """Trials that were withdrawn, or belong to an unfinished extension or look. Only the Parquet file has them."""
    per_image: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """By confirm trial and then by metric key: its scores on each test image, which `per_image.from_text` reads."""

    def curve(self, row: Row, metric: str) -> dict[int, float]:
        return {epoch: metrics[metric] for epoch, _, metrics in self.points.get(row["trial"], []) if metric in metrics}
