"""Contrastive steps with the pass structure of their authors' code: every attack step encodes every view again.

The tests hold the product's steps to these in float64, and contrastive_speed.py times AdvCL's against them.
Each takes a method for its networks and settings, and returns the loss and the adversaries.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.losses import a_infonce


def ascend(loss: Callable[[Tensor], Tensor], x: Tensor, start: Tensor, config, clip: bool) -> Tensor:
    eps = config.train_eps
    adversary = (x + eps * start).clamp(0, 1) if clip else x + eps * start
    for _ in range(config.train_attack_steps):
        adversary = adversary.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(adversary), adversary)
        adversary = adversary.detach() + config.train_attack_reach * eps / config.train_attack_steps * gradient.sign()
        adversary = torch.min(torch.max(adversary, x - eps), x + eps).clamp(0, 1)
    return adversary


def asymmetric(method, embeddings: list[Tensor], clean: Tensor, adversarial: Tensor) -> Tensor:
    config, d = method.config, (clean - adversarial + 1e-6).norm(dim=1).mean().detach()
    alpha = method.schedule(d, len(clean), method.epoch < config.alpha_warmup * config.epochs)
    settings = {key: getattr(config, key) for key in ("variant", "temperature", "gamma", "tau", "beta")}
    return a_infonce(torch.stack(embeddings), alpha=alpha, **settings).loss


def advcl(method, batch: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
    """With a schedule, hard negatives and ClusterFit: 32 forward passes, 10 back to the input and 5 to the weights."""
    config, backbone, clusters, x0 = method.config, method.backbone, method.clusters, batch["x0"]

    def embeddings(x: Tensor) -> list[Tensor]:
        return [
            method.head(backbone(view, norm)) for view, norm in zip([*batch["views"], x], (0, 0, 0, 1), strict=True)
        ]

    def contrast(x: Tensor) -> Tensor:
        views = torch.stack(embeddings(x))
        return a_infonce(views, variant=config.variant, temperature=config.temperature, gamma=config.gamma).loss

    def cluster_error(x: Tensor) -> Tensor:
        h, heads = (
            backbone(x, 2),
            zip(clusters.weight.split(clusters.sizes), clusters.bias.split(clusters.sizes), strict=True),
        )
        labels = clusters.labels[batch["rows"]]
        return sum(F.cross_entropy(h @ w.T + b, labels[:, n]) for n, (w, b) in enumerate(heads)) / labels.shape[1]

    x_cl = ascend(contrast, x0, batch["attack_start"], config, clip=False)
    x_ce = ascend(cluster_error, x0, batch["cluster_start"], config, clip=False)
    with torch.no_grad():
        features = backbone(x0, 0), backbone(x_cl, 0)
    return asymmetric(method, embeddings(x_cl), *features) + 0.2 * cluster_error(x_ce), [x_cl, x_ce]


def rocl(method, batch: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
    config, (x1, x2) = method.config, batch["views"]

    def contrast(x: Tensor) -> Tensor:
        views = torch.stack(method.head(method.backbone(torch.cat([x, x2]), 0)).chunk(2))
        return a_infonce(views, variant=config.variant, temperature=config.temperature).loss

    method.eval()
    adversary = ascend(contrast, x1, batch["attack_start"], config, clip=True)
    method.train()
    h = method.backbone(torch.cat([x1, x2, adversary]), 0).chunk(3)
    return asymmetric(method, list(map(method.head, h)), h[0], h[2]) + contrast(adversary) / 256, [adversary]


def acl(method, batch: dict[str, Tensor], adversarial_weight: float = 0.5) -> tuple[Tensor, list[Tensor]]:
    def simclr(views: Tensor, norm: int) -> Tensor:
        z = F.normalize(method.head(method.backbone(torch.cat(list(views)), norm), norm))
        logits = (z @ z.T / method.config.temperature).fill_diagonal_(-torch.inf)
        return F.cross_entropy(logits, torch.arange(len(z), device=z.device).roll(len(z) // 2))

    method.eval()
    adversaries = ascend(lambda x: simclr(x, 1), batch["views"], batch["attack_start"], method.config, clip=True)
    method.train()
    loss = (1 - adversarial_weight) * simclr(batch["views"], 0) + adversarial_weight * simclr(adversaries, 1)
    return loss, [adversaries]
