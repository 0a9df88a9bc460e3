"""The built-in ways to train. Importing a method registers it."""

from trainables.methods.acl import ACL
from trainables.methods.advcl import AdvCL
from trainables.methods.avae import AVAE
from trainables.methods.avae_ss import AVAESS
from trainables.methods.deacl import DeACL
from trainables.methods.dynacl import DynACL
from trainables.methods.fare import FARE
from trainables.methods.linear_vae import LinearVAE
from trainables.methods.pgd_at import PGDAT
from trainables.methods.rocl import RoCL
from trainables.methods.se import SE
from trainables.methods.se_avae import SEAVAE
from trainables.methods.simclr import SimCLR
from trainables.methods.supervised import Supervised
from trainables.methods.trades import TRADES
from trainables.methods.vae import VAE

__all__ = [
    "ACL",
    "AVAE",
    "AVAESS",
    "FARE",
    "PGDAT",
    "SE",
    "SEAVAE",
    "TRADES",
    "VAE",
    "AdvCL",
    "DeACL",
    "DynACL",
    "LinearVAE",
    "RoCL",
    "SimCLR",
    "Supervised",
]
