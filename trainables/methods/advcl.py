"""AdvCL (Fan, Liu, Chen, Zhang and Gan, NeurIPS 2021)."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from trainables.config import Role, bounded, name_in, with_role
from trainables.data.augment import high_pass, weak_view
from trainables.data.splits import Data, Shape
from trainables.errors import BadInput
from trainables.evaluation.scores import encode_all
from trainables.losses import a_infonce
from trainables.losses.clusterfit import ClusterFit
from trainables.method import Batch
from trainables.methods.adversarial import Asymmetric
from trainables.methods.contrastive import ADVERSARIAL, CLUSTERING, PRETRAINING, Pretraining
from trainables.networks.library import pretrained_features
from trainables.networks.mlp import mlp
from trainables.optimizers import OPTIMIZERS
from trainables.phase import Phase
from trainables.randomness import stream

PSEUDO_LABELLED = 2
"""The third set of batch norm, for the adversary of the pseudo-labels."""


class AdvCL(Asymmetric):
    """Four views: two strong ones, the high frequencies of a weak one x₀, and an adversary of x₀.

    L = A-InfoNCE(x₁, x₂, high-pass(x₀), adversary) + 0.2 CE(pseudo-labels | a second adversary of x₀)

    Unless a file gives them, the pseudo-labels are clusters of the features of a clean SimCLR that trains first,
    of a pretrained `cluster_backbone`, or of the checkpoint given as `init`.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(Asymmetric.Config):
        lr: float = bounded(0.5, 1e-12)
        lr_warmup: float = bounded(0.025, 0, 0.5)
        optimizer: str = name_in(OPTIMIZERS, default="sgd")
        weight_decay: float = bounded(1e-4, 0, 1)
        epochs: int = bounded(400, 1)
        crop: float = bounded(0.2, 0.01, 1)
        high_pass: float = bounded(0.25, 0, 0.5)
        """The radius of the frequencies removed, as a share of the image's side."""
        cluster_weight: float = bounded(0.2, 0)
        """At 0 there are no pseudo-labels and no second adversary."""
        cluster_epochs: int = bounded(100, 1)
        cluster_backbone: str = "none"
        """A pretrained model of timm or torchvision whose features are clustered, in place of the clean SimCLR."""
        pseudo_labels: str = with_role("none", Role.FILE)
        """A file of them, in place of the clean SimCLR."""

        def idle(self) -> dict[str, str]:
            return super().idle() | (
                {} if self.cluster_weight else dict.fromkeys(["cluster_epochs", "cluster_backbone"], "cluster_weight")
            )

    norm_sets = 3
    not_warm_started = (*Asymmetric.not_warm_started, "clusters")

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.head = mlp(self.backbone.features, [config.head], config.latent, batch_norm=True)
        self.clusters: ClusterFit | None = None

    def views(self, x: Tensor, generator: Generator) -> Batch:
        if self.phase == CLUSTERING:
            return {"views": self.two_views(x, generator)}
        x0 = weak_view(x, generator, flip=self.flips)
        edges = high_pass(x0, self.config.high_pass * min(self.shape[1:]))
        batch = {"views": torch.cat([self.two_views(x, generator), edges[None]]), "x0": x0}
        return batch | {
            name: self.train_threat.random_offset(x0, generator) for name in ("attack_start", "cluster_start")
        }

    def embed(self, x: Tensor, norm: int) -> Tensor:
        return self.head(self.features(x, norm))

    def adversary(self, batch: Batch, clean: Tensor) -> Tensor:
        """`clean` holds the other views' embeddings. Batch norm stays in training mode, as in the authors' code."""

        def contrast(x: Tensor) -> Tensor:
            return self.symmetric_loss(torch.cat([clean, self.embed(x, ADVERSARIAL)[None]]), self.config.gamma)

        return self.attack(contrast, batch["x0"], batch["attack_start"], clip=False)

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        if self.phase == CLUSTERING:  # on the set of batch norm that `encode` reads
            embeddings = self.embed(batch["views"].flatten(0, 1), ADVERSARIAL).unflatten(0, (2, -1))
            return {"loss": a_infonce(embeddings, temperature=self.config.temperature).loss}

        # A pass for each view, so that each has its own batch statistics. The attack and the loss share these three.
        clean = torch.stack([self.head(self.features(view)) for view in batch["views"]])
        adversary = self.adversary(batch, clean.detach())
        views = torch.cat([clean, self.embed(adversary, ADVERSARIAL)[None]])
        terms = self.asymmetric_loss(views, lambda: (self.features(batch["x0"]), self.features(adversary)))
        if not (clusters := self.clusters):
            return terms

        def cluster_error(x: Tensor) -> Tensor:
            return clusters(self.features(x, PSEUDO_LABELLED), batch["rows"])

        error = cluster_error(self.attack(cluster_error, batch["x0"], batch["cluster_start"], clip=False))
        return terms | {"loss": terms["loss"] + self.config.cluster_weight * error, "cluster_error": error}

    def make_phases(self) -> list[Phase]:
        config, phases = self.config, super().make_phases()
        if config.cluster_weight > 0 and config.pseudo_labels == config.cluster_backbone == config.init == "none":
            phases[CLUSTERING] = Pretraining(self, config.cluster_epochs)
        return phases

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        if self.config.cluster_weight > 0 and self.pretrains:
            if (self.config.pseudo_labels == "none") != (data.pseudo_labels is None):
                raise BadInput("the parameter pseudo_labels and the data's own must be given together")
            self.clusters = ClusterFit(self.backbone.features, len(data.unlabelled.train), data.pseudo_labels)
            self.clusters.to(next(self.backbone.parameters()))

    def begin_phase(self, seed: int) -> None:
        if not (self.clusters and self.phase == PRETRAINING and self.config.pseudo_labels == "none"):
            return
        name, images = self.config.cluster_backbone, self.data.unlabelled.train
        if name == "none":
            features = encode_all(self, images)
        else:
            features = pretrained_features(name, self.pretrained["cluster_backbone"], images)
        self.clusters.assign(features, stream(features.device, seed, "clusters"))
        if self.phases()[CLUSTERING]:  # The clean SimCLR borrowed these networks, so they start again.
            fresh = self.create_for(asdict(self.config), self.data_description, seed)
            self.load_state_dict(fresh.state_dict(), strict=False)
            self.take_pretrained(self.pretrained)

    @classmethod
    def pretrained_backbones(cls, config: Any) -> dict[str, str]:
        is_clustered = (
            config.cluster_weight > 0 and config.pseudo_labels == "none" and config.cluster_backbone != "none"
        )
        return super().pretrained_backbones(config) | (
            {"cluster_backbone": config.cluster_backbone} if is_clustered else {}
        )
