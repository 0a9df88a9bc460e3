"""Images with more than 8 bits to a value."""

from collections.abc import Collection

import numpy as np
from PIL import Image

FEWEST_JUDGED = 5
"""So many dark images, with no bright one, are taken for a camera that fills only the low bits."""
MOST_UNFILLED = 14
"""Cameras write 8, 10, 12 or 14 bits into files that hold 16."""


def in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip 16 bits to white, and round fractions to black."""
    pixels, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise ValueError(
            f"its pixels lie in {pixels.min():g}..{pixels.max():g}, and such a file needs 0..{white} or else 8 bits"
        )
    return Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))


def deep_peak(image: Image.Image) -> int | None:
    """The brightest value of an image of 16- or 32-bit whole numbers that has not been loaded; None for others."""
    if image.mode.startswith("I"):
        return int(np.asarray(image).max())
    if image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")):
        return int(np.asarray(image)[..., :3].max()) * 256 + 255  # Pillow keeps only the high byte of a colour
    return None


def fill_only_low_bits(peaks: Collection[int]) -> bool:
    widened = all(peak % 257 == 0 for peak in peaks)  # from 8 bits to the full range, so they are simply dark
    return len(peaks) >= FEWEST_JUDGED and max(peaks).bit_length() <= MOST_UNFILLED and not widened
