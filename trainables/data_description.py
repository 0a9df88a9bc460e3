"""What a method may know of its data while it is built, when a checkpoint and no images may be at hand."""

from dataclasses import dataclass, field
from typing import Self

from trainables.data.splits import Data, Shape


@dataclass(frozen=True)
class DataDescription:
    shape: Shape
    """The channels, height and width of an image."""
    classes: dict[str, int] = field(default_factory=dict)
    """The number of classes in each task. The first task is the one that a study ranks by."""
    class_names: list[str] | None = None
    """The names of the first task's classes, in a user's own data."""

    @classmethod
    def of(cls, data: Data) -> Self:
        return cls(data.shape, data.classes, data.class_names)

    @property
    def n_classes(self) -> int:
        """The number of classes in the first task."""
        if not self.classes:
            raise ValueError("this method was built from a shape alone; build it with create_for to give it classes")
        return next(iter(self.classes.values()))
