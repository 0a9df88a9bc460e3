"""What a way to train must provide."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import MISSING, asdict, fields
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables import config
from trainables.config import Params, Role, declarations, earlier_value, has_role
from trainables.data.splits import Data, Shape
from trainables.errors import BadInput
from trainables.optimizers import OPTIMIZERS, cosine
from trainables.randomness import stream_seed

Batch = dict[str, Tensor]

METHODS: dict[str, type["Method"]] = {}
"""Every subclass of `Method` that has been imported, by name."""


class Method(nn.Module):
    """A typed `Config`, a `loss` and an `encode`. Subclassing registers it under its lower-case name."""

    name: ClassVar[str]
    Config: ClassVar[Any] = config.Config
    stackable: ClassVar[tuple[str, ...]] = ()
    """Parameters in which the members of a stack may differ: rates, and those that the loss reads from buffers."""
    outside_loss: ClassVar[tuple[str, ...]] = ()
    """Parameters that the loss does not read. Trials that differ only in these or `stackable` share compiled steps."""
    betas: ClassVar[tuple[float, float]] = (0.9, 0.999)
    objectives: ClassVar[tuple[str, ...]] = ("robust_accuracy", "clean_accuracy")
    """The metrics that trials of this method can be ranked by."""
    size_keys: ClassVar[tuple[str, ...]] = ()
    """The parameters that set the size of the networks. A message about memory names them."""
    exact_warm_start: ClassVar[bool] = True
    """Whether a checkpoint given as `init` must come from this very method, with the same `warm_start_params`."""
    not_warm_started: ClassVar[tuple[str, ...]] = ()
    """The modules and buffers that keep their own values when the others are taken from a checkpoint."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if abstract:
            return
        cls.name = cls.__dict__.get("name", cls.__name__.lower())
        if cls.name in METHODS and METHODS[cls.name].is_built_in():
            raise BadInput(f"the method name '{cls.name}' belongs to a built-in method; rename class {cls.__name__}")
        METHODS[cls.name] = cls

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__()
        self.config = config
        self.shape = shape
        self.phase = 0
        self.epoch = 0.0
        """Epochs trained in this phase, with a fraction. The loop sets both before each batch."""

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("trainables.")

    @classmethod
    def is_traceable(cls) -> bool:
        """Whether the loss can be stacked and compiled. A user's own may read any value as a number."""
        return bool(cls.stackable) and cls.is_built_in()

    @classmethod
    def parameters_by_name(cls) -> dict[str, Any]:
        """The dataclass field of each hyperparameter."""
        return {parameter.name: parameter for parameter in fields(cls.Config)}

    @classmethod
    def keys_with(cls, role: Role) -> list[str]:
        """Return the names of the parameters that have this role."""
        return [name for name in cls.parameters_by_name() if has_role(cls.Config, name, role)]

    @classmethod
    def upgraded(cls, params: Params) -> Params:
        """Complete stored parameters: each one that they lack takes the value that gives the old behaviour."""
        completed = dict(params)
        for name, parameter in cls.parameters_by_name().items():
            # A subclass that only changes the default has the same past as its ancestor.
            dated = [found for found in declarations(cls.Config, name) if "earlier" in found.metadata]
            value = earlier_value(dated[0] if dated else parameter)
            if value is not MISSING:
                completed.setdefault(name, value)
        return completed

    @classmethod
    def gpu_share(cls, config: Any) -> float:
        """Return the share of a GPU that a trial takes. Four small models share one, which each would leave idle."""
        return 0.25

    @classmethod
    def gains_from_compiling(cls, config: Any) -> bool:
        """Return whether compiled steps are faster than plain ones on a CPU."""
        return False

    @classmethod
    def length_key(cls, config: Any) -> str:
        """Return the name of the parameter that sets the length of the last phase."""
        return "epochs"

    @classmethod
    def check_warm_start(cls, source: type["Method"]) -> None:
        """Raise `BadInput` if a checkpoint of the method `source` cannot be this method's `init`."""

    def warm_start_params(self) -> Params:
        """Return the parameters that a checkpoint of this method decides for the trials that start from it."""
        free = {*self.keys_with(Role.SCORING), *self.keys_with(Role.FILE), "batch_size", "eval_every"}
        return {key: value for key, value in asdict(self.config).items() if key not in free}

    @classmethod
    def create(cls, params: Params, shape: Shape, seed: int) -> Self:
        """Build the method on the CPU, with weights that depend on `seed` alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream_seed(seed, "weights"))
            return cls(cls.Config(**params), shape)

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        """Raise `BadInput`, before anything trains, if this configuration cannot work on this data."""

    def phases(self) -> list[int]:
        """The epochs of each phase. A phase starts a new optimiser and a new schedule."""
        return [self.config.epochs]

    def learning_rate(self, name: str) -> float:
        """For the parameter of this name."""
        return self.config.lr

    def optimizer(self) -> Optimizer:
        """For the current phase, at its peak rates."""
        by_rate = defaultdict(list)
        for name, parameter in self.named_parameters():
            by_rate[self.learning_rate(name)].append(parameter)
        return OPTIMIZERS["adam"]([{"params": group, "lr": rate} for rate, group in by_rate.items()], betas=self.betas)

    def rate_share(self, progress: float) -> float:
        """Of the peak rates, at `progress` in 0..1 through the current phase."""
        return cosine(progress, self.config.lr_warmup) if self.config.lr_schedule == "cosine" else 1.0

    def prunable_phase(self) -> tuple[int, float]:
        """The phase in which a trial may be pruned, and the epochs that its schedules need to have acted."""
        phase, config = len(self.phases()) - 1, self.config
        return phase, 2 * config.lr_warmup * self.phases()[phase] * (config.lr_schedule == "cosine")

    def epoch_size(self, phase: int) -> int:
        """The number of rows that `batch` can be asked for."""
        return len(self.data.train)

    def begin_phase(self, seed: int) -> None:
        """Called before a phase's first step, and not again on a resume."""

    def end_epoch(self, seed: int, last: bool) -> None:
        """`last` marks the trial's final epoch."""

    def prepare(self, data: Data) -> None:
        """Called once before training, and again when a trial resumes."""
        self.data = data

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        """The training images at `rows` as `x`, and all the noise that `loss` needs."""
        return {"x": self.data.training_images(rows, generator)}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Scalars, each logged as `train/KEY`; `loss` is the one minimised. Draws no random numbers."""
        raise NotImplementedError

    def encode(self, x: Tensor) -> Tensor:
        """The `[n, features]` representation that probes read."""
        raise NotImplementedError

    def trained_probe(self) -> tuple[Tensor, Tensor] | None:
        """The weight and bias for the first task, if the method trains them itself."""
        return None

    def measure(self, splits: Sequence[str], probe: Callable[[Tensor], Tensor], seed: int) -> dict[str, float]:
        """The method's own metrics on these held-out splits, keyed `SPLIT/NAME`. `probe` maps features to logits."""
        return {}

    def pictures(self, seed: int) -> dict[str, Tensor]:
        """Named grids for the report, each `[rows, columns, C, H, W]` in 0..1."""
        return {}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        # torch.func.functional_call reaches only `forward`.
        return self.loss(batch)
