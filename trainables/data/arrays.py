"""Images that come as arrays of numbers, whose layout and scale must be worked out."""

import numpy as np

from trainables.errors import BadInput

DIMMEST_WHITE = 32
"""Numbers that go over 1 and not this far are no pixels in 0..255."""


def white_of(low: float, high: float, dtype: np.dtype, name: str) -> int:
    """Return the value that stands for white, in images whose values lie between `low` and `high`."""
    if dtype.kind in "buif" and low >= 0:
        if high <= 1:
            return 1
        if high <= 255 and (dtype == np.uint8 or high >= DIMMEST_WHITE):
            return 255
    raise BadInput(
        f"{name} has values from {low:.3g} to {high:.3g}, and pixels must lie in 0..1 or 0..255; "
        "leave out any normalisation, which belongs inside the model"
    )


def channels_last(image: np.ndarray, name: str, channels_first: bool = False) -> np.ndarray:
    """Return `[H, W, C]`. `channels_first` decides only where both ends of the shape could be the channels."""
    if image.ndim == 2:
        return image[..., None]
    if image.ndim == 3:
        could_be_first, could_be_last = image.shape[0] in (1, 3, 4), image.shape[2] in (1, 3, 4)
        if could_be_first and (channels_first or not could_be_last):
            return image.transpose(1, 2, 0)
        if could_be_last:
            return image
    raise BadInput(f"{name} has the shape {image.shape}; an image is [H, W], [H, W, C] or [C, H, W], with 1 or 3 as C")


def in_bytes(image: np.ndarray, white: int, name: str) -> np.ndarray:
    if image.dtype == np.uint8 and white == 255:
        return image
    if not 0 <= image.min() <= image.max() <= white:
        raise BadInput(f"{name} has values from {image.min():.3g} to {image.max():.3g}, and others lie in 0..{white}")
    return (image * (255 / white)).round().astype(np.uint8)
