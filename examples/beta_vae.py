"""A new method and its sweep: python -m study.launch beta_vae.py"""

from dataclasses import dataclass

from optuna.distributions import FloatDistribution

from search_spaces import Scale, Sweep
from trainables.config import bounded
from trainables.losses.gaussian import kl_to_prior
from trainables.methods import VAE


class BetaVAE(VAE):
    """A VAE whose KL term has the weight `kl_weight` (Higgins et al., 2017)."""

    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        kl_weight: float = bounded(1.0, 0)

    def extra_terms(self, batch, q, decoded):
        return {"extra_kl": (self.config.kl_weight - 1) * kl_to_prior(q).mean()}


sweep = Sweep(
    question="Does a heavier KL term make a VAE more robust?",
    method=BetaVAE,
    axis={"kl_weight": [2, 4, 8]},
    nuisance={"lr": FloatDistribution(1e-3, 4e-3, log=True)},
    baselines=[VAE],
    scales={
        "smoke": Scale(seeds=1, trials=1, settings={"epochs": 1, "train_size": 1000, "val_size": 200}),
        "quick": Scale(seeds=2, trials=2, settings={"epochs": 10, "sigma2": 0.1}),
    },
)
