"""`--set init=CHECKPOINT`: a finished trial in place of a trial's first phases."""

from dataclasses import asdict, dataclass
from pathlib import Path

from study.base.text import format_value
from study.planning.distributions import Space, describe
from study.planning.inputs import content_name
from study.storage.records import Configuration
from trainables.checkpoint import load_classifier
from trainables.config import SCORING, Params
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.method import METHODS
from trainables.methods import VAE
from trainables.methods.contrastive import Contrastive

FROM_A_VAE = (
    *("network", "latent", "encoder", "decoder", "batch_norm", "decoder_batch_norm"),
    *("preprocessing", "sigma2", "learn_sigma2"),
)
NOT_FROM_PRETRAINING = (
    *SCORING,
    *("finetune_epochs", "finetune_lr", "batch_size", "flip", "eval_every", "init", "pretrain_data", "pseudo_labels"),
)


@dataclass(frozen=True)
class WarmStart:
    content: bytes
    method: str
    shape: Shape
    params: Params
    """What the checkpoint decides for every arm, and `init`, which names it by content so that it may move."""

    def check(self, configuration: Configuration) -> None:
        """Pretraining is skipped whole, so a contrastive arm must be the one that the checkpoint came from."""
        if "init" not in configuration.params:
            return
        held, contrastive = METHODS[self.method], issubclass(METHODS[configuration.method], Contrastive)
        if not contrastive and not issubclass(held, VAE):
            raise BadInput(f"init holds a {self.method}; it must be a vae or a descendant")
        ours, theirs = configuration.params | {"method": configuration.method}, self.params | {"method": self.method}
        for key in ["method", *self.params] if contrastive else []:
            if ours.get(key) != theirs[key]:
                raise BadInput(
                    f"init has {key}={format_value(theirs[key])} and the arm {configuration.arm} has "
                    f"{format_value(ours.get(key))}; "
                    "keep only its own arm, with --set method=... --set baselines=none"
                )


def read_warm_start(typed: str, chosen: Space) -> WarmStart:
    """`chosen` is what the user set or the axis varies, which the checkpoint must agree with."""
    path = Path(typed).expanduser()
    base = load_classifier(path).method
    params = {
        key: value
        for key, value in asdict(base.config).items()
        if (key not in NOT_FROM_PRETRAINING if isinstance(base, Contrastive) else key in FROM_A_VAE)
    }
    for key in params.keys() & chosen.keys():
        if describe(chosen[key]) != format_value(params[key]):
            raise BadInput(
                f"{key}={describe(chosen[key])} contradicts init, which has {key}={format_value(params[key])}"
            )
    content = path.read_bytes()
    return WarmStart(content, base.name, base.shape, params | {"init": content_name(content)})
