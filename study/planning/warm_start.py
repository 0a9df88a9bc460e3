"""`--set init=CHECKPOINT`: trials that start from a finished trial's weights."""

from dataclasses import asdict, dataclass
from pathlib import Path

from study.base.text import format_value
from study.planning.distributions import Space, describe
from study.planning.inputs import content_name
from study.storage.records import Configuration
from trainables.checkpoint import load_classifier
from trainables.config import Params, declaring_config
from trainables.data_description import Borrowed
from trainables.errors import BadInput
from trainables.method import Method


@dataclass(frozen=True)
class WarmStart:
    content: bytes
    source: Borrowed
    params: Params
    """What the checkpoint decides, and `init`, which names it by content so that it may move."""
    replaces_pretraining: bool

    @property
    def method(self) -> type[Method]:
        return self.source.method

    def params_for(self, method: type[Method]) -> Params:
        """Return those that mean in this method what they do in the checkpoint's."""
        return {
            key: value
            for key, value in self.params.items()
            if declaring_config(method.Config, key) is declaring_config(self.method.Config, key)
        }

    def check(self, configuration: Configuration) -> None:
        """Where nothing pretrains, an arm must not be named for another pretraining than the checkpoint had."""
        if not self.replaces_pretraining or configuration.params["init"] == "none":
            return
        wanted = {"method": configuration.method, **configuration.params}
        for key, held in {"method": self.method.name, **self.params}.items():
            if wanted.get(key) != held:
                raise BadInput(
                    f"init has {key}={format_value(held)} and the arm {configuration.arm} has "
                    f"{format_value(wanted.get(key))}; "
                    "keep only its own arm, with --set method=... --set baselines=none"
                )


def read_warm_start(typed: str, chosen: Space, only_finetunes: bool) -> WarmStart:
    """`chosen` is what the user set or the axis varies, which the checkpoint must agree with."""
    path = Path(typed).expanduser()
    base = load_classifier(path).method
    params = base.warm_start_params(only_finetunes)
    for key in params.keys() & chosen.keys():
        if describe(chosen[key]) != format_value(params[key]):
            raise BadInput(
                f"{key}={describe(chosen[key])} contradicts init, which has {key}={format_value(params[key])}"
            )
    content = path.read_bytes()
    source = Borrowed(type(base), asdict(base.config), base.data_description)
    return WarmStart(content, source, params | {"init": content_name(content)}, only_finetunes)
