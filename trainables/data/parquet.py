"""Parquet files in the Hugging Face layout: a column of encoded images and a column of labels."""

import io
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from trainables.data.encoded import AT_ONCE, ImageFile
from trainables.data.labels import LABEL_COLUMNS, Label, as_label, classes_of, distinct, is_signed
from trainables.data.listing import Contents, Listing
from trainables.data.phrases import a_few
from trainables.data.split_names import assign_splits, is_spare, splits_named, words
from trainables.errors import BadInput

SHARD_NUMBER = re.compile(r"-\d+-of-\d+.*")


class Table(NamedTuple):
    """One file, without its images."""

    path: Path
    image_column: str
    labels: list[Label]
    class_names: list[str]
    """What the labels stand for, if the file says so."""


@dataclass(frozen=True)
class Column:
    """The images of a split's files, one file after another."""

    tables: list[Table]
    identity: str = ""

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
    signed = not class_order and is_signed(label for table in every_table for label in table.labels)

    def origin(paths: list[Path]) -> str:
        return a_few([path.name if path == root else str(path.relative_to(root)) for path in paths], 2)

    contents = Contents(class_order=class_order)
    for split, shards in tables.items():
        secret = all(label == -1 for table in shards for label in table.labels)
        labels: list[str | None] = []
        for table in shards:
            labels += classes_of(table.labels, table.class_names or class_order, signed and not secret, table.path)
        contents.splits[split] = Listing(Column(shards), labels, origin(paths[split]))
    used = {table.path for table in every_table}
    if unused := [str(file.relative_to(root)) for file in files if file not in used]:
        contents.left_out.append(f"{a_few(unused)} (not named as the train, val or test split)")
    return contents


def _by_split(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    """A file's name gives its split, or else a folder above it does."""
    names = {file: _split_name(root, file) for file in files}
    stems = sorted(set(names.values()))
    assigned = assign_splits(stems, root) if len(stems) > 1 else {"train": stems}
    if "train" not in assigned:
        # Files that name no split are for training, unless one of them may be a split with a name of its own.
        assigned["train"] = [name for name in stems if not splits_named(name) and not is_spare(name)]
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
    of_rows = [as_label(value, f"row {row} of {path}") for row, value in enumerate(values)]
    return Table(path, images[0], of_rows, _class_names(schema, labels[0]))


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    """The names of a Hugging Face `ClassLabel`."""
    try:
        names = list(map(str, json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]))
    except (KeyError, TypeError, ValueError):
        return []
    return distinct(names)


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
