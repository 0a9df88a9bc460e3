"""What the contrastive family shares: a backbone h, random views, and finetuning after pretraining."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Generator, Tensor
from torch.optim import Optimizer

from trainables.config import LR_SCHEDULES, MAX_WIDTH, Params, Role, Widths, bounded, name_in, one_of, radius, with_role
from trainables.data import augment
from trainables.data.splits import Shape
from trainables.evaluation.finetuning import PROTOCOLS, Finetuning, LinearHead
from trainables.method import Batch
from trainables.methods.with_backbone import WithBackbone
from trainables.networks.backbones import BACKBONES
from trainables.optimizers import OPTIMIZERS
from trainables.phase import Phase
from trainables.randomness import stream

CLUSTERING, PRETRAINING, FINETUNING = range(3)
CLEAN, ADVERSARIAL = range(2)
"""The numbers of the sets of batch norm."""
PICTURE_IMAGES = 10


class Pretraining(Phase):
    """Minimises the method's `contrast` on its `views` of the images to pretrain on."""

    def epoch_size(self) -> int:
        return len(self.method.data.unlabelled.train)

    def optimizer(self) -> Optimizer:
        return self.method.optimizer_of(self.method)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        data = self.method.data
        batch = self.method.views(data.unlabelled.training_images(rows, generator), generator) | {"rows": rows}
        if data.pretraining is None:
            return self.method.labels_at(rows) | batch
        return batch

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.method.contrast(batch)


class Contrastive(WithBackbone, abstract=True):
    """Subclasses give `views` and `contrast`. Defaults are the settings that each method's authors used on CIFAR-10."""

    @dataclass(frozen=True, kw_only=True)
    class Config(WithBackbone.Config):
        lr: float = bounded(5.0, 1e-12)
        lr_schedule: str = one_of(*LR_SCHEDULES, default="cosine")
        lr_warmup: float = bounded(0.01, 0, 0.5)
        optimizer: str = name_in(OPTIMIZERS, default="lars")
        weight_decay: float = bounded(1e-6, 0, 1)
        epochs: int = bounded(1000, 1)
        batch_size: int = bounded(512, 2)
        eps: float = radius(8 / 255)
        network: str = name_in(BACKBONES, default="resnet")
        encoder: Widths = Widths("64x128x256x512")
        head: int = bounded(512, 1, MAX_WIDTH)
        """The hidden width of the projection head, which only training uses."""
        latent: int = bounded(128, 1, MAX_WIDTH)
        """The width of the embeddings that the loss compares."""
        temperature: float = bounded(0.5, 0.01, 100)
        crop: float = bounded(0.1, 0.01, 1)
        """The least share of an image's area that a view keeps."""
        pretrain_data: str = with_role("same", Role.FILE)
        """Another set to pretrain on, without its labels; or `all`, which adds the data's own unlabelled images."""
        protocol: str = with_role(one_of("probe", *PROTOCOLS), Role.SCORING, Role.PROTOCOL)
        finetune_epochs: int = bounded(25, 1)
        finetune_lr: float = bounded(0.1, 1e-12)

        def idle(self) -> dict[str, str]:
            unused = ["finetune_epochs", "finetune_lr"] if self.protocol == "probe" else []
            return super().idle() | dict.fromkeys(unused, "protocol")

    size_keys = ("latent", "encoder", "head")
    wraps_phases = True

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.backbone = self.build_backbone()
        self.finetuning: LinearHead | None = None

    def views(self, x: Tensor, generator: Generator) -> Batch:
        """Return random views of the `[n, C, H, W]` images `x`, and the noise that attacks on them need."""
        raise NotImplementedError

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        """Return the pretraining loss as `loss`, and any other scalars to log.

        `batch` holds what `views` returned, the `[n]` row numbers as `rows`, and their `labels` unless
        `pretrain_data` names another set.
        """
        raise NotImplementedError

    def features(self, x: Tensor, norm: int = CLEAN) -> Tensor:
        """Map `[n, C, H, W]` images to `[n, backbone.features]`, with the set of batch norm numbered `norm`."""
        return self.backbone(x.contiguous(memory_format=torch.channels_last), norm)

    def encode(self, x: Tensor) -> Tensor:
        return self.features(x, min(ADVERSARIAL, self.norm_sets - 1)).to(x.dtype)

    def two_views(self, x: Tensor, generator: Generator, **changes: Any) -> Tensor:
        """Return two strong random views of each image, `[2, n, C, H, W]`. `changes` go to `strong_view`."""
        settings = {"least_area": self.config.crop, "flip": self.flips} | changes
        return augment.strong_view(x.repeat(2, 1, 1, 1), generator, **settings).unflatten(0, (2, -1))

    @classmethod
    def length_key(cls, config: Any) -> str:
        return "epochs" if config.protocol == "probe" else "finetune_epochs"

    def warm_start_params(self, only_finetunes: bool) -> Params:
        if not only_finetunes:
            return super().warm_start_params(only_finetunes)
        of_finetuning = ("finetune_epochs", "finetune_lr", "flip", "batch_size", "eval_every")
        free = {*self.keys_with(Role.SCORING), *self.keys_with(Role.FILE), *of_finetuning}
        return {key: value for key, value in asdict(self.config).items() if key not in free}

    @property
    def pretrains(self) -> bool:
        """Where finetuning follows, a checkpoint given as `init` takes the place of pretraining."""
        return self.config.init == "none" or self.config.protocol == "probe"

    @property
    def flips(self) -> bool:
        return self.flips_images_of(self.data if self.phase == FINETUNING else self.data.unlabelled)

    def make_phases(self) -> list[Phase]:
        config = self.config
        clustering = Pretraining(self, 0)
        pretraining = Pretraining(self, config.epochs if self.pretrains else 0)
        if config.protocol == "probe":
            return [clustering, pretraining, Pretraining(self, 0)]
        finetuning = Finetuning(
            self,
            config.finetune_epochs,
            protocol=config.protocol,
            lr=config.finetune_lr,
            backbone=self.backbone,
            features=self.backbone.features,
            augment=lambda x, generator: augment.weak_view(x, generator, flip=self.flips),
        )
        return [clustering, pretraining, finetuning]

    def prunable_phase(self) -> tuple[int, float]:
        warm_up = max(self.config.lr_warmup, getattr(self.config, "alpha_warmup", 0))
        return PRETRAINING, 2 * warm_up * self.config.epochs

    def pictures(self, seed: int) -> dict[str, Tensor]:
        x = self.data.val.floats(slice(PICTURE_IMAGES))
        return {"views": torch.cat([x[None], self.two_views(x, stream(x.device, seed, "views"))])}
