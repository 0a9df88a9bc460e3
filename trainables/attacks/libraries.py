"""The attacks that other libraries provide: AutoAttack and Square (pyautoattack), and CW-L2 (foolbox)."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Generator, Tensor, nn

from trainables.threat_model import ThreatModel

STANDARD_CLASSES = 4
"""The fewest classes that the standard version of AutoAttack can attack."""


def autoattack(model: nn.Module, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator) -> Tensor:
    """Croce and Hein's standard version. Under four classes there is no targeted APGD, so it is a custom one."""
    from pyautoattack import AutoAttack

    classes = model(x[:1]).shape[1]
    settings = {"norm": threat.autoattack_name, "eps": threat.radius, "device": x.device, "seed": _seed(generator)}
    if classes < STANDARD_CLASSES:
        untargeted = ["apgd-ce", "apgd-dlr"] if classes == 3 else ["apgd-ce"]  # the DLR loss needs three logits
        settings |= {"version": "custom", "attacks": [*untargeted, "fab-t", "square"]}
    suite = AutoAttack(model, **settings)
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = min(classes - 1, 9)
    with _globals_restored(x.device):
        return suite.run_standard_evaluation(x, labels, batch_size=len(x))[0]


def square(
    model: nn.Module, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator, *, queries: int
) -> Tensor:
    """Random search that needs no gradient (Andriushchenko, Croce, Flammarion and Hein, 2020)."""
    from pyautoattack.square import SquareAttack

    attack = SquareAttack(
        model,
        n_queries=queries,
        norm=threat.autoattack_name,
        eps=threat.radius,
        seed=_seed(generator),
        device=x.device,
    )
    with _globals_restored(x.device):
        return attack.perturb(x, labels)


def cw_l2(
    model: nn.Module,
    x: Tensor,
    labels: Tensor,
    threat: ThreatModel,
    generator: Generator,
    *,
    bisections: int,
    steps: int,
) -> Tensor:
    """The nearest misclassified image that Carlini and Wagner's search finds, at any distance."""
    import foolbox

    attack = foolbox.attacks.L2CarliniWagnerAttack(bisections, steps, stepsize=0.05, initial_const=0.1, confidence=1e-3)
    with torch.enable_grad():
        return attack.run(foolbox.PyTorchModel(model, bounds=(0, 1), device=x.device), x, labels).detach()


def _seed(generator: Generator) -> int:
    return generator.initial_seed() % 2**31


@contextmanager
def _globals_restored(device: torch.device) -> Iterator[None]:
    """pyautoattack reseeds torch, and clears the hook that debuggers and coverage use."""
    hook = sys.gettrace()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        sys.settrace(hook)
