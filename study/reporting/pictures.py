"""The pictures that trials leave in their checkpoints, as PNG."""

import io

import numpy as np
from PIL import Image
from safetensors import safe_open

PREFIX = "picture/"


def read_pictures(checkpoint: str) -> dict[str, bytes]:
    with safe_open(checkpoint, "numpy") as file:
        keys = file.keys()
        return {key.removeprefix(PREFIX): _png(file.get_tensor(key)) for key in keys if key.startswith(PREFIX)}


def _png(grid: np.ndarray) -> bytes:
    rows, columns, channels, height, width = grid.shape
    sheet = grid.transpose(0, 3, 1, 4, 2).reshape(rows * height, columns * width, channels)
    content = io.BytesIO()
    Image.fromarray(sheet if channels == 3 else sheet[..., 0]).save(content, "png")
    return content.getvalue()
