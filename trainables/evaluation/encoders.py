"""What scoring needs of one trial's encoder, or of a stack of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from trainables.attacks.losses import Model
from trainables.evaluation.probe import Classifier, Probe
from trainables.method import Method


class Encoders(ABC):
    """The trials that are scored at once, called members. In a stack, every tensor has a first axis for them."""

    methods: Sequence[Method]
    image_axis: int

    @abstractmethod
    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        """Turn a tensor for each member into one for all."""

    @abstractmethod
    def share(self, tensor: Tensor) -> Tensor:
        """Give every member the same tensor, without copying it."""

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """Map each member's images to its features. The caller puts the first method in eval mode."""

    @abstractmethod
    def head(self, probe: Probe) -> Model:
        """Return the function from features to logits, which have the classes on axis 1."""

    def with_probe(self, probe: Probe) -> Model:
        """Return the function from images to logits."""
        head = self.head(probe)
        return lambda x: head(self.encode(x))

    @abstractmethod
    def classifiers(self, probe: Probe) -> list[Classifier]:
        """Return each member's own classifier."""

    def trained_probe(self) -> Probe | None:
        """Return the probe for the first task, if training has made one."""
        return None


class SingleEncoder(Encoders):
    image_axis = 0

    def __init__(self, method: Method) -> None:
        self.method = method
        self.methods = [method]

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        (only,) = tensors
        return only

    def share(self, tensor: Tensor) -> Tensor:
        return tensor

    def encode(self, x: Tensor) -> Tensor:
        return self.method.encode(x)

    def head(self, probe: Probe) -> Model:
        return lambda features: F.linear(features, *probe)

    def classifiers(self, probe: Probe) -> list[Classifier]:
        return [Classifier(self.method, *probe)]

    def trained_probe(self) -> Probe | None:
        return self.method.trained_probe()


def require_finite(features: Tensor) -> Tensor:
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return features
