"""Which split the name of a folder or a file stands for."""

import re
from collections.abc import Collection

from trainables.errors import BadInput

USUAL_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_WORDS = {
    **USUAL_WORDS,
    **dict.fromkeys(("eval", "evaluation"), "val"),
    **dict.fromkeys(("holdout", "heldout"), "test"),
}
UNLABELLED_WORDS = {"unlabeled", "unlabelled", "unsup", "unsupervised"}
SPARE_WORDS = {*UNLABELLED_WORDS, "extra", "pred", "predict", "prediction", "predictions"}
"""These name a split that a study has no use for."""


def words(name: str) -> frozenset[str]:
    """`Train Set`, `TrainSet`, `trainset` and `train2017` all have the one word `train`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"(hold|held)[\W_]out", r"\1out", spaced)
    found = (re.sub(r"(dataset|set|data|images|imgs)$", "", word) for word in re.findall(r"[^\W\d_]+", spaced))
    return frozenset(filter(None, found))


def splits_named(name: str) -> set[str]:
    return {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}


def is_spare(name: str) -> bool:
    return bool(words(name) & SPARE_WORDS)


def differ_by_split(names: Collection[str]) -> bool:
    """Whether two names are alike but for their split, as `seg_train` and `seg_test` are.

    The classes `bullet_train` and `test_tube` are not.
    """
    by_other_words: dict[frozenset[str], set[str]] = {}
    for name in names:
        by_other_words.setdefault(words(name).difference(SPLIT_WORDS), set()).update(splits_named(name))
    return any(len(splits) > 1 for splits in by_other_words.values())


def assign_splits(names: Collection[str], where: object) -> dict[str, list[str]]:
    """The names that make up each split. `test_hard` and `holdout` give way to `test`, and are in none."""
    claims: dict[str, list[str]] = {}
    for name in names:
        splits = splits_named(name)
        if splits == {"train", "val"}:  # validation is cut from these again
            splits = {"train"}
        if len(splits) > 1:
            raise BadInput(f"{name} in {where} names more than one split; rename it, or move it away")
        if splits:
            claims.setdefault(splits.pop(), []).append(name)
    assigned = {}
    for split, rivals in claims.items():
        usual = [name for name in rivals if not words(name).isdisjoint(USUAL_WORDS)] or rivals
        assigned[split] = [name for name in usual if not any(words(other) < words(name) for other in usual)]
    return assigned
