"""The linear softmax probe."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.method import Method
from trainables.optimizers import LBFGS

L2_PENALTY = 1e-4
MAX_ITERATIONS = 100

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


def fit_probe(features: Tensor, labels: Tensor, classes: int, penalty: float = L2_PENALTY) -> Probe:
    """Find the weight and bias that minimise mean cross-entropy + `penalty` / 2 · |weight|², by L-BFGS.

    `features` is `[n, d]`, or `[members, n, d]` for several independent probes at once.
    """
    *members, n, d = features.shape
    # Solving in whitened coordinates leaves the optimum where it is, and reaches it whatever the latents' scale.
    centre = features.mean(-2, keepdim=True)
    centred = features - centre
    variances, axes = torch.linalg.eigh(centred.double().mT @ centred.double() / n)
    whiten = (axes * (variances.clamp(min=0) + 100 * penalty).rsqrt()[..., None, :]).to(features.dtype)
    # Classes before images: softmax over a short last axis is several times slower.
    whitened = (centred @ whiten).mT.contiguous()
    weight = features.new_zeros(*members, classes, d, requires_grad=True)
    bias = features.new_zeros(*members, classes, 1, requires_grad=True)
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
    fitted = weight.detach() @ whiten.mT
    return fitted, (bias.detach() - fitted @ centre.mT)[..., 0]
