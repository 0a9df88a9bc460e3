"""The splits of a user's own images: evenly spread, free of copies, and the same in every release."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.planning.inputs import load_inputs
from tests.trainables.datasets import CAPS, load, numbered, numbers, write_layout, write_numbered
from trainables.data.encoded import Encoded
from trainables.data.named import load_data
from trainables.errors import BadInput


def all_numbers(data):
    return numbers(data.train) + numbers(data.val) + numbers(data.test)


def write_classes(path, counts):
    labels = [label for label, count in enumerate(counts) for _ in range(count)]
    return write_numbered(path, range(len(labels)), labels)


@pytest.mark.parametrize(
    ("counts", "sizes", "fingerprint"),
    [
        ([5] * 10, {}, "1a0fe87f6902e7f8"),
        ([33] * 7, {"train_size": 45, "val_size": 10, "test_size": 10}, "546242f417fba880"),
        ([10] * 100, {}, "08d4e0251a991ad0"),
        ([500, 100, 20, 4, 2, 1], {"train_size": 100}, "4e87e86c4f002a90"),
    ],
)
def test_clean_data_keeps_the_splits_that_stored_studies_have(tmp_path, counts, sizes, fingerprint):
    assert load(write_classes(tmp_path / "set.parquet", counts), **sizes).fingerprint() == fingerprint


@pytest.mark.parametrize("counts", [[5] * 1000, [3] * 600, [3, 7, 4] * 200, [4] * 500 + [2000]])
def test_small_classes_are_spread_over_every_split_and_any_first_part_of_training(tmp_path, counts):
    path = write_classes(tmp_path / "set.parquet", counts)
    data, total = load(path), sum(counts)
    for images in (numbers(data.val), numbers(data.test), numbers(data.train)[:100], numbers(data.train)[:500]):
        quarters = [sum(4 * number // total == quarter for number in images) / len(images) for quarter in range(4)]
        assert quarters == pytest.approx([0.25] * 4, abs=0.07)
    assert len(data.train.first_labels.unique()) == len(counts)


def test_a_first_part_of_the_users_own_splits_is_spread_too(tmp_path):
    for place, split in enumerate(["train", "val", "test"]):
        write_numbered(tmp_path / f"{split}.parquet", range(600 * place, 600 * place + 600), [*range(300)] * 2)
    data = load(tmp_path, train_size=60, val_size=60, test_size=60)
    for split in (data.train, data.val, data.test):
        assert (split.first_labels // 100).bincount().tolist() == pytest.approx([20] * 3, abs=3)


@settings(max_examples=30)
@given(st.integers(20, 150), st.integers(1, 6), st.integers(5, 300), st.integers(1, 40), st.integers(1, 40))
def test_no_image_is_taken_twice(tmp_path_factory, distinct, most_copies, train_size, val_size, test_size):
    chance = random.Random(distinct)
    images = [number for number in range(distinct) for _ in range(chance.randint(1, most_copies))]
    path = write_numbered(tmp_path_factory.mktemp("set") / "set.parquet", images, [number % 3 for number in images])
    data = load(path, train_size=train_size, val_size=val_size, test_size=test_size)
    assert len(set(all_numbers(data))) == len(all_numbers(data))
    for split in (data.train, data.val, data.test):
        assert split.first_labels.tolist() == [number % 3 for number in numbers(split)]
    assert [images[row] for row in data.source_rows] == numbers(data.train)
    # A stored model can be scored on a larger test split.
    assert numbers(load(path, train_size=train_size, val_size=val_size).train) == numbers(data.train)


def test_links_and_other_formats_are_copies_and_an_image_in_two_classes_is_left_out(tmp_path):
    root = write_layout(tmp_path, "a", "b", each=26)
    for file in list(root.glob("*/*.png")):
        file.with_name(f"soft {file.name}").symlink_to(file)
        file.with_name(f"hard {file.name}").hardlink_to(file)
        for kind in ("bmp", "tiff"):
            file.with_suffix(f".{kind}").write_bytes(numbered(int(file.stem), kind))
    (root / "a/strayed.png").write_bytes(numbered(125))
    (root / "b/strayed.png").write_bytes(numbered(25))
    data = load(root)
    assert sorted(all_numbers(data)) == [*range(25), *range(100, 125)]
    assert [split.first_labels.bincount().tolist() for split in (data.train, data.val, data.test)] == [
        [16, 16],
        [4, 4],
        [5, 5],
    ]


def test_a_set_of_few_different_images_is_refused(tmp_path):
    with pytest.raises(BadInput, match="too few images to split after leaving out 36 copies"):
        load(write_numbered(tmp_path / "set.parquet", [0, 1, 2, 3] * 10, [0, 1] * 20))
    path = write_numbered(tmp_path / "set.parquet", [*range(50)] * 2, [0, 1] * 50)
    with pytest.raises(BadInput, match=r"nearest valid value is 10$"):
        load_data(str(path), CAPS | {"test_size": 15}, ["test_size"])


@pytest.mark.parametrize(("copies", "most_decoded"), [(1, 140), (2, 300)])
def test_a_large_set_is_not_decoded_to_find_copies(tmp_path, monkeypatch, copies, most_decoded):
    decode, decoded = Encoded._pixels, []
    monkeypatch.setattr(Encoded, "_pixels", lambda *given: decoded.append(1) or decode(*given))
    path = write_numbered(tmp_path / "set.parquet", [*range(1000)] * copies, [0, 1] * 500 * copies)
    sizes = {"train_size": 100, "val_size": 20, "test_size": 20}
    data = load(path, **sizes)
    assert (data.sizes, bool(data.left_out)) == (sizes, copies > 1)
    assert 140 <= len(decoded) <= most_decoded
    decoded.clear()
    assert load(path, **sizes).fingerprint() == data.fingerprint()
    assert not decoded


@pytest.mark.parametrize(("split", "other"), [("val", "train"), ("test", "train"), ("test", "val")])
def test_overlap_in_the_users_splits_is_counted_and_refused_above_one_percent(tmp_path, split, other):
    def write(shared):
        images = {name: [*range(100 * n, 100 * n + 100)] for n, name in enumerate(["train", "val", "test"])}
        images[split][:shared] = images[other][:shared]
        for name, members in images.items():
            write_numbered(tmp_path / f"{shared}/{name}.parquet", members, [0, 1] * 50)
        return tmp_path / str(shared)

    assert load(write(1)).overlap == {"val": 0, "test": 0, split: 1}
    with pytest.raises(BadInput, match=rf"2 of the 100 {split} images .* out of {split}\.parquet"):
        load(write(2))


def test_the_splits_of_a_set_to_pretrain_on_may_overlap(tmp_path):
    for split in ("train", "test"):
        write_numbered(tmp_path / f"other/{split}.parquet", range(100, 120), [0, 1] * 10)
    scored = write_numbered(tmp_path / "scored.parquet", range(20), [0, 1] * 10)
    data, _ = load_inputs(str(scored), CAPS, (), {"pretrain_data": str(tmp_path / "other")})
    assert len(data.unlabelled.train) == 19
