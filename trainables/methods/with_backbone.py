"""What the methods that train a backbone share: its architecture, the optimiser, and whether images are mirrored."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn
from torch.optim import Optimizer

from trainables.config import Params, Widths, bounded, layer_widths, name_in, one_of
from trainables.data.splits import Data
from trainables.errors import BadInput
from trainables.method import Method
from trainables.networks.backbones import BACKBONES
from trainables.optimizers import OPTIMIZERS


class WithBackbone(Method, abstract=True):
    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        optimizer: str = name_in(OPTIMIZERS, default="adam")
        weight_decay: float = bounded(0.0, 0, 1)
        network: str = name_in(BACKBONES, default="conv")
        encoder: Widths = Widths("32x64")
        flip: str = one_of("auto", "true", "false")
        """`auto` mirrors images where the data set is known to allow it."""

    norm_sets: ClassVar[int] = 1
    size_keys: ClassVar[tuple[str, ...]] = ("encoder",)

    def build_backbone(self) -> Any:
        """Return a module from images and the number of a set of batch norm to `[n, features]`."""
        return BACKBONES[self.config.network](self.shape, layer_widths(self.config.encoder), self.norm_sets)

    def optimizer_of(self, module: nn.Module) -> Optimizer:
        config = self.config
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        return OPTIMIZERS[config.optimizer](trained, lr=config.lr, weight_decay=config.weight_decay)

    def flips_images_of(self, data: Data) -> bool:
        return bool(data.mirrors) if self.config.flip == "auto" else self.config.flip == "true"

    def warm_start_params(self, only_finetunes: bool) -> Params:
        return {key: getattr(self.config, key) for key in ("network", *self.size_keys)}

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        if config.encoder == "none":
            raise BadInput(f"{cls.name} needs an encoder with layers, such as encoder=16x32x64")
        if config.flip == "true" and False in (data.mirrors, data.unlabelled.mirrors):
            raise BadInput("digits are never flipped, since a mirror image is no digit; drop flip=true")

    @classmethod
    def gpu_share(cls, config: Any) -> float:
        return 1.0 if config.network == "resnet" else super().gpu_share(config)
