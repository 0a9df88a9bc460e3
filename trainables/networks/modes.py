"""Temporary changes to how batch norm behaves."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import nn


def evaluating(network: nn.Module) -> AbstractContextManager[None]:
    """Eval mode: normalise by the running statistics and leave them alone."""
    return _switched_off(network.modules(), "training")


def frozen_statistics(network: nn.Module) -> AbstractContextManager[None]:
    """Normalise as before but leave the running statistics alone: they should describe real images only."""
    return _switched_off(network.modules(), "track_running_stats")


@contextmanager
def _switched_off(modules: Iterable[nn.Module], flag: str) -> Iterator[None]:
    switched = [module for module in modules if vars(module).get(flag)]
    for module in switched:
        setattr(module, flag, False)
    try:
        yield
    finally:
        for module in switched:
            setattr(module, flag, True)
