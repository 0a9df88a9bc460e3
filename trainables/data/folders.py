"""A folder of class folders, with or without folders for the splits above them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from trainables.data.encoded import Files
from trainables.data.listing import Contents, Listing
from trainables.data.phrases import a_few, counted
from trainables.data.split_names import (
    UNLABELLED_WORDS,
    USUAL_WORDS,
    assign_splits,
    differ_by_split,
    is_spare,
    splits_named,
    words,
)
from trainables.data.walking import Tree, composed
from trainables.errors import BadInput

IMAGE_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Listed so that they are refused by name if Pillow cannot decode them, and not skipped as stray files.
IMAGE_SUFFIXES |= {".avif", ".heic", ".heif"}


class NoClassFolders(BadInput):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"the images of {folder} are in no class folders, or all in one; "
            "put each in a folder named for its class, as in train/cat/1.jpg and train/dog/2.jpg, "
            "or add a CSV of their names and labels"
        )


@dataclass
class Folder:
    """A folder with images somewhere below it."""

    path: Path
    images: list[Path]
    inner: dict[str, "Folder"]

    def all_images(self) -> list[Path]:
        return [*self.images, *(image for folder in self.inner.values() for image in folder.all_images())]

    def unwrapped(self, classes: Collection[str] = ()) -> "Folder":
        """Archives unpack into a folder of their own, as in `seg_train/seg_train/forest`."""
        if len(self.inner) == 1:
            [(name, only)] = self.inner.items()
            if only.inner and composed(name) not in classes:
                return only.unwrapped(classes)
        return self

    def holds_classes(self, known: Collection[str] = ()) -> bool:
        """A lone folder, such as `val/images`, is a class only if training has that class."""
        names = self.unwrapped(known).inner
        return len(names) > 1 or any(composed(name) in known for name in names)


def image_folders(root: Path, tree: Tree) -> Folder:
    top = Folder(root, [], {})
    for parts, names in tree.items():
        if images := [name for name in names if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES]:
            folder = top
            for part in parts:
                folder = folder.inner.setdefault(part, Folder(folder.path / part, [], {}))
            folder.images = [folder.path / name for name in images]
    return top


def list_folders(root: Folder) -> Contents:
    """An image's class is the first folder below its split's, so a class folder may hold more folders."""
    top, contents = root.unwrapped(), Contents()
    if _holds_splits(top):
        by_split, unused = _split_folders(top)
    elif top.holds_classes():
        _refuse_splits_below(top)
        by_split, unused = {"train": [top]}, {}
    else:
        raise NoClassFolders(root.path)

    for split, folders in by_split.items():
        origin = a_few([f"{folder.path.relative_to(root.path.parent)}/" for folder in folders])
        contents.splits[split] = _listing(folders, origin)
    contents.left_out = [f"{name}/ ({reason})" for name, reason in unused.items()]
    for name in (name for name in unused if words(name) & UNLABELLED_WORDS):
        images = top.inner[name].all_images()
        contents.unlabelled.append(Listing(Files(images), [None] * len(images), f"{name}/"))
    listed = sum(len(listing.labels) for listing in contents.splits.values())
    if loose := len(root.all_images()) - listed - sum(len(top.inner[name].all_images()) for name in unused):
        contents.left_out.append(f"{counted(loose, 'image')} in no class folder")
    return contents


def _holds_splits(top: Folder) -> bool:
    """Whether the folders in `top` are splits. Among `bus` and `car`, `train` is a class like any other."""
    if differ_by_split(top.inner):
        return True
    if any(name.lower() in USUAL_WORDS and folder.holds_classes() for name, folder in top.inner.items()):
        return True
    roles = {"spare" if is_spare(name) else min(splits_named(name), default="class") for name in top.inner}
    return len(roles) > 1 and "class" not in roles


def _split_folders(top: Folder) -> tuple[dict[str, list[Folder]], dict[str, str]]:
    """The folders that hold each split's classes, and the reason for each folder that gives way."""
    assigned = assign_splits(top.inner, top.path)
    training = [top.inner[name] for name in assigned.get("train", [])]
    for folder in training:
        if not folder.holds_classes():
            raise NoClassFolders(folder.path)
    classes = {composed(name) for folder in training for name in folder.unwrapped().inner}

    split_of = {name: split for split, names in assigned.items() for name in names}
    by_split: dict[str, list[Folder]] = {}
    unused = {}
    for name, folder in top.inner.items():
        labelled = folder.holds_classes(classes)
        if not splits_named(name) and (labelled or not is_spare(name)):
            raise BadInput(f"{folder.path} lies beside folders for splits but names none; move or remove it")
        if not labelled:
            unused[name] = "no class folders"
        elif name not in split_of:
            unused[name] = "another split"
        else:
            by_split.setdefault(split_of[name], []).append(folder.unwrapped(classes))
    return by_split, unused


def _refuse_splits_below(top: Folder) -> None:
    """Reading `cat/train` and `cat/test` as the class `cat` would train on its owner's test images."""
    for folder in top.inner.values():
        if differ_by_split(folder.inner):
            raise BadInput(
                f"{folder.path} holds folders for splits; give --data that folder, "
                "or put the splits above the classes, as in train/cat and test/cat"
            )
        _refuse_splits_below(folder)


def _listing(folders: list[Folder], origin: str) -> Listing:
    paths: list[Path] = []
    labels: list[str | None] = []
    for folder in folders:
        for name, of_class in folder.inner.items():
            images = of_class.all_images()
            paths += images
            labels += [None if name.lower() in UNLABELLED_WORDS else composed(name)] * len(images)
    return Listing(Files(paths), labels, origin)
