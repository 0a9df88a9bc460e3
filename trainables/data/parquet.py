"""Parquet files in the Hugging Face layout: a column of encoded images and a column of labels."""

import io
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import isnan
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from trainables.data.encoded import AT_ONCE, ImageFile
from trainables.data.listing import Contents, Listing
from trainables.data.phrases import a_few
from trainables.data.split_names import assign_splits, is_spare, splits_named, words
from trainables.errors import BadInput

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "target")
SHARD_NUMBER = re.compile(r"-\d+-of-\d+.*")


class Table(NamedTuple):
    """One file, without its images."""

    path: Path
    image_column: str
    labels: list[int | str | None]
    class_names: list[str]
    """What the labels stand for, if the file says so."""


@dataclass(frozen=True)
class Column:
    """The images of a split's files, one file after another."""

    tables: list[Table]

    def take(self, rows: list[int]) -> Iterator[ImageFile]:
        """In one pass, so that a set may be larger than memory."""
        first = 0
        for table in self.tables:
            first_of_file = first
            with _opened(table.path) as file:
                for batch in file.iter_batches(AT_ONCE, columns=[table.image_column]):
                    for row in rows[bisect_left(rows, first) : bisect_left(rows, first + len(batch))]:
                        yield _image_file(f"row {row - first_of_file} of {table.path}", batch[0][row - first].as_py())
                    first += len(batch)

    def files(self, rows: list[int]) -> list[Path]:
        return [table.path for table in self.tables]


def list_parquet(root: Path, files: list[Path]) -> Contents:
    paths = _by_split(root, files)
    tables = {split: list(map(_read, paths[split])) for split in ("train", "val", "test") if split in paths}
    every_table = [table for shards in tables.values() for table in shards]
    class_order = list(dict.fromkeys(name for table in every_table for name in table.class_names))
    # The hub writes -1 for "no label". It is a class only in -1 and 1, or among other negative numbers.
    numbers = {label for table in every_table for label in table.labels if isinstance(label, int)}
    signed = not class_order and (numbers == {-1, 1} or min(numbers, default=0) < -1)

    def origin(paths: list[Path]) -> str:
        return a_few([path.name if path == root else str(path.relative_to(root)) for path in paths], 2)

    contents = Contents(class_order=class_order)
    for split, shards in tables.items():
        secret = all(label == -1 for table in shards for label in table.labels)
        labels: list[str | None] = []
        for table in shards:
            labels += _classes(table, table.class_names or class_order, signed and not secret)
        contents.splits[split] = Listing(Column(shards), labels, origin(paths[split]))
    used = {table.path for table in every_table}
    if unused := [str(file.relative_to(root)) for file in files if file not in used]:
        contents.left_out.append(f"{a_few(unused)} (not named as the train, val or test split)")
    return contents


def _by_split(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    """A file's name gives its split, or else a folder above it does."""
    names = {file: _split_name(root, file) for file in files}
    distinct = sorted(set(names.values()))
    assigned = assign_splits(distinct, root) if len(distinct) > 1 else {"train": distinct}
    if "train" not in assigned:
        # Files that name no split are for training, unless one of them may be a split with a name of its own.
        assigned["train"] = [name for name in distinct if not splits_named(name) and not is_spare(name)]
        from_the_hub = any(SHARD_NUMBER.search(file.stem) for file in files)
        if len(set(map(words, assigned["train"]))) > 1 and (from_the_hub or len(assigned) > 1):
            raise BadInput(
                f"{root} holds {a_few(assigned['train'])}, and none is named as the training split; "
                "start the names of the training files with train"
            )
    by_split = {split: [file for file in files if names[file] in wanted] for split, wanted in assigned.items()}
    for paths in by_split.values():
        if len(folders := sorted({path.parent for path in paths})) > 1:
            raise BadInput(f"{folders[0]} and {folders[1]} hold the same split; give --data the folder of one set")
    return by_split


def _split_name(root: Path, file: Path) -> str:
    own = SHARD_NUMBER.sub("", file.stem)
    nearest_first = [own, *reversed(file.relative_to(root).parts[:-1])]
    return next((name for name in nearest_first if splits_named(name) or is_spare(name)), own)


def _read(path: Path) -> Table:
    with _opened(path) as file:
        schema = file.schema_arrow
        images = [field.name for field in schema if _holds_images(field.type)]
        others = [name for name in schema.names if name not in images]
        labels = [name for wanted in LABEL_COLUMNS for name in others if name.lower() == wanted][:1] or others
        if len(images) != 1 or len(labels) != 1:
            raise BadInput(
                f"{path} needs one column of image bytes (PNG or JPEG, say) and one named label, but has "
                f"{a_few([f'{field.name} ({field.type})' for field in schema], 4)}; "
                "write it so, or give --data class folders of image files"
            )
        values = file.read(labels)[0].to_pylist()
    return Table(
        path, images[0], [_label(value, row, path) for row, value in enumerate(values)], _class_names(schema, labels[0])
    )


def _label(value: object, row: int, path: Path) -> int | str | None:
    if isinstance(value, int):
        return value
    if isinstance(value, str):
        return value if value.strip() else None
    if value is None or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise BadInput(f"row {row} of {path} has the label {a_few([str(value)])}; a label is a whole number or a name")


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    """The names of a Hugging Face `ClassLabel`. Two classes of one name stay apart, as ImageNet's cranes must."""
    try:
        names = list(map(str, json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]))
    except (KeyError, TypeError, ValueError):
        return []
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def _classes(table: Table, names: list[str], signed: bool) -> list[str | None]:
    """The name of each row's class."""
    classes: dict[int | str | None, str | None] = {}
    for label in set(table.labels):
        if label is None or (label == -1 and not signed):
            classes[label] = None
        elif isinstance(label, str) or not names:
            classes[label] = str(label)
        elif 0 <= label < len(names):
            classes[label] = names[label]
        else:
            raise BadInput(f"{table.path} has the label {label}, but only 0 to {len(names) - 1} have names; correct it")
    return [classes[label] for label in table.labels]


def _holds_images(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or (pa.types.is_struct(kind) and "bytes" in kind.names)


def _image_file(name: str, cell: dict | bytes | None) -> ImageFile:
    content = cell["bytes"] if isinstance(cell, dict) else cell
    if not content and isinstance(cell, dict) and cell.get("path"):
        raise BadInput(
            f"{name} holds the path {a_few([str(cell['path'])])} and no image; "
            "write the table with each file's bytes in it, or give --data class folders of the files"
        )
    return ImageFile(name, io.BytesIO(content or b""))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise BadInput(f"cannot read {path} as Parquet ({error})") from error
