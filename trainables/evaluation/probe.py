"""The linear softmax probe."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.method import Method
from trainables.optimizers import LBFGS

MAX_ITERATIONS = 100
ROWS_AT_ONCE = 10_000

Probe = tuple[Tensor, Tensor]
"""A `[classes, features]` weight and a `[classes]` bias. A stack's have a first axis for its members."""


class Encoder(nn.Module):
    """Images in 0..1 to the `[n, features]` representation that probes read."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, x: Tensor) -> Tensor:
        return self.method.encode(x)


class Classifier(nn.Module):
    """A method's encoder, then a probe: images in 0..1 to logits."""

    def __init__(self, method: Method, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.encoder = Encoder(method)
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    @property
    def method(self) -> Method:
        return self.encoder.method

    def forward(self, x: Tensor) -> Tensor:
        return self.probe(self.encoder(x))

    def probe(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)


def fit_probes(features: Tensor, labels: Tensor, classes: int, penalties: Sequence[float]) -> list[Probe]:
    """For each penalty, find the weight and bias that minimise mean cross-entropy + penalty / 2 · |weight|².

    `features` is `[n, d]`, or `[members, n, d]` for several independent probes at once.
    """
    # Solving in whitened coordinates leaves the optimum where it is, and reaches it whatever the latents' scale.
    centre = features.mean(-2, keepdim=True)
    centred = features - centre
    products = sum(part.double().mT @ part.double() for part in centred.split(ROWS_AT_ONCE, -2))
    variances, axes = torch.linalg.eigh(products / features.shape[-2])
    probes = []
    for penalty in penalties:
        whiten = (axes * (variances.clamp(min=0) + 100 * penalty).rsqrt()[..., None, :]).to(features.dtype)
        weight, bias = _solve(centred, whiten, labels, classes, penalty)
        probes.append((weight, (bias - weight @ centre.mT)[..., 0]))
    return probes


def _solve(centred: Tensor, whiten: Tensor, labels: Tensor, classes: int, penalty: float) -> tuple[Tensor, Tensor]:
    """Return the weight and the `[classes, 1]` bias for centred features, by L-BFGS."""
    *members, n, d = centred.shape
    # Classes before images: softmax over a short last axis is several times slower.
    whitened = (centred @ whiten).mT.contiguous()
    weight = centred.new_zeros(*members, classes, d, requires_grad=True)
    bias = centred.new_zeros(*members, classes, 1, requires_grad=True)
    solver = LBFGS(
        [weight, bias], max_iter=MAX_ITERATIONS, history_size=10, tolerance_change=1e-7, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        solver.zero_grad()
        logits = torch.baddbmm(bias, weight, whitened) if members else torch.addmm(bias, weight, whitened)[None]
        # The sum of the members' mean errors, so that each has the gradient that it would have alone.
        error = len(logits) * F.cross_entropy(logits, labels.expand(len(logits), n))
        loss = error + penalty / 2 * (weight @ whiten.mT).square().sum()
        loss.backward()
        return loss.detach()

    solver.step(objective)
    return weight.detach() @ whiten.mT, bias.detach()
