"""The built-in ways to train. Importing a method registers it."""

from trainables.methods.avae import AVAE
from trainables.methods.avae_ss import AVAESS
from trainables.methods.linear_vae import LinearVAE
from trainables.methods.se import SE
from trainables.methods.se_avae import SEAVAE
from trainables.methods.vae import VAE

__all__ = ["AVAE", "AVAESS", "SE", "SEAVAE", "VAE", "LinearVAE"]
