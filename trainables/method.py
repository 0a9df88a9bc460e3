"""What a way to train must provide."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import MISSING, fields
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables import config
from trainables.config import Params, Role, declarations, earlier_value, has_role
from trainables.data.splits import Data, Shape
from trainables.data_description import DataDescription
from trainables.errors import BadInput
from trainables.phase import Batch as Batch
from trainables.phase import Phase
from trainables.randomness import stream_seed

METHODS: dict[str, type["Method"]] = {}
"""Every subclass of `Method` that has been imported, by name. A user's own hides a built-in namesake."""
BUILT_IN_METHODS: dict[str, type["Method"]] = {}
FREE_NAMES = ("supervised", "pgd_at", "trades", "fare", "deacl")
"""Built-in methods whose names a user's class may have too, since the first release's checkpoints can hold them."""

_building_for: ContextVar[DataDescription | None] = ContextVar("building_for", default=None)
"""Carries the description past the `__init__(config, shape)` of subclasses, to that of `Method`."""


class Method(nn.Module):
    """A way to train. A subclass gives a `Config`, a `loss` and an `encode`, and is registered by its lower-case name.

    `self.config`, `self.shape` and `self.data_description` are there once this class's `__init__` has run.
    `self.data` is there from `prepare` on, and never in a method that was loaded from a checkpoint.
    """

    name: ClassVar[str]
    Config: ClassVar[Any] = config.Config
    stackable: ClassVar[tuple[str, ...]] = ()
    """Parameters in which the members of a stack may differ: rates, and those that the loss reads from buffers."""
    outside_loss: ClassVar[tuple[str, ...]] = ()
    """Parameters that the loss does not read. Trials that differ only in these or `stackable` share compiled steps."""
    betas: ClassVar[tuple[float, float]] = (0.9, 0.999)
    size_keys: ClassVar[tuple[str, ...]] = ()
    """The parameters that set the size of the networks. A message about memory names them."""
    not_warm_started: ClassVar[tuple[str, ...]] = ("finetuning",)
    """The modules and buffers that keep their own values when the others are taken from a checkpoint."""
    may_not_fit: ClassVar[tuple[str, ...]] = ()
    """The beginnings of the names of weights that keep their own values where a checkpoint's have another shape."""
    borrows_encoder: ClassVar[bool] = False
    """Whether a checkpoint given as `init` may be any method's, whose encoder then becomes this one's."""
    wraps_phases: ClassVar[bool] = False
    """Whether this class's hooks are called in every phase. If not, a subclass of `Phase` takes their place."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if abstract:
            return
        cls.name = cls.__dict__.get("name", cls.__name__.lower())
        if cls.is_built_in():
            BUILT_IN_METHODS[cls.name] = cls
            METHODS.setdefault(cls.name, cls)
        elif cls.name in BUILT_IN_METHODS and cls.name not in FREE_NAMES:
            raise BadInput(f"the method name '{cls.name}' belongs to a built-in method; rename class {cls.__name__}")
        else:
            METHODS[cls.name] = cls

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__()
        self.config = config
        self.shape = shape
        self.data_description = _building_for.get() or DataDescription(shape)
        self.phase = 0
        self.epoch = 0.0
        """The epochs trained in this phase, with a fraction. The loop sets this and `phase` before each batch."""

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("trainables.")

    @classmethod
    def is_traceable(cls) -> bool:
        """Whether the loss can be stacked and compiled. A user's own may read any value as a number."""
        return bool(cls.stackable) and cls.is_built_in()

    @classmethod
    def parameters_by_name(cls) -> dict[str, Any]:
        """Return the dataclass field of each hyperparameter."""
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

    def borrowed_method(self) -> "Method | None":
        """Return the part that takes the weights of `init`, where that is another method."""
        return None

    @classmethod
    def pretrained_backbones(cls, config: Any) -> dict[str, str]:
        """Return the names of the models whose pretrained weights a trial needs, by the parameters that name them."""
        return {}

    def take_pretrained(self, weights: Mapping[str, Mapping[str, Tensor]]) -> None:
        """This is called before `prepare`, with the weights of each of those models, by its parameter."""

    def warm_start_params(self, only_finetunes: bool) -> Params:
        """Return the parameters that a checkpoint of this method decides for the trials that start from it."""
        return {}

    @classmethod
    def create(cls, params: Params, shape: Shape, seed: int) -> Self:
        """Build the method on the CPU, with weights that depend on `seed` alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream_seed(seed, "weights"))
            return cls(cls.Config(**params), shape)

    @classmethod
    def create_for(cls, params: Params, description: DataDescription, seed: int) -> Self:
        """Build the method as `create` does, with `self.data_description` complete while its `__init__` runs."""
        token = _building_for.set(description)
        try:
            return cls.create(params, description.shape, seed)
        finally:
            _building_for.reset(token)

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        """Raise `BadInput`, before anything trains, if this configuration cannot work on this data."""

    def make_phases(self) -> list[Phase]:
        """Return the phases of a trial, in order. This is called often, so it builds nothing but the list."""
        return [Phase(self, self.config.epochs)]

    def phases(self) -> list[int]:
        """Return the epochs of each phase. A phase starts a new optimiser and a new schedule."""
        return [phase.epochs for phase in self.make_phases()]

    def phase_at(self, number: int) -> Phase:
        """Return the phase of this number. One that only `phases` lists trains as the first does."""
        made = self.make_phases()
        return made[number] if number < len(made) else made[0]

    def current_hooks(self) -> "Method | Phase":
        """Return the object whose hooks the training loop calls in the current phase."""
        phase = self.phase_at(self.phase)
        if self.wraps_phases or type(phase) is Phase:
            return self
        return phase

    def learning_rate(self, name: str) -> float:
        """Return the peak rate of the weight that has this name in `named_parameters`."""
        return self.config.lr

    def optimizer(self) -> Optimizer:
        """Return a new optimiser for the current phase, at its peak rates."""
        return self.phase_at(self.phase).optimizer()

    def rate_share(self, progress: float) -> float:
        """Return the share of the peak rates to use at `progress`, which runs from 0 to 1 in each phase."""
        return self.phase_at(self.phase).rate_share(progress)

    def prunable_phase(self) -> tuple[int, float]:
        """Return the phase in which a trial may be pruned, and the epochs that its schedules need to have acted."""
        epochs = self.phases()
        last = len(epochs) - 1
        if self.config.lr_schedule in ("cosine", "triangle"):
            return last, 2 * self.config.lr_warmup * epochs[last]
        return last, 0.0

    def epoch_size(self, phase: int) -> int:
        """Return the number of rows that `batch` can be asked for in this phase."""
        return self.phase_at(phase).epoch_size()

    def begin_phase(self, seed: int) -> None:
        """This is called before a phase's first step, and not again on a resume."""
        self.phase_at(self.phase).begin_phase(seed)

    def end_epoch(self, seed: int, last: bool) -> None:
        """This is called after each epoch, before it is scored. `last` marks the trial's final epoch."""
        self.phase_at(self.phase).end_epoch(seed, last)

    def prepare(self, data: Data) -> None:
        """This is called once before training, and again when a trial resumes."""
        self.data = data
        for phase in self.make_phases():
            phase.prepare()

    def labels_at(self, rows: Tensor) -> Batch:
        """Return a batch's `labels`: the `[n]` class numbers, in the first task, of these training images."""
        return {"labels": self.data.train.first_labels[rows]}

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        """Return the training images at `rows` as `x`, `[n, C, H, W]` in 0..1, and their `labels`, `[n]`.

        An override adds all the noise that `loss` needs, drawn from `generator`.
        """
        return self.phase_at(self.phase).batch(rows, generator)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return scalars, each logged as `train/KEY`, of which `loss` is minimised. Draw no random numbers here."""
        return self.phase_at(self.phase).loss(batch)

    def encode(self, x: Tensor) -> Tensor:
        """Map `[n, C, H, W]` images in 0..1 to the `[n, features]` representation that probes read."""
        raise NotImplementedError

    def trained_probe(self) -> tuple[Tensor, Tensor] | None:
        """Return the first task's `[classes, features]` weight and `[classes]` bias, if the method trains them."""
        return self.phase_at(self.phase).trained_probe()

    def image_metrics(self, x: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return named `[n]` values for these held-out images. Their means are logged, and a study can rank by them."""
        return {}

    def measure(self, splits: Sequence[str], probe: Callable[[Tensor], Tensor], seed: int) -> dict[str, float]:
        """Return the method's own metrics on these splits, keyed `SPLIT/NAME`. `probe` maps features to logits."""
        return {}

    def measure_by_image(self, split: str, seed: int) -> dict[str, Tensor]:
        """Return, under the key of a metric of `measure`, the `[n]` values that it is the mean of."""
        return {}

    def pictures(self, seed: int) -> dict[str, Tensor]:
        """Return named grids for the report, each `[rows, columns, C, H, W]` in 0..1."""
        return {}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        # torch.func.functional_call reaches only `forward`.
        return self.current_hooks().loss(batch)
