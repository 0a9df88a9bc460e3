"""The models that are attacked, in a form that workers can load and that kept results can be keyed by."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path

from torch import nn

from study.planning.user_code import method_digest
from trainables.checkpoint import classifier_from
from trainables.method import Method


@dataclass(frozen=True)
class Model:
    digest: str
    """It stands for all that decides the logits."""
    load: Callable[[], nn.Module] = field(compare=False, repr=False)


class Checkpoints:
    """The checkpoints of some methods. Each file is read once."""

    def __init__(self, methods: Mapping[str, type[Method]]) -> None:
        self.methods, self.code = methods, method_digest(methods.values())
        self._models: dict[str, Model] = {}

    def at(self, path: str | Path) -> Model:
        if str(path) not in self._models:
            content = Path(path).read_bytes()
            digest = f"{sha256(content).hexdigest()} {self.code}"
            self._models[str(path)] = Model(digest, partial(classifier_from, content, self.methods))
        return self._models[str(path)]
