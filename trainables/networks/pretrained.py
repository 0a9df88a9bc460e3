"""A backbone's pretrained weights, which only the launcher fetches: from the hub, once, or from a folder."""

import sys
from contextlib import redirect_stdout
from hashlib import sha256
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from trainables.data.source import cached
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.networks.library import TORCHVISION, build

Weights = dict[str, Tensor]


def pretrained_weights(name: str, shape: Shape, folder: Path | None) -> Weights:
    """A transformer's position embeddings are resized for images of this shape."""
    if folder:
        return _read(name, shape, weights_file(name, folder))
    key = sha256(repr((name, shape[1:])).encode()).hexdigest()[:16]
    return cached(f"backbone-{key}", lambda: _read(name, shape, None))


def weights_file(name: str, folder: Path) -> Path:
    own = name.rpartition("/")[2]
    places = [folder, folder / f"{own}.safetensors", folder / own / "model.safetensors", folder / "model.safetensors"]
    for place in places:
        if place.is_file() and place.suffix == ".safetensors":
            return place
    raise BadInput(f"{folder} has no weights of {name}; it needs {own}.safetensors or model.safetensors")


def _read(name: str, shape: Shape, file: Path | None) -> Weights:
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    # Some mirrors advise a timeout of decades, which overflows the hub's client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        with redirect_stdout(sys.stderr):
            if not name.startswith(TORCHVISION):
                overlay = {"file": str(file), "custom_load": False} if file else None
                weights = build(name, shape, pretrained=True, pretrained_cfg_overlay=overlay)[0].state_dict()
            else:
                from torchvision.models import get_model

                model = build(name, shape)[0]
                whole = (
                    load_file(file)
                    if file
                    else get_model(name.removeprefix(TORCHVISION), weights="DEFAULT").state_dict()
                )
                weights = model.state_dict()
                model.load_state_dict({key: whole[key] for key in weights})
    except Exception as error:  # The hub's client raises errors of its own for every way in which a network fails.
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0]:.200}"
        raise BadInput(
            f"cannot get the weights of {name} from {file or 'the hub'} ({cause}); "
            "give their folder as backbone_weights=FOLDER, or train from scratch with backbone_weights=none"
        ) from error
    return {key: tensor.contiguous().clone() for key, tensor in weights.items()}
