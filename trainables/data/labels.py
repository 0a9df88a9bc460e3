"""From labels as files and arrays hold them to the names of classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan

from trainables.data.phrases import a_few
from trainables.errors import BadInput

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "target")

Label = int | str | None


def as_label(value: object, where: str) -> Label:
    if isinstance(value, int):
        return value
    if isinstance(value, str):
        return value if value.strip() else None
    if value is None or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise BadInput(f"{where} has the label {a_few([str(value)])}; a label is a whole number or a name")


def is_signed(labels: Iterable[Label]) -> bool:
    """Many sets write -1 for "no label". It is a class only in -1 and 1, or among other negative numbers."""
    numbers = {label for label in labels if isinstance(label, int)}
    return numbers == {-1, 1} or min(numbers, default=0) < -1


def distinct(names: Sequence[str]) -> list[str]:
    """Two classes of one name stay apart, as ImageNet's cranes must."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def classes_of(labels: Sequence[Label], names: Sequence[str], signed: bool, where: object) -> list[str | None]:
    """Return the name of each label's class. `names` are what the numbers stand for, where that is known."""
    classes: dict[Label, str | None] = {}
    for label in set(labels):
        if label is None or (label == -1 and not signed):
            classes[label] = None
        elif isinstance(label, str) or not names:
            classes[label] = str(label)
        elif 0 <= label < len(names):
            classes[label] = names[label]
        else:
            raise BadInput(f"{where} has the label {label}, but only 0 to {len(names) - 1} have names; correct it")
    return [classes[label] for label in labels]
