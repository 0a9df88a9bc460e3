"""A trial's score on each test image, as text that is short enough for the log. This file does not import torch."""

from base64 import b64decode, b64encode

import numpy as np


def to_text(values: np.ndarray) -> str:
    """Encode `[n]` flags in one bit each, or `[n]` numbers in four bytes each."""
    kind, packed = ("flags", np.packbits(values)) if values.dtype == bool else ("numbers", values.astype("<f4"))
    return f"{kind}:{len(values)}:{b64encode(packed.tobytes()).decode()}"


def from_text(text: str) -> np.ndarray:
    kind, count, encoded = text.split(":")
    if kind == "flags":
        return np.unpackbits(np.frombuffer(b64decode(encoded), np.uint8), count=int(count)).astype(float)
    return np.frombuffer(b64decode(encoded), "<f4", count=int(count)).astype(float)
