"""SimCLR (Chen, Kornblith, Norouzi and Hinton, ICML 2020): the baseline that never meets an attack."""

from typing import Any

from torch import Generator, Tensor

from trainables.data.splits import Shape
from trainables.losses import a_infonce
from trainables.method import Batch
from trainables.methods.contrastive import Contrastive
from trainables.networks.mlp import mlp


class SimCLR(Contrastive):
    """Two views of an image must be closer to each other than to any view of another image."""

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.head = mlp(self.backbone.features, [config.head], config.latent, batch_norm=True)

    def views(self, x: Tensor, generator: Generator) -> Batch:
        return {"views": self.two_views(x, generator)}

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        embeddings = self.head(self.features(batch["views"].flatten(0, 1))).unflatten(0, (2, -1))
        return {"loss": a_infonce(embeddings, temperature=self.config.temperature).loss}
