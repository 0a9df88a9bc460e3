"""Small images and networks to attack."""

from dataclasses import replace

import torch
from torch import nn

from trainables.attacks.catalogue import ATTACKS
from trainables.attacks.job import run_attack
from trainables.randomness import stream
from trainables.threat_model import Linf


def images(n=64, channels=1, side=4):
    return 0.2 + 0.6 * torch.rand(n, channels, side, side, generator=stream("cpu", "images"))


def network(classes=3, channels=1, hidden=0):
    """Centred on grey, so that it names every class."""
    torch.manual_seed(classes)
    first = nn.Linear(16 * channels, hidden or classes)
    first.weight.data.normal_()
    first.bias.data = -0.5 * first.weight.data.sum(1)
    rest = [nn.Tanh(), nn.Linear(hidden, classes, bias=False)] if hidden else []
    return nn.Sequential(nn.Flatten(), first, *rest).eval().requires_grad_(False)


def survivors(name, model, x, eps, labels=None, **changes):
    attack = replace(ATTACKS[name], settings={**ATTACKS[name].settings, **changes})
    labels = model(x).argmax(1) if labels is None else labels
    return torch.tensor(run_attack(name, attack, model, x, labels, Linf(eps)).robust[0])
