"""Random streams named by seed and purpose, so that none has state to save or depends on another."""

import random
from hashlib import blake2b

import numpy as np
import torch
from torch import Generator, Tensor


def stream_seed(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=7).digest())


def stream(device: torch.device | str, *name: object) -> Generator:
    return Generator(device).manual_seed(stream_seed(*name))


def seed_globals(device: torch.device, *name: object) -> None:
    """The generators that a user's code draws from when it names none: Python's, numpy's and torch's."""
    seed = stream_seed(*name)
    random.seed(seed)
    # Each is a Mersenne Twister, so with one seed they could give the same numbers.
    np.random.seed(random.getrandbits(32))
    torch.default_generator.manual_seed(random.getrandbits(56))
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def normal(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)
