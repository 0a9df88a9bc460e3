"""One attack on one slice of images, with a result for each image."""

import logging
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from logging.handlers import BufferingHandler

import torch
from torch import Tensor, nn

from trainables.attacks.catalogue import Attack, Limit
from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import input_gradient
from trainables.networks.frozen import frozen
from trainables.randomness import stream
from trainables.threat_model import ThreatModel

SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Outcome:
    clean: list[bool]
    """Whether each image is classified rightly as it is."""
    robust: list[list[bool]]
    """For each draw, whether each image is right both before and after the attack."""
    distances: list[float]
    """The L2 distance from each image to its attacked version in the last draw."""
    flat: list[bool]
    """Whether the cross-entropy's gradient at each clean image is exactly zero."""
    warnings: list[str]
    examples: dict[str, str | list[int]]
    """The first few images, clean and attacked, as base64 bytes with their labels and predictions."""


@torch.no_grad()
def run_attack(
    name: str,
    attack: Attack,
    model: nn.Module,
    x: Tensor,
    labels: Tensor,
    threat: ThreatModel,
    surrogate: nn.Module | None = None,
) -> Outcome:
    """Attack a frozen copy of `model`, in float32. Given a `surrogate`, attack that and show the result to `model`."""
    module, _, function = attack.function.partition(".")
    run = getattr(import_module(f"trainables.attacks.{module}"), function)
    stand_in = model.get_submodule("encoder") if attack.needs_encoder else surrogate
    model = frozen(model).to(x.device)
    target = frozen(stand_in).to(x.device) if stand_in else model
    predicted, robust = model(x).argmax(1), []
    clean = predicted == labels
    can_move = attack.limit is not Limit.BALL or threat.radius > 0
    with _warnings_of("auto-attack") as warnings:
        for draw in range(attack.draws):
            attacked = x.clone()
            if can_move and clean.any():  # an image that is wrong already needs no attack
                generator = stream(x.device, name, draw)
                attacked[clean] = run(target, x[clean], labels[clean], threat, generator, **attack.settings)
            afterwards = model(attacked).argmax(1)
            robust.append((clean & (afterwards == labels)).tolist())
    gradients = input_gradient(lambda images: cross_entropy(model(images), labels), x)
    return Outcome(
        clean=clean.tolist(),
        robust=robust,
        distances=(attacked - x).flatten(1).norm(dim=1).tolist(),
        flat=(gradients.nan_to_num(0).flatten(1) == 0).all(1).tolist(),
        warnings=warnings,
        examples={
            "clean": _as_base64(x[:SHOWN]),
            "attacked": _as_base64(attacked[:SHOWN]),
            "labels": labels[:SHOWN].tolist(),
            "clean_predictions": predicted[:SHOWN].tolist(),
            "attacked_predictions": afterwards[:SHOWN].tolist(),
        },
    )


def _as_base64(images: Tensor) -> str:
    return b64encode((255 * images).round().byte().cpu().numpy().tobytes()).decode()


@contextmanager
def _warnings_of(logger: str) -> Iterator[list[str]]:
    """Yield a list that, after the block, holds each warning that `logger` gave in it, once."""
    handler = BufferingHandler(capacity=10_000)
    messages: list[str] = []
    handler.setLevel(logging.WARNING)
    logging.getLogger(logger).addHandler(handler)
    try:
        yield messages
    finally:
        logging.getLogger(logger).removeHandler(handler)
        messages += dict.fromkeys(record.getMessage() for record in handler.buffer)
