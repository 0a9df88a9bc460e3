"""Scoring several encoders of one shape at once, under vmap."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap

from trainables.attacks.losses import Model
from trainables.evaluation.encoders import Encoders
from trainables.evaluation.probe import Classifier, Encoder, Probe
from trainables.evaluation.scores import Scored, score
from trainables.method import Method
from trainables.objective import Objective


class StackedEncoders(Encoders):
    image_axis = 1

    def __init__(self, methods: Sequence[Method]) -> None:
        self.methods = methods
        self._template = Encoder(methods[0])
        self._states = stack_module_state([Encoder(method) for method in methods])

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(tensors))

    def share(self, tensor: Tensor) -> Tensor:
        return tensor.expand(len(self.methods), *tensor.shape)

    def encode(self, x: Tensor) -> Tensor:
        return vmap(lambda state, images: functional_call(self._template, state, images))(self._states, x)

    def head(self, probe: Probe) -> Model:
        weight, bias = probe
        return lambda features: torch.baddbmm(bias[..., None], weight, features.mT)

    def classifiers(self, probe: Probe) -> list[Classifier]:
        members = zip(self.methods, *probe, strict=True)
        return [Classifier(method, weight.clone(), bias.clone()) for method, weight, bias in members]


@torch.no_grad()
def score_together(
    methods: list[Method], seeds: list[int], splits: Sequence[str], objective: Objective
) -> list[Scored]:
    """Return what `score_alone` gives for each, to rounding. Raises `FloatingPointError` if any encoder is broken."""
    return score(StackedEncoders(methods), methods[0].data, splits, seeds, objective)
