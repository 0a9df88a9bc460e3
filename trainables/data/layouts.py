"""Which kind of data a user's path holds."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from trainables.data.encoded import Files
from trainables.data.folders import Folder, NoClassFolders, image_folders, list_folders
from trainables.data.image_names import ImageNames
from trainables.data.label_tables import TABLE_SUFFIXES, list_label_tables, read_table
from trainables.data.listing import Contents, Listing
from trainables.data.npz import list_npz
from trainables.data.own_splits import FEWEST_IMAGES
from trainables.data.phrases import a_few
from trainables.data.walking import Tree, walk
from trainables.errors import BadInput


def list_path(path: Path, needs_labels: bool = True) -> Contents:
    if path.is_dir():
        tree, links = walk(path)
        contents = _list_folder(path, tree, needs_labels)
        if links:
            contents.left_out.append(f"links to folders that were read already ({a_few(links)})")
        return contents
    if path.suffix.lower() in TABLE_SUFFIXES:
        return list_label_tables(path.parent, [path], image_folders(path.parent, walk(path.parent)[0]).all_images())
    if path.suffix.lower() == ".npz":
        return list_npz(path)
    return _list_parquet(path, [path])


def too_few(source: object) -> BadInput:
    return BadInput(
        f"{source} needs at least {FEWEST_IMAGES} training images with labels, from class folders, a CSV, Parquet, "
        "an .npz or a Dataset"
    )


def _list_folder(root: Path, tree: Tree, needs_labels: bool) -> Contents:
    def files(*suffixes: str) -> list[Path]:
        named = ((parts, name) for parts, names in tree.items() for name in names if name.lower().endswith(suffixes))
        return [root.joinpath(*parts, name) for parts, name in named]

    parquets, folders = files(".parquet"), image_folders(root, tree)
    # A competition's sample submission has made-up labels.
    tables = [table for table in files(*TABLE_SUFFIXES) if "submission" not in table.stem.lower()]
    images = folders.all_images()
    if not parquets and not images:
        raise too_few(root)
    if parquets and len(images) - len(folders.images) < FEWEST_IMAGES:
        return _list_parquet(root, parquets)
    try:
        contents = list_folders(folders)
    except NoClassFolders:
        if parquets:
            return _list_parquet(root, parquets)
        if tables:
            return list_label_tables(root, tables, images)
        if needs_labels:
            raise
        return Contents({"train": Listing(Files(images), [None] * len(images), f"{root.name}/")})
    _refuse_other_labels(contents, [table for table in tables if table.parent == root], folders)
    return contents


def _refuse_other_labels(contents: Contents, tables: list[Path], root: Folder) -> None:
    """Folders such as `part1` and `part2` look like classes, until a table labels the images in one differently."""
    if not (tables and "train" in contents.splits):
        return
    listing, names = contents.splits["train"], ImageNames(root.path, root.all_images())
    folder_of = dict(zip(listing.reader.files(list(range(len(listing.labels)))), listing.labels, strict=True))
    for table in tables:
        labels = defaultdict(set)
        with suppress(BadInput):
            for entry in read_table(root.path, table, names, needs_heading=True):
                if folder_of.get(entry.image) and entry.label is not None:
                    labels[folder_of[entry.image]].add(str(entry.label).casefold())
        if mixed := [folder for folder, found in labels.items() if len(found) > 1]:
            raise BadInput(
                f"{table.name} gives several labels to the images in {mixed[0]}/, so it is unclear which are the "
                f"classes; give --data {table}, or move that file away to have the folders be the classes"
            )


def _list_parquet(root: Path, files: list[Path]) -> Contents:
    from trainables.data.parquet import list_parquet  # late, since the other layouts do without pyarrow

    return list_parquet(root, files)
