"""DynACL (Luo, Wang and Wang, ICLR 2023)."""

import math
from typing import Any

from torch import Generator, Tensor

from trainables.methods.acl import ACL

STAGES = 20
"""The authors change the schedule every 50 of 1,000 epochs."""


class DynACL(ACL):
    """ACL whose views grow milder as the share q of pretraining passes, while the adversarial stream gains weight."""

    @property
    def q(self) -> float:
        """The share of pretraining that has passed, rounded down to a whole stage."""
        return math.floor(STAGES * self.epoch / self.config.epochs) / STAGES

    @property
    def adversarial_weight(self) -> float:
        return (1 + 2 * self.q / 3) / 2

    def two_views(self, x: Tensor, generator: Generator, **changes: Any) -> Tensor:
        least_area = self.config.crop + (1 - self.config.crop) * self.q
        return super().two_views(x, generator, least_area=least_area, strength=1 - self.q, **changes)
