"""ClusterFit (Yan, Misra, Gupta, Ghadiyaram and Mahajan, 2020): predicting the clusters of a clean encoder."""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

CLUSTERS = (2, 10, 50, 100, 500)
ROUNDS = 20


def k_means(points: Tensor, k: int, generator: Generator) -> Tensor:
    """Each point's cluster, by Lloyd's algorithm from `k` of the points."""
    centres = points[torch.randperm(len(points), generator=generator, device=points.device)[:k]]
    for _ in range(ROUNDS):
        labels = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).argmin(1)
        counts = labels.bincount(minlength=len(centres))[:, None]
        centres = torch.where(counts > 0, torch.zeros_like(centres).index_add_(0, labels, points) / counts, centres)
    return labels


class ClusterFit(nn.Module):
    """A linear head for each way of clustering the training images."""

    labels: Tensor

    def __init__(self, features: int, images: int, given: Tensor | None) -> None:
        """`given` is `[images, heads]`; without it, `assign` must come before training."""
        super().__init__()
        self.sizes = list(CLUSTERS) if given is None else (given.amax(0) + 1).tolist()
        self.register_buffer("labels", torch.zeros(images, len(CLUSTERS)).long() if given is None else given.clone())
        self.weight = nn.Parameter(torch.zeros(sum(self.sizes), features))
        self.bias = nn.Parameter(torch.zeros(sum(self.sizes)))

    def assign(self, features: Tensor, generator: Generator) -> None:
        directions = F.normalize(features)
        self.labels.copy_(torch.stack([k_means(directions, k, generator) for k in self.sizes], dim=1))

    def forward(self, features: Tensor, rows: Tensor) -> Tensor:
        """The heads' mean cross-entropy."""
        heads = F.linear(features, self.weight, self.bias).to(self.weight.dtype).split(self.sizes, dim=1)
        errors = [F.cross_entropy(logits, labels) for logits, labels in zip(heads, self.labels[rows].T, strict=True)]
        return torch.stack(errors).mean()
