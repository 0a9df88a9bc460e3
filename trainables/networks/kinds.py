"""The encoder and decoder that each value of `network` builds."""

from collections.abc import Callable
from functools import partial

from torch import nn

from trainables.networks import conv, mlp

Builder = Callable[..., nn.Sequential]

NETWORKS: dict[str, tuple[Builder, Builder]] = {
    "mlp": (mlp.encoder, mlp.decoder),
    "conv": (partial(conv.encoder, residual=False), partial(conv.decoder, residual=False)),
    "resnet": (partial(conv.encoder, residual=True), partial(conv.decoder, residual=True)),
}
