"""Which of a user's folders and files are splits, which are classes, and which are left out."""

import pytest

from tests.trainables.datasets import load, numbers, write_layout, write_numbered
from trainables.errors import BadInput


def places(data):
    """For each split, the places of the folders or files that its images come from."""
    return [{number // 100 for number in numbers(split)} for split in (data.train, data.val, data.test)]


def write_tables(root, *names):
    for place, name in enumerate(names):
        write_numbered(root / f"{name}.parquet", range(100 * place, 100 * place + 20), [0, 1] * 10)
    return root


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Train Set", "Test Set"),
        ("TrainingData", "testset"),
        ("train", "mnist_test"),
        ("mnist_train", "holdout"),
        ("train2017", "val2017"),
        ("images/train", "images/val"),
        ("train/images", "test/images"),
    ],
)
def test_decorated_and_nested_split_folders_are_splits(tmp_path, train, test):
    data = load(write_layout(tmp_path, f"{train}/cat", f"{train}/dog", f"{test}/cat", f"{test}/dog"))
    assert (data.class_names, places(data)) == (["cat", "dog"], [{0, 1}, {0, 1}, {2, 3}])
    assert data.origins["test"].endswith(f"/{test}/")


@pytest.mark.parametrize(
    "folders",
    [
        ["bus", "car", "freight_train", "train"],
        ["bullet_train", "bus", "test_tube"],
        ["freight_train", "passenger_train"],
        ["bus/images", "train/images"],
        ["bus/day", "bus/night", "freight_train/day", "freight_train/night"],
        ["contest", "restraint"],
    ],
)
def test_classes_that_sound_like_splits_stay_classes(tmp_path, folders):
    data = load(write_layout(tmp_path, *folders))
    assert data.class_names == sorted({folder.split("/")[0] for folder in folders})
    assert not data.left_out


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["train", "test"], "in no class folders"),
        (["train_images", "test_images", "samples"], "in no class folders"),
        (["train2017", "val2017", "unlabeled2017"], "in no class folders"),
        (["train/images", "valid/images"], "in no class folders"),
        (["images/train", "images/val"], "in no class folders"),
        (["."], "in no class folders"),
        (["cat/train", "cat/test", "dog/train", "dog/test"], "put the splits above the classes"),
        (["images/train/cat", "images/test/cat", "figures"], "images holds folders for splits"),
        (["train/steam", "train/diesel", "bus"], "bus lies beside folders for splits"),
    ],
)
def test_folders_without_a_clear_meaning_are_refused(tmp_path, folders, cause):
    with pytest.raises(BadInput, match=cause):
        load(write_layout(tmp_path, *folders))


@pytest.mark.parametrize("others", [["seg_pred/seg_pred"], ["val/images"], ["test_hard/cat"], ["unlabeled/0"]])
def test_unlabelled_and_further_folders_give_way(tmp_path, others):
    data = load(write_layout(tmp_path, "train/cat", "train/dog", "test/cat/images", *others))
    assert places(data) == [{0, 1}, {0, 1}, {2}]
    assert [note.split("/")[0] for note in data.left_out] == [others[0].split("/")[0]]


def test_a_folder_of_unlabelled_images_is_no_class(tmp_path):
    data = load(write_layout(tmp_path / "set", "cat", "dog", "Unlabeled", "."))
    assert data.class_names == ["cat", "dog"]
    assert data.left_out == ["10 images in no class folder", "10 unlabelled images in set/"]


def test_linked_class_folders_are_read_once_wherever_they_lie(tmp_path):
    real = write_layout(tmp_path / "real", "a", "b", "c")
    expected = load(real).fingerprint()
    (view := tmp_path / "view").mkdir()
    for name in "abc":
        (view / name).symlink_to(real / name)
        for other in "abc":
            (real / name / f"see {other}").symlink_to(real / other)
    assert load(real).fingerprint() == load(view).fingerprint() == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train", "eval"], [{0}, {0}, {1}]),
        (["train", "eval", "holdout"], [{0}, {1}, {2}]),
        (["train", "validation", "test", "eval", "hold_out"], [{0}, {1}, {2}]),
        (["train", "extra", "unsupervised", "challenge"], [{0}, {0}, {0}]),
        (["train", "test", "test_hard", "train_extra"], [{0}, {0}, {1}]),
        (["train-00000-of-00002-ab", "train-00001-of-00002-abc", "test_hard"], [{0, 1}, {0, 1}, {2}]),
        (["train/0000", "extra/0000", "test/0000"], [{0}, {0}, {2}]),
        (["data", "extra", "test"], [{0}, {0}, {2}]),
        (["part_a", "part_b"], [{0, 1}, {0, 1}, {0, 1}]),
    ],
)
def test_only_training_tables_are_trained_on(tmp_path, names, expected):
    data = load(write_tables(tmp_path, *names))
    assert places(data) == expected
    for place in set(range(len(names))).difference(*expected):
        assert f"{names[place]}.parquet" in data.left_out[0]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train", "test_train"], "test_train in .* names more than one split"),
        (["easy-00000-of-00001", "hard-00000-of-00001"], "none is named as the training split"),
        (["data", "challenge", "test"], "none is named as the training split"),
    ],
)
def test_tables_without_a_clear_split_are_refused(tmp_path, names, cause):
    with pytest.raises(BadInput, match=cause):
        load(write_tables(tmp_path, *names))


@pytest.mark.parametrize(
    ("labels", "class_names"),
    [
        ([0, 1, -1], ["a", "b"]),
        ([0, 1, -1], None),
        ([0, 1, None], None),
        ([0.0, 1.0, float("nan")], None),
        (["a", "b", " "], None),
    ],
)
def test_unlabelled_rows_are_in_no_split(tmp_path, labels, class_names):
    data = load(write_numbered(tmp_path / "set.parquet", range(60), labels * 20, class_names))
    assert sorted(numbers(data.train) + numbers(data.val) + numbers(data.test)) == [n for n in range(60) if n % 3 < 2]
    assert (data.classes, data.left_out) == ({"class": 2}, ["20 unlabelled images in set.parquet"])
    assert data.source_rows.tolist() == numbers(data.train)


def test_classes_are_matched_by_name_and_keep_trainings_numbers(tmp_path):
    names = ["zebra", "crane", "ant", "crane"]
    write_numbered(tmp_path / "train.parquet", range(40), [0, 1, 2, 3] * 10, names)
    write_numbered(tmp_path / "val.parquet", [100, 102], [1, 0], ["ant", "zebra"])
    write_numbered(tmp_path / "test.parquet", [201, 203], [1, 3])
    data = load(tmp_path)
    assert data.class_names == ["zebra", "crane (1)", "ant", "crane (3)"]
    for split in (data.train, data.val, data.test):
        assert split.first_labels.tolist() == [number % 4 for number in numbers(split)]
    write_numbered(tmp_path / "test.parquet", [201, 203], [1, 4])
    with pytest.raises(BadInput, match="has the label 4, but only 0 to 3 have names"):
        load(tmp_path)
