"""The results table in memory."""

from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class About:
    """What the rows do not say. The Parquet file carries it as metadata."""

    study: str
    question: str
    scale: str
    data: str
    objective: str
    axis: list[str]
    sampled: bool
    """Whether TPE chose any axis values."""
    fitted: list[str]
    """Arms with parameters of their own, which TPE fitted on a larger budget."""
    search_trials: int
    """How many the search needs in all."""
    confirm_seeds: int
    confirm_all: bool
    """Whether every arm is confirmed and set against the baselines, as in a `compare_` sweep."""
    eigenvalues: list[float]
    """Of the training data, where they predict collapse."""
    rounds: list[list[str]]
    """The configurations that each round confirms, the winner first."""
    definition: dict[str, str]
    commands: list[str]
    versions: dict[str, str]


@dataclass(frozen=True)
class Table:
    about: About
    rows: list[Row]
