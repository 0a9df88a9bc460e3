"""What a method may know of its data while it is built, when a checkpoint and no images may be at hand."""

from dataclasses import dataclass, field
from typing import Any, Self

from trainables.data.splits import Data, Shape


@dataclass(frozen=True)
class DataDescription:
    shape: Shape
    """The channels, height and width of an image."""
    classes: dict[str, int] = field(default_factory=dict)
    """The number of classes in each task. The first task is the one that a study ranks by."""
    class_names: list[str] | None = None
    """The names of the first task's classes, in a user's own data."""
    borrowed: "Borrowed | None" = None
    """The method of the checkpoint `init`, for one that builds on its encoder."""

    @classmethod
    def of(cls, data: Data) -> Self:
        return cls(data.shape, data.classes, data.class_names, data.borrowed)

    @property
    def n_classes(self) -> int:
        """The number of classes in the first task."""
        if not self.classes:
            raise ValueError("this method was built from a shape alone; build it with create_for to give it classes")
        return next(iter(self.classes.values()))


@dataclass(frozen=True)
class Borrowed:
    """All that it takes to build a checkpoint's method, without its weights."""

    method: Any
    params: dict[str, Any]
    description: DataDescription

    def build(self) -> Any:
        return self.method.create_for(self.method.upgraded(self.params), self.description, seed=0)
