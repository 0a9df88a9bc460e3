"""What the methods that train a backbone share: its architecture, the optimiser, and whether images are mirrored."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.optim import Optimizer

from trainables.config import Params, Role, Widths, bounded, layer_widths, name_in, one_of, with_role
from trainables.data.splits import Data
from trainables.errors import BadInput
from trainables.method import Method
from trainables.networks.backbones import BACKBONES
from trainables.networks.library import LibraryBackbone, require_known
from trainables.optimizers import OPTIMIZERS


class WithBackbone(Method, abstract=True):
    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        optimizer: str = name_in(OPTIMIZERS, default="adam")
        weight_decay: float = bounded(0.0, 0, 1)
        network: str = name_in(BACKBONES, default="conv")
        encoder: Widths = Widths("32x64")
        backbone: str = "none"
        """A model of timm or torchvision, in place of `network` and `encoder`."""
        backbone_weights: str = with_role("hub", Role.FILE)
        """Where its weights come from: `hub`, a folder, or `none` for random ones."""
        flip: str = one_of("auto", "true", "false")
        """`auto` mirrors images where the data set is known to allow it."""

        def idle(self) -> dict[str, str]:
            return super().idle() | dict.fromkeys(["network", "encoder"] if self.backbone != "none" else [], "backbone")

    norm_sets: ClassVar[int] = 1
    pretrained: Mapping[str, Mapping[str, Tensor]] = MappingProxyType({})
    size_keys: ClassVar[tuple[str, ...]] = ("encoder",)

    def build_backbone(self) -> Any:
        """Return a module from images and the number of a set of batch norm to `[n, features]`."""
        if self.config.backbone != "none":
            return LibraryBackbone(self.config.backbone, self.shape, self.norm_sets)
        return BACKBONES[self.config.network](self.shape, layer_widths(self.config.encoder), self.norm_sets)

    @classmethod
    def pretrained_backbones(cls, config: Any) -> dict[str, str]:
        is_pretrained = config.backbone != "none" and config.backbone_weights != "none" and config.init == "none"
        return {"backbone": config.backbone} if is_pretrained else {}

    def take_pretrained(self, weights: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.pretrained = weights
        if "backbone" in weights:
            for module in self.modules():
                if isinstance(module, LibraryBackbone):
                    module.take_weights(weights["backbone"])

    def optimizer_of(self, module: nn.Module) -> Optimizer:
        config = self.config
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        return OPTIMIZERS[config.optimizer](trained, lr=config.lr, weight_decay=config.weight_decay)

    def flips_images_of(self, data: Data) -> bool:
        return bool(data.mirrors) if self.config.flip == "auto" else self.config.flip == "true"

    def warm_start_params(self, only_finetunes: bool) -> Params:
        return {key: getattr(self.config, key) for key in ("network", "backbone", *self.size_keys)}

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        if config.backbone != "none":
            require_known(config.backbone)
        elif config.encoder == "none":
            raise BadInput(f"{cls.name} needs an encoder with layers, such as encoder=16x32x64")
        if config.flip == "true" and False in (data.mirrors, data.unlabelled.mirrors):
            raise BadInput("digits are never flipped, since a mirror image is no digit; drop flip=true")

    @classmethod
    def gpu_share(cls, config: Any) -> float:
        return 1.0 if config.network == "resnet" or config.backbone != "none" else super().gpu_share(config)
