"""What a way to train must provide."""

from dataclasses import fields
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor, nn

from trainables import config
from trainables.data.splits import Data, Shape
from trainables.errors import BadInput
from trainables.randomness import stream_seed

Batch = dict[str, Tensor]

METHODS: dict[str, type["Method"]] = {}
"""Every subclass of `Method` that has been imported, by name."""


class Method(nn.Module):
    """A typed `Config`, a `loss` and an `encode`. Subclassing registers it under its lower-case name."""

    name: ClassVar[str]
    Config: ClassVar[Any] = config.Config

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__.lower())
        if cls.name in METHODS and METHODS[cls.name].is_built_in():
            raise BadInput(f"the method name '{cls.name}' belongs to a built-in method; rename class {cls.__name__}")
        METHODS[cls.name] = cls

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__()
        self.config = config
        self.shape = shape

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("trainables.")

    @classmethod
    def parameters_by_name(cls) -> dict[str, Any]:
        """The dataclass field of each hyperparameter."""
        return {parameter.name: parameter for parameter in fields(cls.Config)}

    @classmethod
    def create(cls, params: config.Params, shape: Shape, seed: int) -> Self:
        """Build the method on the CPU, with weights that depend on `seed` alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream_seed(seed, "weights"))
            return cls(cls.Config(**params), shape)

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

    def measure(self, x: Tensor, generator: Generator) -> dict[str, Tensor]:
        """The method's own held-out metrics, one value per image."""
        return {}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        # torch.func.functional_call reaches only `forward`.
        return self.loss(batch)
