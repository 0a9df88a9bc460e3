"""timm's and torchvision's models as backbones. Building one downloads nothing: its weights are given to it."""

import copy
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.data.splits import Shape, Split, chunk_size
from trainables.errors import BadInput
from trainables.networks.modes import evaluating

TORCHVISION = "torchvision/"
IMAGENET_SHAPE = (3, 224, 224)
WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


class NormSets(nn.Module):
    """Copies of one batch norm, of which the backbone chooses one before each pass."""

    def __init__(self, norm: nn.Module, sets: int) -> None:
        super().__init__()
        self.norm_sets, self.chosen = nn.ModuleList(copy.deepcopy(norm) for _ in range(sets)), 0

    def forward(self, x: Tensor) -> Tensor:
        return self.norm_sets[self.chosen](x)


class LibraryBackbone(nn.Module):
    """It takes images in 0..1, grey or colour, and normalises them as the model's own training did."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, shape: Shape, sets: int) -> None:
        super().__init__()
        try:
            self.model, mean, deviation = build(name, shape)
            self.register_buffer("mean", torch.tensor(mean)[:, None, None])
            self.register_buffer("deviation", torch.tensor(deviation)[:, None, None])
            self._switches = _give_norm_sets(self.model, sets) if sets > 1 else []
            with evaluating(self), torch.no_grad():
                self.features = self(torch.zeros(2, *shape), 0).shape[1]
        except (RuntimeError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"{name} cannot take images of shape {shape} ({cause}); set another image_size") from error

    def forward(self, x: Tensor, norm: int) -> Tensor:
        for switch in self._switches:
            switch.chosen = norm
        output = self.model((x - self.mean) / self.deviation)
        return getattr(output, "logits", output)

    def take_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Every set of batch norm starts from the pretrained one."""
        names = self.model.state_dict()
        self.model.load_state_dict({name: weights[re.sub(r"\.norm_sets\.\d+", "", name)] for name in names})


@torch.no_grad()
def pretrained_features(name: str, weights: Mapping[str, Tensor], images: Split) -> Tensor:
    """Return the model's features of all the images, which are enlarged to the size that it was trained on."""
    backbone = LibraryBackbone(name, IMAGENET_SHAPE, sets=1)
    backbone.take_weights(weights)
    backbone.eval().to(images.first_labels.device)
    size, parts = chunk_size(IMAGENET_SHAPE), []
    for first in range(0, len(images), size):
        x = F.interpolate(
            images.floats(slice(first, first + size)), IMAGENET_SHAPE[1:], mode="bilinear", antialias=True
        )
        parts.append(backbone(x, 0))
    return torch.cat(parts)


def build(name: str, shape: Shape, **for_timm: Any) -> tuple[nn.Module, tuple[float, ...], tuple[float, ...]]:
    """Return the model without its classifier, and each channel's mean and deviation in its training."""
    require_known(name)
    if name.startswith(TORCHVISION):
        from torchvision import models

        name = name.removeprefix(TORCHVISION)
        as_pretrained = {"transform_input": True, "init_weights": False} if name in WITH_AUXILIARY_HEADS else {}
        model, transform = models.get_model(name, **as_pretrained), models.get_model_weights(name).DEFAULT.transforms()
        for last in [path for path, module in model.named_modules() if isinstance(module, nn.Linear)][-1:]:
            model.set_submodule(last, nn.Identity())
        return model, transform.mean, transform.std

    import timm

    name = name.removeprefix("timm/")
    usual = timm.models.get_pretrained_cfg(name)
    if usual and usual.fixed_input_size:
        for_timm["img_size"] = shape[1:]
    built: Any = timm.create_model(name, num_classes=0, **for_timm)
    return built, built.pretrained_cfg["mean"], built.pretrained_cfg["std"]


@cache
def require_known(name: str) -> None:
    if name.startswith(TORCHVISION):
        from torchvision import models

        known = [TORCHVISION + each for each in models.list_models(models)]
    else:
        import timm

        known = [f"timm/{each}" for each in (*timm.list_models(), *timm.list_models(include_tags=True))]
    if name not in known and f"timm/{name}" not in known:
        (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
        raise BadInput(f"the backbone {name} is no model of timm or torchvision; the nearest is {nearest}")


def _give_norm_sets(model: nn.Module, sets: int) -> list[NormSets]:
    switches = []
    for path, module in list(model.named_modules()):
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            switches.append(NormSets(module, sets))
            model.set_submodule(path, switches[-1])
    return switches
