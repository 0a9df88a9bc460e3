"""Small data sets in the forms that users keep them."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from trainables.data.named import load_data

CAPS = {"train_size": 10**6, "val_size": 10**6, "test_size": 10**6}


def load(path, **sizes):
    return load_data(str(path), CAPS | sizes)


def png(level, mode="RGB", size=(12, 10)):
    Image.new("L", size, level).convert(mode).save(content := io.BytesIO(), "png")
    return content.getvalue()


def write_table(
    path, labels, first=0, column="label", cell=lambda content: {"bytes": content, "path": None}, levels=None
):
    """Each image is flat. Their levels count up from `first`, unless they are given."""
    levels = levels or range(first, first + len(labels))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"img": [cell(png(level)) for level in levels], column: labels}), path)
    return path


def write_folders(root, counts, first=0):
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for level in range(first, first := first + count):
            (root / name / f"{level:03}.png").write_bytes(png(level))
    return root


def numbered(number, kind="png"):
    """An image whose first two pixels format_value its number."""
    pixels = np.zeros((4, 4), np.uint8)
    pixels[0, :2] = divmod(number, 256)
    Image.fromarray(pixels).save(content := io.BytesIO(), kind)
    return content.getvalue()


def numbers(split):
    """Of the images that `numbered` made."""
    return (split.images[:, 0, 0, 0].long() * 256 + split.images[:, 0, 0, 1]).tolist()


def write_numbered(path, images, labels, class_names=None):
    """A table of the images with these numbers. `class_names` are written as a Hugging Face ClassLabel."""
    features = {"label": {"_type": "ClassLabel", "names": class_names}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if class_names else None
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": list(map(numbered, images)), "label": labels}, metadata=metadata), path)
    return path


def write_layout(root, *folders, each=10):
    """The folder at place n holds the images numbered from 100 n."""
    for place, folder in enumerate(folders):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(100 * place, 100 * place + each):
            (root / folder / f"{number}.png").write_bytes(numbered(number))
    return root


def write_arrays(root, arrays, suffix="png", **options):
    """Into the classes a and b by turns."""
    for number, pixels in enumerate(arrays):
        (folder := root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number:03}.{suffix}", **options)
    return root
