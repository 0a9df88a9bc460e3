"""`--set init=CHECKPOINT`: a trained VAE in place of a trial's first phase."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from study.space import Space, describe, spell
from trainables.checkpoint import load_classifier
from trainables.config import Params
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.methods import VAE

INHERITED = (
    *("network", "latent", "encoder", "decoder", "batch_norm", "decoder_batch_norm"),
    *("preprocessing", "sigma2", "learn_sigma2"),
)


@dataclass(frozen=True)
class WarmStart:
    content: bytes
    shape: Shape
    params: Params
    """What the checkpoint decides for every arm, and `init`, which names it by content so that it may move."""


def read_warm_start(typed: str, chosen: Space) -> WarmStart:
    """`chosen` is what the user set or the axis varies, which the checkpoint must agree with."""
    path = Path(typed).expanduser()
    base = load_classifier(path).method
    if not isinstance(base, VAE):
        raise BadInput(f"init={typed} holds a {base.name}; it must be a vae or a descendant")
    params = {key: getattr(base.config, key) for key in INHERITED}
    for key in params.keys() & chosen.keys():
        if describe(chosen[key]) != spell(params[key]):
            raise BadInput(f"{key}={describe(chosen[key])} contradicts init, which has {key}={spell(params[key])}")
    content = path.read_bytes()
    return WarmStart(content, base.shape, params | {"init": f"sha256-{sha256(content).hexdigest()[:12]}"})
