"""PGD-AT and TRADES with the passes of their authors' code, to check and time ours against."""

import torch
import torch.nn.functional as F


def projected(x, adversarial, eps):
    return adversarial.clamp(x - eps, x + eps).clamp(0, 1).detach()


def pgd_at_loss(network, x, labels, noise, eps, steps, step):
    """As Rice, Wong and Kolter attack, by a whole backward pass; in eval mode, as Pang et al. advise."""
    network.eval()
    adversarial = (x + eps * noise).clamp(0, 1)
    for _ in range(steps):
        F.cross_entropy(network(adversarial.requires_grad_()), labels).backward()
        adversarial = projected(x, adversarial + step * adversarial.grad.sign(), eps)
    network.train().zero_grad()
    return F.cross_entropy(network(adversarial), labels)


def trades_loss(network, x, labels, noise, eps, steps, step, beta=6.0):
    """As Zhang et al. do, it passes the clean batch in every step of the attack, and twice for the loss."""

    def divergence(adversarial):
        return F.kl_div(network(adversarial).log_softmax(1), network(x).softmax(1), reduction="sum")

    network.eval()
    adversarial = (x + 0.001 * noise).clamp(0, 1)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(divergence(adversarial.requires_grad_()), adversarial)
        adversarial = projected(x, adversarial + step * gradient.sign(), eps)
    network.train().zero_grad()
    return F.cross_entropy(network(x), labels) + beta * divergence(adversarial) / len(x)


LOSSES = {"pgd_at": pgd_at_loss, "trades": trades_loss}
