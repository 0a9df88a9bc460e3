"""Random streams named by seed and purpose, so that none has state to save or depends on another."""

from hashlib import blake2b

import torch
from torch import Generator, Tensor


def stream_seed(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=7).digest())


def stream(device: torch.device | str, *name: object) -> Generator:
    return Generator(device).manual_seed(stream_seed(*name))


def normal(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)
