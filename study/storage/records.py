"""What a ledger knows of a configuration and of a trial."""

from dataclasses import dataclass, field
from typing import Literal

from trainables.config import Params
from trainables.training.messages import Point, State

Stage = Literal["search", "confirm"]


@dataclass(frozen=True)
class Configuration:
    name: str
    """Its axis and nuisance values, after a baseline's name. Unique in a study."""
    arm: str
    method: str
    alias: str
    """The name of the method with its pins, such as `advcl_ip`."""
    params: Params
    baseline: bool
    sampled: bool
    """Whether TPE proposed it."""

    @property
    def from_range(self) -> bool:
        """Whether TPE drew it from a range on the axis, which makes it an arm of its own, and not to fit a cell."""
        return self.sampled and self.arm == self.name

    @property
    def values(self) -> Params:
        """Its parameters and its method, which can be an axis too."""
        return {"method": self.alias, **self.params}


@dataclass(frozen=True)
class Slot:
    """A trial that a study needs. The search stage is round 0."""

    configuration: Configuration
    round: int
    seed: int

    @property
    def key(self) -> tuple[str, int, int]:
        return self.configuration.name, self.round, self.seed

    @property
    def stage(self) -> Stage:
        return "confirm" if self.round else "search"


@dataclass
class Record:
    """What is known of one trial."""

    trial: int
    slot: Slot
    started_ms: int
    ended_ms: int | None = None
    state: State = "unfinished"
    attempts: int = 0
    launch: int = 0
    """Of its last attempt."""
    best_epoch: int | None = None
    rungs: dict[int, float] = field(default_factory=dict)
    curve: list[Point] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    seconds: float | None = None
    precisions: set[str] = field(default_factory=set)
    compiled: bool = False
    """Whether any attempt's steps were."""
    code_versions: set[str] = field(default_factory=set)
    digests: list[str] = field(default_factory=list)
    """Of each state that it has saved, and last of its final checkpoint."""
    has_unknown_checkpoints: bool = False
    """Whether it ran under the first release, which recorded no digests."""

    @property
    def settled(self) -> bool:
        """Whether running it again would change nothing."""
        return self.state in ("complete", "pruned", "diverged")
