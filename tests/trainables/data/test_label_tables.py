"""Images with a CSV of labels, as people save it."""

import pytest

from tests.trainables.datasets import load, numbered, numbers, write_layout
from trainables.errors import BadInput

ROWS = [(f"{number:03}.png", "cat" if number % 2 else "café") for number in range(30)]


def lines(heading="file,label", row="{},{}", rows=ROWS):
    return "\n".join([heading, *(row.format(*cells, n=n) for n, cells in enumerate(rows))]) + "\n"


def write(root, text, encoding="utf-8", name="labels.csv", folder="images", first=0):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for number in range(30):
        (root / folder / f"{number:03}.png").write_bytes(numbered(first + number))
    (root / name).write_bytes(text.encode(encoding))
    return root


def labelled(data):
    pairs = [
        zip(numbers(split), split.first_labels.tolist(), strict=True) for split in (data.train, data.val, data.test)
    ]
    return [[(number, data.class_names[label]) for number, label in split] for split in pairs]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (lines("File;Label", "{};{}").replace("\n", "\r\n"), "cp1252"),
        ("sep=;\n" + lines("Datei;Klasse;;", "{};{};;") + ";;;\n\n", "utf-8-sig"),
        (lines("file\tLABEL", "{}\t{}"), "utf-16"),
        (lines("", "{} {}"), "utf-8"),
        (lines(" label , image ", ' "{1}" , {0} ').replace("\n", "\n\n"), "utf-8"),
        (lines(",path,width,class", "{n},C:\\Users\\me\\images\\{},4,{}"), "utf-8"),
        (lines("id|category", "{n}|{1}"), "utf-8"),
        (lines(rows=ROWS[::-1]).replace("png,cat", "PNG,Cat ", 3).replace("é", "e\u0301", 2), "utf-8"),
    ],
    ids=["semicolons", "excel", "utf-16", "no heading", "spaces", "pandas", "lost zeros", "case and order"],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(tmp_path, text, encoding):
    clean = labelled(load(write(tmp_path / "clean", lines())))
    assert sorted(pair for split in clean for pair in split) == [(n, label) for n, (_, label) in enumerate(ROWS)]
    assert labelled(load(write(tmp_path / "saved", text, encoding))) == clean
    assert labelled(load(tmp_path / "saved/labels.csv")) == clean


def test_splits_come_from_a_column_or_from_the_tables_names(tmp_path):
    rows = [(name, label, "TEST" if n >= 20 else "train") for n, (name, label) in enumerate(ROWS)]
    data = load(write(tmp_path / "column", lines("file,label,split", "{},{},{}", rows)))
    assert sorted(numbers(data.test)) == list(range(20, 30))

    write(tmp_path / "kaggle", lines(), name="train.csv", folder="train")
    write(tmp_path / "kaggle", lines(), name="sample_submission.csv", folder="test", first=100)
    assert max(numbers(load(tmp_path / "kaggle").test)) < 100
    (tmp_path / "kaggle/test.csv").write_text(lines())
    assert sorted(numbers(load(tmp_path / "kaggle").test)) == list(range(100, 130))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines() + "lost.png,cat\n", "row 32 of .* names 'lost.png'"),
        (lines() + "000.png,cat\n", "is listed as café .* and as cat"),
        (lines("file,age,breed", "{},3,{}"), "head the one with the classes `label`"),
        (lines(rows=[(name, 0.5) for name, _ in ROWS]), "has the label 0.5"),
        (lines() + "001.png,cat,dog\n", "row 32 of .* more cells"),
        ("nothing,here\na,b\n", "names the images"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        load(write(tmp_path, text))


def test_folders_that_a_table_contradicts_are_not_taken_for_classes(tmp_path):
    write_layout(tmp_path, "part1", "part2")
    rows = [(f"{number}.png", "ab"[number % 2]) for number in (*range(10), *range(100, 110))]
    (tmp_path / "meta.csv").write_text(lines("file,photographer", rows=rows))
    assert load(tmp_path).class_names == ["part1", "part2"]
    (tmp_path / "meta.csv").write_text(lines(rows=rows))
    with pytest.raises(BadInput, match="unclear which are the classes"):
        load(tmp_path)
    assert load(tmp_path / "meta.csv").class_names == ["a", "b"]
