"""A user's own images, in any layout, as a `Data`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low

import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.copies import Decoder, count_overlap
from trainables.data.cutting import CUT, Wanted
from trainables.data.encoded import Encoded, fingerprint, in_threads, read_image
from trainables.data.layouts import too_few
from trainables.data.listing import Contents, Listing
from trainables.data.own_splits import FEWEST_IMAGES, choose_evenly, cut_without_copies
from trainables.data.phrases import counted
from trainables.data.source import TASK, cached
from trainables.data.splits import Data, Shape, Split
from trainables.data.spreading import in_turns, staggered
from trainables.errors import BadInput

INSPECTED = 500
LARGEST_KEPT, LARGEST_MADE = 96, 64
"""Sides: images of one size up to the first are kept as they are; others become squares of at most the second."""


def load_own(contents: Contents, source: object, wanted: Wanted) -> Data:
    """`source` is the path, or what messages call a `Dataset`."""
    listings, unlabelled = _labelled(contents.splits)
    names = _class_names(source, listings, contents.class_order)
    if "val" in listings and "test" not in listings:
        listings["test"] = listings.pop("val")
    pools = {split: _pool(listing, names) for split, listing in listings.items()}
    shape = common_shape(pools["train"], wanted.side)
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
        path=str(source) if isinstance(source, Path) else None,
        origins={split: listings[split].origin if split in listings else CUT for split in decoders},
        left_out=[*contents.left_out, *unlabelled, *copies],
        overlap={
            "val": count_overlap(found["val"], found["train"]),
            "test": count_overlap(found["test"], found["train"] + found["val"]),
        },
    )


def load_own_for_scoring(contents: Contents, source: object, wanted: Wanted) -> Data:
    """For a model that was trained elsewhere: where there are no splits, every image may be a test image."""
    listings, _ = _labelled(contents.splits)
    held_out = listings.get("test") or listings.get("val") or listings.get("train")
    if held_out is None:
        raise too_few(source)
    names = _class_names(source, {"train": held_out} | listings, contents.class_order)
    pool = _pool(held_out, names)
    pool = replace(pool, shape=common_shape(pool, wanted.side), rows=staggered(pool.rows, pool.labels[TASK]))
    test = pool[: wanted.sizes["test_size"]]
    return Data(wanted.name, test[:0], test[:0], test, {TASK: len(names)}, class_names=names)


def load_unlabelled(contents: Contents, shape: Shape) -> list[Split]:
    """Return the images that have no label and are held out of no split, with labels of -1."""
    splits = []
    for listing in filter(None, [contents.splits.get("train"), *contents.unlabelled]):
        every = listing in contents.unlabelled
        rows = [row for row, label in enumerate(listing.labels) if every or label is None]
        if rows:
            labels = {TASK: torch.full((len(listing.labels),), -1)}
            splits.append(Encoded(listing.reader, labels, torch.tensor(rows), shape).at(rows))
    return splits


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


def _class_names(path: object, listings: dict[str, Listing], order: list[str]) -> list[str]:
    """Training's classes, in the order that numbers them."""
    labels = [label for label in listings["train"].labels if label is not None] if "train" in listings else []
    if len(labels) < FEWEST_IMAGES:
        raise too_few(path)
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


def _numbers_by_value(name: str) -> tuple[bool, int, str]:
    return (False, int(name), name) if re.fullmatch(r"-?[0-9]{1,18}", name) else (True, 0, name)


def common_shape(pool: Encoded, side: int) -> Shape:
    rows = sorted(pool.rows[:INSPECTED].tolist())

    def inspect(image: Image.Image) -> tuple[bool, int, int]:
        grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        # Turning an image decodes it, and a large one becomes a square either way.
        return grey, *(image if max(image.size) > LARGEST_KEPT else ImageOps.exif_transpose(image)).size

    def decide() -> dict[str, Tensor]:
        found = list(in_threads(partial(read_image, inspect), pool.reader.take(rows)))
        sizes = [(height, width) for _, width, height in found]
        kept = len(set(sizes)) == 1 and max(sizes[0]) <= LARGEST_KEPT
        size = sizes[0] if kept else [min(median_low(map(min, sizes)), LARGEST_MADE)] * 2
        return {"shape": torch.tensor([1 if all(grey for grey, *_ in found) else 3, *size])}

    channels, height, width = cached(f"shape-{fingerprint(pool.reader, rows)}", decide)["shape"].tolist()
    return (channels, side, side) if side else (channels, height, width)
