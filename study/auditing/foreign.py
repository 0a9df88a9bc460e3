"""Somebody else's model as a target: a `torch.export` file, or a module that a Python caller hands over."""

import pickle
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path

import torch
from torch import Tensor, nn

from study.auditing.models import Model
from study.auditing.targets import Target, Targets
from study.storage.store import Store
from trainables.attacks.pgd import input_gradient
from trainables.data.named import DataSource, load_for_scoring
from trainables.errors import BadInput
from trainables.networks.exported import HOW_TO_EXPORT, ExportedModel
from trainables.networks.frozen import frozen
from trainables.networks.headed import require_logits
from trainables.threat_model import Linf

EXPORTED = ".pt2"
FINGERPRINTED = 16
PICKLED = (".pt", ".pth", ".ckpt", ".pkl", ".bin", ".tar")


def is_foreign(target: str, store: Store) -> bool:
    return Path(target).suffix.lower() in (EXPORTED, *PICKLED) and target not in store.studies()


def exported_targets(typed: str, store: Store, data: DataSource | None, images: int, side: int) -> Targets:
    path = Path(typed).expanduser().resolve()
    if path.suffix.lower() != EXPORTED:
        raise BadInput(f"{typed} is a pickle, and loading it could run code; export the model first: {HOW_TO_EXPORT}")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {typed} ({error.strerror})") from error
    model = Model(sha256(content).hexdigest(), partial(ExportedModel, content, typed))
    shape = ExportedModel(content, typed).shape
    if len(shape) != 3:
        raise BadInput(f"{typed} takes inputs of shape {shape}, and must take images of shape (C, H, W)")
    own_side = shape[1] if shape[1] == shape[2] else 0
    return _foreign_targets(Target(path.name, path, None, model), store, data, images, side or own_side)


def handed_over_targets(content: bytes, store: Store, images: int, side: int) -> Targets:
    given = pickle.loads(content)
    target = Target(given.name, Path(given.name), None, given.model)
    targets = _foreign_targets(target, store, given.data, images, side)
    # What a module does can also depend on globals, which its digest cannot see.
    network, x = frozen(given.model.load()), targets.images.floats(slice(FINGERPRINTED))
    behaviour = torch.cat([network(x).flatten(), input_gradient(lambda x: network(x).square(), x).flatten()])
    digest = sha256(given.model.digest.encode() + behaviour.numpy(force=True).tobytes()).hexdigest()
    return replace(targets, members=[replace(target, model=Model(digest, given.model.load))])


def _foreign_targets(target: Target, store: Store, data: DataSource | None, images: int, side: int) -> Targets:
    if data is None:
        raise BadInput(f"{target.name} does not say what it was trained on; name the test images with --data")
    loaded = load_for_scoring(data, images, side)
    network = frozen(target.model.load())
    require_logits(network, target.name, loaded.shape, next(iter(loaded.classes.values())))
    _require_fixed_function(network, loaded.test.floats(slice(4)), target.name)
    return Targets(members=[target], data=loaded, images=loaded.test.spread(images), threat=Linf(None), store=store)


def _require_fixed_function(network: nn.Module, x: Tensor, name: str) -> None:
    """Dropout, batch statistics or noise would make any attack miss, and the model seem robust."""
    with torch.no_grad():
        first, second = network(torch.cat([x, x])), network(torch.cat([x, 1 - x]))
    if not first.isfinite().all():
        raise BadInput(f"{name} gives logits that are not finite")
    if (first - second)[: len(x)].abs().max() > 1e-4 * first.abs().max():
        raise BadInput(
            f"{name} gives an image other logits each time or in another batch, and no attack here averages over "
            "such noise; export it in eval mode, with nothing random in it"
        )
    if not network(x.clone().requires_grad_()).requires_grad:
        raise BadInput(f"{name} passes no gradient to its images; take any no_grad or detach out of it")
