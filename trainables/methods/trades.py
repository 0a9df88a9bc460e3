"""TRADES (Zhang, Yu, Jiao, Xing, El Ghaoui and Jordan, ICML 2019)."""

from dataclasses import dataclass

from torch import Generator, Tensor

from trainables.config import bounded
from trainables.losses.trades import trades
from trainables.method import Batch
from trainables.methods.supervised import Attacking
from trainables.randomness import normal


class TRADES(Attacking):
    """L = CE(p(x), y) + β KL(p(x) ‖ p(x')), where x' is the neighbour of x that PGD finds worst for the KL."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Attacking.Config):
        beta: float = bounded(6.0, 0, 1000)

    def attack_start(self, x: Tensor, generator: Generator) -> Tensor:
        return normal(generator, *x.shape)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        beta, steps, reach = self.config.beta, self.config.train_attack_steps, self.config.train_attack_reach
        return trades(self.logits, self, batch, self.train_threat, beta=beta, steps=steps, reach=reach)
