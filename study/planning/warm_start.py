"""`--set init=CHECKPOINT`: a finished trial in place of a trial's first phases."""

from dataclasses import dataclass
from pathlib import Path

from study.base.text import format_value
from study.planning.distributions import Space, describe
from study.planning.inputs import content_name
from study.storage.records import Configuration
from trainables.checkpoint import load_classifier
from trainables.config import Params
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.method import METHODS


@dataclass(frozen=True)
class WarmStart:
    content: bytes
    method: str
    shape: Shape
    params: Params
    """What the checkpoint decides for every arm, and `init`, which names it by content so that it may move."""

    def check(self, configuration: Configuration) -> None:
        """Raise `BadInput` if this configuration takes an `init` and cannot start from this checkpoint."""
        if "init" not in configuration.params:
            return
        method = METHODS[configuration.method]
        method.check_warm_start(METHODS[self.method])
        if not method.exact_warm_start:
            return
        wanted = {"method": configuration.method, **configuration.params}
        for key, held in {"method": self.method, **self.params}.items():
            if wanted.get(key) != held:
                raise BadInput(
                    f"init has {key}={format_value(held)} and the arm {configuration.arm} has "
                    f"{format_value(wanted.get(key))}; "
                    "keep only its own arm, with --set method=... --set baselines=none"
                )


def read_warm_start(typed: str, chosen: Space) -> WarmStart:
    """`chosen` is what the user set or the axis varies, which the checkpoint must agree with."""
    path = Path(typed).expanduser()
    base = load_classifier(path).method
    params = base.warm_start_params()
    for key in params.keys() & chosen.keys():
        if describe(chosen[key]) != format_value(params[key]):
            raise BadInput(
                f"{key}={describe(chosen[key])} contradicts init, which has {key}={format_value(params[key])}"
            )
    content = path.read_bytes()
    return WarmStart(content, base.name, base.shape, params | {"init": content_name(content)})
