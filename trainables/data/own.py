"""A user's own images, from folders or Parquet, as a `Data`."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.copies import Decoder, count_overlap
from trainables.data.cutting import CUT, Wanted
from trainables.data.encoded import Encoded, fingerprint, read_each
from trainables.data.folders import NoClassFolders, image_folders, list_folders
from trainables.data.listing import Contents, Listing
from trainables.data.own_splits import FEWEST_IMAGES, choose_evenly, cut_without_copies
from trainables.data.phrases import a_few, counted
from trainables.data.source import TASK, cached
from trainables.data.splits import Data, Shape
from trainables.data.spreading import in_turns
from trainables.data.walking import walk
from trainables.errors import BadInput

INSPECTED = 500
LARGEST_KEPT, LARGEST_MADE = 96, 64
"""Sides: images of one size up to the first are kept as they are; others become squares of at most the second."""


def load_own(path: Path, wanted: Wanted) -> Data:
    contents = _list(path)
    listings, unlabelled = _labelled(contents.splits)
    names = _class_names(path, listings, contents.class_order)
    if "val" in listings and "test" not in listings:
        listings["test"] = listings.pop("val")
    pools = {split: _pool(listing, names) for split, listing in listings.items()}
    shape = _common_shape(pools["train"])
    pools, choices = choose_evenly({split: replace(pool, shape=shape) for split, pool in pools.items()}, wanted)

    training = Decoder(pools["train"])
    decoders = {"train": training} | {
        split: Decoder(pools[split]) if split in pools else training for split in ("val", "test")
    }
    rows = {split: choice.taken for split, choice in choices.items()}
    copies: list[str] = []
    if "val" not in pools:
        cut, copies = cut_without_copies(training, choices, wanted, cuts_test="test" not in pools)
        rows |= cut
    found = {split: decoder.identities(rows[split]) for split, decoder in decoders.items()}
    train, val, test = (decoder.split(rows[split]) for split, decoder in decoders.items())
    return Data(
        wanted.name,
        train,
        val,
        test,
        {TASK: len(names)},
        source_rows=rows["train"].clone(),
        class_names=names,
        path=str(path),
        origins={split: listings[split].origin if split in listings else CUT for split in decoders},
        left_out=[*contents.left_out, *unlabelled, *copies],
        overlap={
            "val": count_overlap(found["val"], found["train"]),
            "test": count_overlap(found["test"], found["train"] + found["val"]),
        },
    )


def _list(path: Path) -> Contents:
    if not path.is_dir():
        return _list_tables(path, [path])
    tree, links = walk(path)
    tables = []
    for parts, names in tree.items():
        tables += [path.joinpath(*parts, name) for name in names if name.lower().endswith(".parquet")]
    folders = image_folders(path, tree)
    images = len(folders.all_images())
    if not tables and not images:
        raise _too_few(path)
    if tables and images - len(folders.images) < FEWEST_IMAGES:
        contents = _list_tables(path, tables)
    else:
        try:
            contents = list_folders(folders)
        except NoClassFolders:
            if not tables:
                raise
            contents = _list_tables(path, tables)
    if links:
        contents.left_out.append(f"links to folders that were read already ({a_few(links)})")
    return contents


def _list_tables(root: Path, files: list[Path]) -> Contents:
    from trainables.data.parquet import list_parquet  # late, since folders do without pyarrow

    return list_parquet(root, files)


def _labelled(listings: dict[str, Listing]) -> tuple[dict[str, Listing], list[str]]:
    """The splits that have labels, and what has none."""
    kept, left_out = {}, []
    for split, listing in listings.items():
        unlabelled = listing.labels.count(None)
        if unlabelled < len(listing.labels):
            kept[split] = listing
        if unlabelled:
            left_out.append(f"{counted(unlabelled, 'unlabelled image')} in {listing.origin}")
    return kept, left_out


def _class_names(path: Path, listings: dict[str, Listing], order: list[str]) -> list[str]:
    """Training's classes, in the order that numbers them."""
    labels = [label for label in listings["train"].labels if label is not None] if "train" in listings else []
    if len(labels) < FEWEST_IMAGES:
        raise _too_few(path)
    classes = set(labels)
    if len(classes) < 2:
        raise BadInput(f"the training images of {path} all have the class {labels[0]}; a probe needs two or more")
    for split, listing in listings.items():
        if strangers := {label for label in set(listing.labels) if label is not None} - classes:
            raise BadInput(
                f"the {split} split of {path} has the class {min(strangers)!r}, which training lacks; "
                f"name it as training does, or take it out of {listing.origin}"
            )
    return [name for name in order if name in classes] + sorted(classes.difference(order), key=_numbers_by_value)


def _pool(listing: Listing, names: list[str]) -> Encoded:
    """The labelled images, with no shape yet."""
    numbers: dict[str | None, int] = {None: -1, **{name: number for number, name in enumerate(names)}}
    labels = torch.tensor([numbers[label] for label in listing.labels])
    return Encoded(listing.reader, {TASK: labels}, in_turns((labels >= 0).nonzero().flatten(), labels), ())


def _too_few(path: Path) -> BadInput:
    return BadInput(f"{path} needs at least {FEWEST_IMAGES} training images, in class folders or labelled Parquet")


def _numbers_by_value(name: str) -> tuple[bool, int, str]:
    return (False, int(name), name) if re.fullmatch(r"-?[0-9]{1,18}", name) else (True, 0, name)


def _common_shape(pool: Encoded) -> Shape:
    rows = sorted(pool.rows[:INSPECTED].tolist())

    def inspect(image: Image.Image) -> tuple[bool, int, int]:
        grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        # Turning an image decodes it, and a large one becomes a square either way.
        return grey, *(image if max(image.size) > LARGEST_KEPT else ImageOps.exif_transpose(image)).size

    def decide() -> dict[str, Tensor]:
        found = list(read_each(inspect, pool.reader.take(rows)))
        sizes = [(height, width) for _, width, height in found]
        kept = len(set(sizes)) == 1 and max(sizes[0]) <= LARGEST_KEPT
        size = sizes[0] if kept else [min(median_low(map(min, sizes)), LARGEST_MADE)] * 2
        return {"shape": torch.tensor([1 if all(grey for grey, *_ in found) else 3, *size])}

    return tuple(cached(f"shape-{fingerprint(pool.reader, rows)}", decide)["shape"].tolist())
