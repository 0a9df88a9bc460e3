"""Images whose labels are in CSV files."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from trainables.data.encoded import Files
from trainables.data.image_names import ImageNames, has_image_suffix
from trainables.data.labels import LABEL_COLUMNS, Label, as_label, classes_of, is_signed
from trainables.data.listing import Contents, Listing
from trainables.data.phrases import a_few, counted
from trainables.data.split_names import is_spare, splits_named
from trainables.data.walking import composed
from trainables.errors import BadInput

TABLE_SUFFIXES = (".csv", ".tsv")
LABEL_HEADINGS = (*LABEL_COLUMNS, "category", "class_name", "class_id", "label_id", "y")
SPLIT_HEADINGS = ("split", "set", "subset", "usage", "partition")
NO_LABEL = ("", "na", "n/a", "#n/a", "nan", "null")
INSPECTED = 200

Rows = list[tuple[int, list[str]]]
"""The number of each row that is not blank, and its cells."""


class NoLabelTable(BadInput):
    """The file is no table of these images' labels."""


class Entry(NamedTuple):
    image: Path
    label: Label
    split: str
    table: Path


def list_label_tables(root: Path, tables: list[Path], images: list[Path]) -> Contents:
    entries: dict[Path, Entry] = {}
    names, refusals = ImageNames(root, images), []
    for table in tables:
        try:
            found = list(read_table(root, table, names))
        except NoLabelTable as error:
            refusals.append((table, error))
            continue
        for entry in found:
            first = entries.setdefault(entry.image, entry)
            if (_folded(first.label), first.split) != (_folded(entry.label), entry.split):
                raise BadInput(
                    f"{entry.image} is listed as {first.label} ({first.split}) in {first.table.name} and as "
                    f"{entry.label} ({entry.split}) in {table.name}; keep one row, or give --data one table"
                )
    if not entries:
        raise refusals[0][1]
    contents = Contents(left_out=[f"{table.name} (no labels of these images)" for table, _ in refusals])
    if unlisted := len(images) - len(entries):
        contents.left_out.append(f"{counted(unlisted, 'image')} that no table labels")

    spellings = Counter(entry.label for entry in entries.values())
    usual = {_folded(label): label for label in sorted(spellings, key=lambda label: (spellings[label], str(label)))}
    by_split = defaultdict(list)
    for image in images:  # in their own order, so that sorting a table changes no split
        if image in entries:
            by_split[entries[image].split].append(entries[image])
    for split, own in by_split.items():
        labels = classes_of([usual[_folded(entry.label)] for entry in own], [], is_signed(spellings), own[0].table)
        origin = a_few(sorted({entry.table.name for entry in own}))
        contents.splits[split] = Listing(Files([entry.image for entry in own]), labels, origin)
    return contents


def read_table(root: Path, table: Path, names: ImageNames, needs_heading: bool = False) -> Iterator[Entry]:
    """Raises `NoLabelTable`. With `needs_heading`, it does so unless a column is headed as the labels."""
    rows, image_column = _rows_and_image_column(table, names)
    first = rows[0][1]
    has_heading = not (names.find(first[image_column]) or has_image_suffix(first[image_column]))
    headings = [re.sub(r"\W+", "_", cell.casefold()) if has_heading else "?" for cell in first]
    rows = rows[has_heading:]
    split_column = next((headings.index(name) for name in SPLIT_HEADINGS if name in headings), None)
    # An unnamed column is the index that pandas writes, or what a spreadsheet leaves at the end of its rows.
    others = [
        column
        for column, heading in enumerate(headings)
        if column not in (image_column, split_column)
        and heading not in ("", "unnamed_0")
        and any(cells[column] for _, cells in rows)
    ]
    named = [column for name in LABEL_HEADINGS for column in others if headings[column] == name]
    if not named and (needs_heading or len(others) != 1):
        raise NoLabelTable(f"{table} has the columns {a_few(first, 6)}; head the one with the classes `label`")
    label_column = (named or others)[0]

    for number, cells in rows:
        where = f"row {number} of {table}"
        stated = cells[split_column] if split_column is not None else ""
        if stated and not splits_named(stated):
            raise BadInput(f"{where} has the split {a_few([stated])}; write train, val or test")
        split = _split_of([stated, table.stem, *table.relative_to(root).parts[-2::-1]])
        image = _image(names.find(cells[image_column]), split, root, f"{where} names {cells[image_column]!r}")
        split = split or _split_of(list(image.relative_to(root).parts[-2::-1])) or "train"
        yield Entry(image, _label(cells[label_column], where), split, table)


def _rows_and_image_column(table: Path, names: ImageNames) -> tuple[Rows, int]:
    """Take the separator and the column under which the most images are named."""
    try:
        decoded = charset_normalizer.from_path(table, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    except OSError as error:
        raise BadInput(f"cannot read {table} ({error.strerror})") from error
    text = re.sub(r"^sep=.", "", str(decoded or "").removeprefix("\ufeff"))
    candidates = []
    for separator in ",;\t| ":
        rows = _rows(text, separator, table, most=INSPECTED)
        for column, cells in enumerate(zip(*(cells for _, cells in rows), strict=True)):
            found = {tuple(names.find(cell)) for cell in cells if cell} - {()}
            if 2 * len(found) > len(rows) - 1 > 0:
                is_index = cells[0] in ("", "Unnamed: 0")
                candidates.append((any(map(has_image_suffix, cells)), not is_index, len(found), -column, separator))
    if not candidates:
        raise NoLabelTable(f"no column of {table} names the images beside it; it needs their file names and labels")
    *_, column, separator = max(
        candidates, key=lambda found: (*found[:-1], len(_rows(text, found[-1], table, 1)[0][1]))
    )
    return _rows(text, separator, table), -column


def _rows(text: str, separator: str, table: Path, most: int | None = None) -> Rows:
    rows: Rows = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((number, stripped))
            if len(rows) == most:
                break
    except csv.Error as error:
        raise NoLabelTable(f"cannot read line {reader.line_num} of {table} ({error})") from error
    width = len(rows[0][1]) if rows else 0
    if most is None and (long := [number for number, cells in rows if any(cells[width:])]):
        raise BadInput(f"row {long[0]} of {table} has more cells than the first; put quotes around any {separator!r}")
    return [(number, (cells + [""] * width)[:width]) for number, cells in rows]


def _split_of(names: list[str]) -> str | None:
    """Return the split of the first of these names that has one. Validation is cut from `train_val` again."""
    for name in names:
        if splits := splits_named(name):
            return "train" if "train" in splits else min(splits)
    return None


def _image(found: list[Path], split: str | None, root: Path, what: str) -> Path:
    if len(found) > 1:
        folders = {image: list(image.relative_to(root).parts[-2::-1]) for image in found}
        in_split = [image for image in found if _split_of(folders[image]) == (split or "train")]
        found = in_split or [image for image in found if not any(map(is_spare, folders[image]))] or found
    if not found:
        raise BadInput(f"{what}, and {root} has no such image; add the image, or take the row out")
    if len(found) > 1:
        raise BadInput(f"{what}, which could be {found[0]} or {found[1]}; write its folder and suffix too")
    return found[0]


def _label(cell: str, where: str) -> Label:
    if cell.casefold() in NO_LABEL:
        return None
    if re.fullmatch(r"[-+]?[0-9]{1,15}([.,][0-9]+)?", cell):
        return as_label(float(cell.replace(",", ".")), where)
    return composed(" ".join(cell.split()))


def _folded(label: Label) -> Label:
    return label.casefold() if isinstance(label, str) else label
