"""A copy of a network for attacks to work on."""

import copy

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from trainables.networks.backbones import Normed


class Folded(nn.Module):
    """A `Normed` convolution in eval mode, with each batch norm folded into a copy of the weights."""

    def __init__(self, normed: Normed) -> None:
        super().__init__()
        self.layers = nn.ModuleList(fuse_conv_bn_eval(normed.layer, norm) for norm in normed.norms)  # type: ignore

    def forward(self, x: Tensor, norm: int) -> Tensor:
        return self.layers[norm](x)


class Contiguous(nn.Module):
    """pyautoattack takes views of input gradients, which a channels-last network returns in another layout."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.flatten(1).view(x.shape))


def frozen(network: nn.Module) -> nn.Module:
    """The same function in eval mode, with no trainable weights. Nothing done to it touches the original."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, Normed) and isinstance(child.layer, nn.Conv2d):
                setattr(module, name, Folded(child))
    return Contiguous(network).requires_grad_(False).eval()
