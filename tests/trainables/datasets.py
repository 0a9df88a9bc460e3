"""Small data sets in the forms that users keep them."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def png(level, mode="RGB", size=(12, 10)):
    Image.new("L", size, level).convert(mode).save(content := io.BytesIO(), "png")
    return content.getvalue()


def write_table(path, labels, first=0, column="label", cell=lambda content: {"bytes": content, "path": None}):
    """Image n is flat, at the level n."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"img": [cell(png(first + n)) for n in range(len(labels))], column: labels}), path)
    return path


def write_folders(root, counts, first=0):
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for level in range(first, first := first + count):
            (root / name / f"{level:03}.png").write_bytes(png(level))
    return root
