"""An attack on the representation itself, which uses neither labels nor the probe."""

from torch import Generator, Tensor

from trainables.attacks.losses import Model
from trainables.attacks.pgd import pgd
from trainables.threat_model import ThreatModel


def displace(
    encoder: Model, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator, *, steps: int, reach: float
) -> Tensor:
    """Move each image's features as far as possible from where they were, in squared distance."""
    clean = encoder(x).detach()

    def distance(images: Tensor) -> Tensor:
        return (encoder(images) - clean).square().sum(1)

    return pgd(distance, x, threat.random_offset(x, generator), threat, steps, reach)
