"""A named set's images at another size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch.nn.functional as F

from trainables.data.image_cache import cached_split
from trainables.data.splits import Split, chunk_size


def resized(split: Split, side: int) -> Split:
    channels, *sides = split.images.shape[1:]
    if not side or sides == [side, side]:
        return replace(split, images=split.images.contiguous())
    shape = (channels, side, side)

    def images() -> Iterator[np.ndarray]:
        for part in split.images.split(chunk_size(shape)):
            yield from F.interpolate(part, (side, side), mode="bilinear", antialias=True).numpy()

    return cached_split(f"{split.fingerprint()}-{side}", shape, split.labels, lambda: enumerate(images()))
