"""What the contrastive family shares: a backbone h, random views, and finetuning after pretraining."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor
from torch.optim import Optimizer

from trainables.config import MAX_WIDTH, Params, Role, Widths, bounded, layer_widths, one_of, radius, with_role
from trainables.data import augment
from trainables.data.splits import Data, Shape
from trainables.errors import BadInput
from trainables.evaluation.finetuning import PROTOCOLS, Finetuning
from trainables.method import Batch, Method
from trainables.networks.backbones import BACKBONES
from trainables.optimizers import OPTIMIZERS
from trainables.randomness import stream

CLUSTERING, PRETRAINING, FINETUNING = range(3)
CLEAN, ADVERSARIAL = range(2)
"""Sets of batch norm."""
PICTURE_IMAGES = 10


class Contrastive(Method, abstract=True):
    """Subclasses give `views` and `contrast`. Defaults are the settings that each method's authors used on CIFAR-10."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        lr: float = bounded(5.0, 1e-12)
        lr_schedule: str = one_of("cosine", "constant")
        lr_warmup: float = bounded(0.01, 0, 0.5)
        optimizer: str = one_of(*OPTIMIZERS, default="lars")
        weight_decay: float = bounded(1e-6, 0, 1)
        epochs: int = bounded(1000, 1)
        batch_size: int = bounded(512, 2)
        eps: float = radius(8 / 255)
        network: str = one_of(*BACKBONES)
        encoder: Widths = Widths("64x128x256x512")
        head: int = bounded(512, 1, MAX_WIDTH)
        """The hidden width of the projection head, which only training uses."""
        latent: int = bounded(128, 1, MAX_WIDTH)
        """The width of the embeddings that the loss compares."""
        temperature: float = bounded(0.5, 0.01, 100)
        crop: float = bounded(0.1, 0.01, 1)
        """The least share of an image's area that a view keeps."""
        flip: str = one_of("auto", "true", "false")
        """`auto` mirrors views where the data set is known to allow it."""
        pretrain_data: str = with_role("same", Role.FILE)
        """Another set to pretrain on, without its labels."""
        init: str = with_role("none", Role.FILE)
        """A contrastive checkpoint, to take the place of pretraining."""
        protocol: str = with_role(one_of("probe", *PROTOCOLS), Role.SCORING)
        finetune_epochs: int = bounded(25, 1)
        finetune_lr: float = bounded(0.1, 1e-12)

        def idle(self) -> dict[str, str]:
            unused = ["finetune_epochs", "finetune_lr"] if self.protocol == "probe" else []
            return super().idle() | dict.fromkeys(unused, "protocol")

    norm_sets: ClassVar[int] = 1
    size_keys = ("latent", "encoder", "head")
    not_warm_started = ("finetuning",)

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.backbone = BACKBONES[config.network](shape, layer_widths(config.encoder), self.norm_sets)
        self.finetuning: Finetuning | None = None

    def views(self, x: Tensor, generator: Generator) -> Batch:
        """Random views of the images `x`, and the noise that attacks on them need."""
        raise NotImplementedError

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        """The pretraining loss."""
        raise NotImplementedError

    def features(self, x: Tensor, norm: int = CLEAN) -> Tensor:
        return self.backbone(x.contiguous(memory_format=torch.channels_last), norm)

    def encode(self, x: Tensor) -> Tensor:
        return self.features(x, min(ADVERSARIAL, self.norm_sets - 1)).to(x.dtype)

    def two_views(self, x: Tensor, generator: Generator, **changes: Any) -> Tensor:
        """`[2, n, C, H, W]`."""
        settings = {"least_area": self.config.crop, "flip": self.flips} | changes
        return augment.strong_view(x.repeat(2, 1, 1, 1), generator, **settings).unflatten(0, (2, -1))

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        if config.encoder == "none":
            raise BadInput(f"{cls.name} needs an encoder with layers, such as encoder=16x32x64")
        if config.flip == "true" and False in (data.mirrors, data.unlabelled.mirrors):
            raise BadInput("digits are never flipped, since a mirror image is no digit; drop flip=true")

    @classmethod
    def gpu_share(cls, config: Any) -> float:
        return 1.0 if config.network == "resnet" else super().gpu_share(config)

    @classmethod
    def length_key(cls, config: Any) -> str:
        return "epochs" if config.protocol == "probe" else "finetune_epochs"

    def warm_start_params(self) -> Params:
        of_finetuning = ("finetune_epochs", "finetune_lr", "flip")
        return {key: value for key, value in super().warm_start_params().items() if key not in of_finetuning}

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        if self.config.protocol != "probe":
            self.finetuning = Finetuning(self, self.backbone, self.backbone.features)

    @property
    def flips(self) -> bool:
        data = self.data if self.phase == FINETUNING else self.data.unlabelled
        return bool(data.mirrors) if self.config.flip == "auto" else self.config.flip == "true"

    def phases(self) -> list[int]:
        config = self.config
        return [0, config.epochs * (config.init == "none"), config.finetune_epochs * (config.protocol != "probe")]

    def prunable_phase(self) -> tuple[int, float]:
        warm_up = max(self.config.lr_warmup, getattr(self.config, "alpha_warmup", 0))
        return PRETRAINING, 2 * warm_up * self.config.epochs

    def epoch_size(self, phase: int) -> int:
        return len((self.data if phase == FINETUNING else self.data.unlabelled).train)

    @property
    def _finetuning_now(self) -> Finetuning | None:
        return self.finetuning if self.phase == FINETUNING else None

    def optimizer(self) -> Optimizer:
        if finetuning := self._finetuning_now:
            return finetuning.optimizer()
        config = self.config
        return OPTIMIZERS[config.optimizer](self.parameters(), lr=config.lr, weight_decay=config.weight_decay)

    def rate_share(self, progress: float) -> float:
        return finetuning.rate_share(progress) if (finetuning := self._finetuning_now) else super().rate_share(progress)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        if finetuning := self._finetuning_now:
            x = augment.weak_view(self.data.training_images(rows, generator), generator, flip=self.flips)
            return finetuning.batch(x, rows, generator)
        return self.views(self.data.unlabelled.training_images(rows, generator), generator) | {"rows": rows}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return finetuning.loss(batch) if (finetuning := self._finetuning_now) else self.contrast(batch)

    def end_epoch(self, seed: int, last: bool) -> None:
        if finetuning := self._finetuning_now:
            finetuning.keep_best(seed, restore=last)

    def trained_probe(self) -> tuple[Tensor, Tensor] | None:
        return (finetuning.weight.detach(), finetuning.bias.detach()) if (finetuning := self._finetuning_now) else None

    def pictures(self, seed: int) -> dict[str, Tensor]:
        x = self.data.val.floats(slice(PICTURE_IMAGES))
        return {"views": torch.cat([x[None], self.two_views(x, stream(x.device, seed, "views"))])}
