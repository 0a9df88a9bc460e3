"""A stretch of training with one loss, one optimiser and one schedule."""

from collections import defaultdict
from typing import Any

from torch import Generator, Tensor
from torch.optim import Optimizer

from trainables.optimizers import OPTIMIZERS, SCHEDULES

Batch = dict[str, Tensor]


class Phase:
    """The usual phase: Adam on every weight, over the training split. Subclass it to train in another way.

    Its hooks mean what those of the same name on `Method` do. A phase is made anew whenever it is needed, so it
    keeps no state: what it trains or counts goes into a module on `method`, which is saved and resumed.
    """

    is_averaged = True
    """Whether `weight_average` acts in it."""

    def __init__(self, method: Any, epochs: int) -> None:
        """A phase of 0 epochs is skipped, but keeps its number."""
        self.method = method
        self.epochs = epochs

    def prepare(self) -> None:
        """Add to the method whatever this phase trains. The method has its `data` by now."""

    def epoch_size(self) -> int:
        return len(self.method.data.train)

    def optimizer(self) -> Optimizer:
        by_rate = defaultdict(list)
        for name, parameter in self.method.named_parameters():
            by_rate[self.method.learning_rate(name)].append(parameter)
        groups = [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
        return OPTIMIZERS["adam"](groups, betas=self.method.betas)

    def rate_share(self, progress: float) -> float:
        return SCHEDULES[self.method.config.lr_schedule](progress, self.method.config.lr_warmup)

    def begin_phase(self, seed: int) -> None:
        pass

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        return {"x": self.method.data.training_images(rows, generator), **self.method.labels_at(rows)}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError

    def end_epoch(self, seed: int, last: bool) -> None:
        pass

    def trained_probe(self) -> tuple[Tensor, Tensor] | None:
        return None
