"""A user's own images, in folders and in Parquet."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image, ImageOps

from tests.trainables.datasets import load, png, write_folders, write_table
from trainables.data import encoded, image_cache, parquet
from trainables.errors import BadInput


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "cache"))


def levels(split):
    return split.images[:, 0, 0, 0].long()


def test_parquet_sorted_by_class_gives_balanced_disjoint_splits_with_the_right_labels(tmp_path):
    data = load(write_table(tmp_path / "My Set (v2).parquet", [n // 50 for n in range(200)]), train_size=40)
    assert (data.name, data.shape, data.classes) == ("My-Set-v2", (3, 10, 12), {"class": 4})
    splits = (data.train, data.val, data.test)
    assert [split.labels["class"].bincount().tolist() for split in splits] == [[10] * 4, [8] * 4, [10] * 4]
    assert all(split.labels["class"].equal(levels(split) // 50) for split in splits)
    assert len(torch.cat(list(map(levels, splits))).unique()) == 112
    assert data.source_rows.equal(levels(data.train))


@pytest.mark.parametrize(
    "names",
    [
        ["train.parquet", "validation.parquet", "test.parquet"],
        [
            "data/train-00000-of-00001-9f.parquet",
            "data/valid-00000-of-00001.parquet",
            "data/test-00000-of-00001.parquet",
        ],
        ["plain_text/train/0000.parquet", "plain_text/val/0000.parquet", "plain_text/test/0000.PARQUET"],
    ],
)
def test_the_hubs_layouts(tmp_path, names):
    for n, name in enumerate(names):
        write_table(tmp_path / "test set" / name, ["cat", "dog"] * 10, first=20 * n)
    data = load(tmp_path / "test set")
    assert [set((levels(split) // 20).tolist()) for split in (data.train, data.val, data.test)] == [{0}, {1}, {2}]
    assert data.class_names == ["cat", "dog"]


def test_shards_join_and_a_test_split_with_secret_labels_gives_way_to_validation(tmp_path):
    for n, name in enumerate(["train-00000-of-00002", "train-00001-of-00002", "validation", "test"]):
        write_table(tmp_path / f"set/{name}.parquet", [-1] * 20 if name == "test" else [0, 1] * 10, first=20 * n)
    data = load(tmp_path / "set")
    assert sorted([*levels(data.train).tolist(), *levels(data.val).tolist()]) == list(range(40))
    assert sorted(levels(data.test).tolist()) == list(range(40, 60))


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([2, 10], {"cell": bytes}),
        ([2.0, 10.0], {"column": "Fine_Label"}),
        (["2", "10"], {"column": "species"}),
        ([False, True], {}),
        ([-1, 1], {}),
        (pa.array(["a", "b"]).dictionary_encode(), {}),
    ],
)
def test_other_spellings_of_a_table_are_the_same_data(tmp_path, labels, options):
    repeated = labels * 10 if isinstance(labels, list) else labels.take([0, 1] * 10)
    clean, other = write_table(tmp_path / "a.parquet", [0, 1] * 10), write_table(tmp_path / "b.pq", repeated, **options)
    assert load(other).fingerprint() == load(clean).fingerprint()


def test_bad_tables_name_their_cause(tmp_path):
    def refusal(path):
        with pytest.raises(BadInput) as error:
            load(path)
        return str(error.value)

    path = tmp_path / "set/train.parquet"
    assert "no file or folder" in refusal(path)
    assert "row 20 of" in refusal(write_table(path, [0, 1] * 10 + [0.5]))
    assert "all have the class 7" in refusal(write_table(path, [7] * 20))
    assert "at least 10" in refusal(write_table(path, [0, 1]))
    assert "img (string)" in refusal(write_table(path, [0, 1] * 10, cell=str))
    assert "not an image" in refusal(write_table(path, [0, 1] * 10, cell=lambda content: content[5:]))
    path.write_bytes(path.read_bytes()[:200])
    assert "as Parquet" in refusal(path)
    write_table(path, [0, 1] * 10)
    assert "has the class '2', which training lacks" in refusal(write_table(path.with_stem("test"), [0, 2]).parent)
    assert "hold the same split" in refusal(write_table(tmp_path / "set/other/train.parquet", [0, 1]).parents[1])


def test_folders_as_people_keep_them_are_the_same_data(tmp_path):
    clean = write_folders(tmp_path / "clean", {"café noir": 30, "thé": 6})
    messy = shutil.copytree(clean, tmp_path / "messy/unpacked")
    coffee = (messy / "café noir").rename(messy / "cafe\u0301 noir")
    for stray in (".DS_Store", "cover.png", "thé/Thumbs.db", "thé/._030.png", "__MACOSX/thé/030.png", ".git/a/b.png"):
        (messy / stray).parent.mkdir(parents=True, exist_ok=True)
        (messy / stray).write_text("no image")
    (messy / "empty").mkdir()
    (coffee / "up").symlink_to(messy)
    for level, mode in enumerate(["L", "RGBA", "P", "LA"]):
        (coffee / f"{level:03}.png").write_bytes(png(level, mode))
    Image.fromarray(np.full((10, 12), 4 * 257, np.uint16)).save(coffee / "004.png")
    upright = Image.Exif()
    upright[0x0112] = 6
    Image.new("L", (10, 12), 5).save(coffee / "005.png", exif=upright)
    (coffee / "006.png").rename(coffee / "006 é.PNG")
    data = load(tmp_path / "messy")
    assert (data.fingerprint(), data.class_names) == (load(clean).fingerprint(), ["café noir", "thé"])
    assert all(split.labels["class"].unique().tolist() == [0, 1] for split in (data.train, data.val, data.test))


def test_folders_for_splits(tmp_path):
    for n, split in enumerate(["Training", "val", "test"]):
        write_folders(tmp_path / "set" / split, {"bus": 10, "train": 10}, first=20 * n)
    data = load(tmp_path / "set")
    assert [set((levels(split) // 20).tolist()) for split in (data.train, data.val, data.test)] == [{0}, {1}, {2}]
    assert load(tmp_path / "set/val").class_names == ["bus", "train"]
    write_folders(tmp_path / "set/extra", {"bus": 1})
    with pytest.raises(BadInput, match="extra lies beside folders for splits"):
        load(tmp_path / "set")


def test_mixed_sizes_become_squares_and_clear_pixels_white(tmp_path):
    root = write_folders(tmp_path / "set", {"a": 6, "b": 6})
    for n, file in enumerate(root.glob("*/*")):
        image = Image.new("LA", (200 + n, 100), (0, 0))
        image.paste((10 * n, 255), (0, 90, 200 + n, 100))  # a foot that tells the images apart
        image.save(file)
    data = load(root)
    assert data.shape == (1, 64, 64)
    assert (data.train.images[:, :, :50] == 255).all()


def test_fractions_are_scaled_and_pixels_of_no_known_range_are_refused(tmp_path):
    root = write_folders(tmp_path / "set", {"a": 6, "b": 6})
    expected, file = load(root).fingerprint(), root / "b/007.tif"
    (root / "b/007.png").unlink()
    Image.new("F", (12, 10), 7 / 255).save(file)
    assert load(root).fingerprint() == expected
    for mode, level in (("F", 7.0), ("I", -1), ("I", 2**16)):
        Image.new(mode, (12, 10), level).save(file)
        with pytest.raises(BadInput, match=rf"007\.tif \(its pixels lie in {level:g}"):
            load(root)


def test_a_large_photo_is_upright_and_as_if_decoded_whole(tmp_path):
    exif, wholes = Image.Exif(), []
    exif[0x0112] = 6
    for n, colors in enumerate(np.random.default_rng(0).integers(256, size=(12, 6, 8, 3), dtype=np.uint8)):
        (file := tmp_path / f"set/{n // 6}/{n:02}.jpg").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(colors).resize((1600, 1200)).save(file, exif=exif)
        with Image.open(file) as photo:
            wholes.append(ImageOps.fit(ImageOps.exif_transpose(photo), (64, 64), Image.Resampling.BILINEAR))
    data = load(tmp_path / "set")
    whole = wholes[data.source_rows[0]]
    assert np.abs(data.train.images[0].permute(1, 2, 0).int().numpy() - np.asarray(whole)).max() <= 3


def test_parquet_is_decoded_as_it_is_read_and_never_held_whole(tmp_path, monkeypatch):
    take, decode, events = parquet.Column.take, encoded.Encoded._pixels, []
    monkeypatch.setattr(parquet.Column, "take", lambda *given: (events.append(1) or file for file in take(*given)))
    monkeypatch.setattr(encoded.Encoded, "_pixels", lambda *given: events.append(-1) or decode(*given))
    monkeypatch.setattr("trainables.data.own.INSPECTED", 1)
    load(write_table(tmp_path / "set.parquet", [0, 1] * 120))
    assert (events.count(-1), np.cumsum(events).max()) == (240, 1 + encoded.AT_ONCE)


def test_images_are_decoded_once_until_a_file_changes(tmp_path, monkeypatch):
    root = write_folders(tmp_path / "set", {"a": 6, "b": 6})
    first = load(root).fingerprint()
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        assert load(root).fingerprint() == first
    (root / "b/007.png").write_bytes(png(7)[:50])
    with pytest.raises(BadInput, match=r"b/007\.png"):
        load(root)


def test_a_set_that_the_disk_cannot_hold_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    root = write_folders(tmp_path / "set", {"a": 20, "b": 20})
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(image_cache, "MAPPED_BYTES", 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10 * 360))
    with pytest.raises(BadInput, match="lower image_size or train_size"):
        load(root)
    assert not [*tmp_path.glob("cache/*.uint8"), *tmp_path.glob("cache/*.partial")]
    assert len(load(root, train_size=10).train) == 10
