"""What the scores of likelihood and drift need from an autoencoder."""

from typing import Any, Protocol

from torch import Tensor

from trainables.data.preprocessing import Plain
from trainables.data.splits import Data
from trainables.losses.gaussian import Gaussian


class LatentModel(Protocol):
    config: Any
    data: Data
    pixels: Plain
    n_pixels: int

    @property
    def sigma2(self) -> Tensor: ...

    def posterior(self, y: Tensor) -> Gaussian: ...

    def decode(self, z: Tensor) -> Tensor: ...

    def expected_error(self, y: Tensor, q: Gaussian, z_noise: Tensor) -> Tensor: ...
