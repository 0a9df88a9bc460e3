"""The built-in ways to train. Importing a method registers it."""

from trainables.methods.avae import AVAE
from trainables.methods.vae import VAE

__all__ = ["AVAE", "VAE"]
