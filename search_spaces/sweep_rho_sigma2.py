"""ρ sets the coupling's weight and σ² the reconstruction's, so the best of one depends on the other.

python -m study.launch sweep_rho_sigma2
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import AVAE_PAPER, AVAE_SMOKE, ROBUST_QUICK, Recipe
from search_spaces.sweep import Scale, Sweep
from trainables.methods import AVAE, VAE

SIGMA2: Recipe = {"sigma2": FloatDistribution(0.02, 1, log=True)}

sweep_rho_sigma2 = Sweep(
    question="Which ρ and σ² together make an AVAE's representation most robust?",
    method=AVAE,
    axis={"rho": FloatDistribution(0.8, 0.999), **SIGMA2},
    nuisance={"lr": FloatDistribution(2e-3, 8e-3, log=True)},
    baselines=[VAE],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=2, settings=AVAE_SMOKE | SIGMA2),
        "quick": Scale(seeds=1, trials=20, settings=ROBUST_QUICK | SIGMA2),
        "paper": Scale(data="color-mnist", seeds=2, trials=40, confirm_seeds=5, settings=AVAE_PAPER | SIGMA2),
    },
)
