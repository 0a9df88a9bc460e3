"""Parquet files in the Hugging Face layout: a column of encoded images and a column of labels."""

import io
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from trainables.data.encoded import AT_ONCE, ImageFile
from trainables.data.listing import Listing, split_named
from trainables.errors import BadInput

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "target")


@dataclass(frozen=True)
class Column:
    paths: list[Path]
    name: str

    def take(self, rows: list[int]) -> Iterator[ImageFile]:
        """In one pass, so that a set may be larger than memory."""
        first, where = 0, _where(self.paths)
        with _opened(self.paths):
            for path in self.paths:
                file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
                for batch in file.iter_batches(AT_ONCE, columns=[self.name]):
                    for row in rows[bisect_left(rows, first) : bisect_left(rows, first + len(batch))]:
                        cell = batch[0][row - first].as_py()
                        content = cell["bytes"] if isinstance(cell, dict) else cell
                        yield ImageFile(f"row {row} of {where}", io.BytesIO(content or b""))
                    first += len(batch)

    def files(self, rows: list[int]) -> list[Path]:
        return self.paths


def list_parquet(root: Path, files: list[Path]) -> dict[str, Listing]:
    """By split, which a file's name or a folder above it gives. Files that name none are for training."""
    by_split = defaultdict(list)
    for file in files:
        names = map(split_named, reversed(file.relative_to(root).parts))
        by_split[next(filter(None, names), "train")].append(file)
    for paths in by_split.values():
        if len(folders := sorted({path.parent for path in paths})) > 1:
            raise BadInput(f"{folders[0]} and {folders[1]} hold the same split; give --data the folder of one set")
    listings = {split: _listing(paths) for split, paths in by_split.items()}
    # The hub marks a test split whose labels are secret with -1.
    return {split: listing for split, listing in listings.items() if set(listing.labels) - {-1}}


def _listing(paths: list[Path]) -> Listing:
    with _opened(paths) as table:
        images = [field.name for field in table.schema if _holds_images(field.type)]
        others = [name for name in table.schema.names if name not in images]
        labels = [name for wanted in LABEL_COLUMNS for name in others if name.lower() == wanted][:1] or others
        if len(images) != 1 or len(labels) != 1:
            raise BadInput(
                f"{_where(paths)} needs one column of image bytes and one named label; "
                f"it has {', '.join(f'{field.name} ({field.type})' for field in table.schema)}"
            )
        values = table.to_table(labels)[0].to_pylist()
    values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    for row, value in enumerate(values):
        if not isinstance(value, int | str):
            raise BadInput(f"row {row} of {_where(paths)} has the label {value}; a label is a whole number or a name")
    return Listing(Column(paths, images[0]), values)


def _holds_images(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or (pa.types.is_struct(kind) and "bytes" in kind.names)


def _where(paths: list[Path]) -> str:
    return f"{paths[0]}{' and its later shards' * (len(paths) > 1)}"


@contextmanager
def _opened(paths: list[Path]) -> Iterator[ds.Dataset]:
    try:
        yield ds.dataset(list(map(str, paths)), format="parquet")
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"cannot read {_where(paths)} as Parquet ({error})") from error
