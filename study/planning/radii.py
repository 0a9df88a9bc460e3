"""Radii that suit the data. The 0.1 that digits withstand would leave no photo rightly classified."""

from collections.abc import Collection, Iterable

from study.base.text import format_value
from trainables.config import Params, Role
from trainables.data.splits import Data
from trainables.method import Method

PHOTO_RADIUS = 8 / 255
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


def radii_for(data: Data, methods: Iterable[type[Method]], stated: Collection[str]) -> Params:
    """Return the radii that the data decides: on photos, each one that the user has not `stated`."""
    if not are_photos(data):
        return {}
    return {key: PHOTO_RADIUS for key in radius_keys(methods) if key not in stated}


def radii_in_words(eps: float, from_data: Params, asked: Collection[str], kept: Collection[str]) -> str:
    taken = " ".join(f"{key}=8/255" for key in from_data) + ", since these images are photos"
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
