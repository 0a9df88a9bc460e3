"""What a ledger knows of a launch, a configuration and a trial."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from study.analysis.definition import Dimension, dimensions_from_json, dimensions_to_json
from study.analysis.looks import MAX_SEEDS
from study.analysis.race import Budget
from study.base.text import split_key
from trainables.config import Params
from trainables.training.messages import Point, State

Stage = Literal["search", "confirm"]


@dataclass(frozen=True)
class Request:
    """What may differ between the launches of one study."""

    axis: dict[str, Dimension]
    seeds: int
    trials: int
    """On a race, this and `seeds` only size the usual budget."""
    confirm_seeds: int
    """It is 0 for no confirm stage."""
    budget: Budget | None = None
    """A race has one, and an even grid does not."""
    plans_looks: bool = False
    """Whether `confirm_seeds` is only the first look, because the user did not give an exact number."""
    best_seeds: int = 1
    """On a race, the fewest that each arm's best configuration ends with."""

    @property
    def is_race(self) -> bool:
        return self.budget is not None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"axis": dimensions_to_json(self.axis)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {"axis": dimensions_from_json(stored["axis"]), "budget": _budget(stored["budget"])}
        return cls(**stored | typed)


def _budget(stored: dict[str, Any] | None) -> Budget | None:
    return Budget(**stored) if stored else None


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One run of `study.launch`."""

    request: Request
    requests: list[Request]
    """All that are in force: its own, and those that earlier launches finished."""
    search_trials: int
    """A race may need fewer."""
    budget: Budget | None = None
    """The one that its race ran under, where the request may have asked for the usual one."""
    looks: list[int]
    """The seeds that it asks each finalist to have, at each look of a confirm round."""
    withdrawn: frozenset[int]
    """The trials that had started, and that no request in force asks for."""
    study: str | None
    """The name that the study had then, where that is known."""
    question: str
    options: dict[str, Any]
    """The flags that were typed, from which commands are written."""
    stated: list[str]
    """The keys that the user gave, with `--set` or in a sweep file."""
    defaults: dict[str, int]
    """The scale's own `confirm_seeds` and `audit_size`."""
    confirm_all: bool
    limits: dict[str, tuple[float, float]]
    length_keys: dict[str, str]
    eigenvalues: list[float]
    sweep_file: str | None
    data_path: str | None
    test_fingerprint: str
    classes: dict[str, list[int]]
    hardware: str
    code_version: str
    commit: str
    versions: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        requests = {"request": self.request.to_json(), "requests": [request.to_json() for request in self.requests]}
        budget = asdict(self.budget) if self.budget else None
        return vars(self) | requests | {"budget": budget, "withdrawn": sorted(self.withdrawn)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "request": Request.from_json(stored["request"]),
            "requests": [Request.from_json(request) for request in stored["requests"]],
            "budget": _budget(stored["budget"]),
            "withdrawn": frozenset(stored["withdrawn"]),
        }
        return cls(**{key: stored[key] for key in cls.__dataclass_fields__} | typed)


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
    """Whether TPE proposed it, or a race took it from a range on the axis."""
    from_range: bool
    """Whether it comes from a range on the axis, which makes it an arm of its own, and does not fit a cell."""
    varied: list[str]
    """The parameters whose values the study chose, and not a pin or a default. An arm's own is `ARM.KEY`."""

    @property
    def values(self) -> Params:
        """Its parameters and its method, which can be an axis too."""
        own = {key: self.params[split_key(key)[1]] for key in self.varied if split_key(key)[0]}
        return {"method": self.alias, **self.params, **own}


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

    @property
    def seed_number(self) -> int:
        """The place of a confirm trial's seed in its round, from 0."""
        return self.seed - confirm_seed(self.round, 0)


def confirm_seed(round: int, number: int) -> int:
    """No round shares a seed with the search or with another round."""
    return round * MAX_SEEDS + number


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
    """The number of the launch that made its last attempt."""
    best_epoch: int | None = None
    rungs: dict[int, float] = field(default_factory=dict)
    curve: list[Point] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    per_image: dict[str, str] = field(default_factory=dict)
    """A confirm trial's scores on each test image, as `Update` has them."""
    error: str | None = None
    seconds: float | None = None
    precisions: set[str] = field(default_factory=set)
    compiled: bool = False
    """Whether any attempt's steps were compiled."""
    code_versions: set[str] = field(default_factory=set)
    digests: list[str] = field(default_factory=list)
    """The digest of each state that it has saved, and last that of its final checkpoint."""
    has_unknown_checkpoints: bool = False
    """Whether it ran under format 1, which recorded no digests."""

    @property
    def settled(self) -> bool:
        """Whether running it again would change nothing."""
        return self.state in ("complete", "pruned", "diverged")
