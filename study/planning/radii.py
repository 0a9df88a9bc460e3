"""Radii that suit the data. The 0.1 that digits withstand would leave no photo rightly classified."""

from collections.abc import Collection, Iterable

from study.base.text import format_value, label
from trainables.config import Params, Role
from trainables.data.splits import Data
from trainables.errors import BadInput
from trainables.method import Method
from trainables.threat_model import NORMS, Linf, scoring_threat

NEARLY_BLACK, NEARLY_WHITE = 8, 247
FLAT_SHARE = 0.4
"""Digits and Fashion-MNIST have over half of their values at black or white, and CIFAR under a tenth."""
INSPECTED = 500


def are_photos(data: Data) -> bool:
    values = data.train.images[:INSPECTED]
    flat = (values <= NEARLY_BLACK) | (values >= NEARLY_WHITE)
    return flat.sum().item() < FLAT_SHARE * flat.numel()


def radius_keys(methods: Iterable[type[Method]]) -> list[str]:
    """The parameters that every method which has them declares as a `radius`."""
    radii, others = set(), set()
    for method in methods:
        radii.update(method.keys_with(Role.RADIUS))
        others.update(method.parameters_by_name().keys() - method.keys_with(Role.RADIUS))
    return sorted(radii - others)


def radii_for(data: Data, norm: str, methods: Iterable[type[Method]], stated: Collection[str]) -> Params:
    """Return the radii that the data and the norm decide, of those that the user has not `stated`."""
    usual = NORMS[norm].photo_radius if are_photos(data) else NORMS[norm].digit_radius
    return {key: usual for key in radius_keys(methods) if usual and key not in stated}


def refuse_unlimited_radii(params: Params, method: type[Method], data: Data) -> None:
    threat = scoring_threat(params)
    threat.require_room(data.shape)
    most = threat.unlimited_radius(data.shape)
    for key in method.keys_with(Role.RADIUS):
        if params[key] > most:
            raise BadInput(
                f"{key}={params[key]:g} is over {most:.4g}, at which any image of {data.name} can become any other "
                f"in {threat.symbol}; pixels lie in 0..1"
            )


def radii_in_words(eps: float, norm: str, from_data: Params, asked: Collection[str], kept: Collection[str]) -> str:
    if norm == Linf.norm:
        taken = " ".join(f"{key}=8/255" for key in from_data) + ", since these images are photos"
    else:
        taken = f"{label(from_data)}, which is usual in {NORMS[norm].symbol} for such images"
    if "eps" in from_data:
        return taken
    if "eps" in asked:
        source = "as you set it"
    elif "eps" in kept:
        source = "as the study has it"
    else:
        source = "from the sweep"
    own = f"eps={format_value(eps)}, {source}"
    return f"{own}; {taken}" if from_data else own
