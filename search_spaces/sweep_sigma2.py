"""How does the observation noise of a deep Gaussian VAE drive posterior collapse?

    python -m study.launch sweep_sigma2

Expect collapse to rise with σ², and the ELBO to peak near σ² = 1. `paper` follows Lucas et al., "Don't Blame the
ELBO!", on full MNIST.
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import DEEP_PAPER, DEEP_QUICK, DEEP_SMOKE, SIGMA2_GRID
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import VAE

sweep_sigma2 = Sweep(
    question="How does a fixed σ² drive posterior collapse and the ELBO, against a learned σ²?",
    method=VAE,
    axis={"sigma2": SIGMA2_GRID},
    nuisance={"lr": FloatDistribution(1e-3, 4e-3, log=True)},
    baselines=[Arm(VAE, {"learn_sigma2": True, "sigma2": 1}, name="learned")],
    objective="elbo",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=DEEP_SMOKE | {"sigma2": [1, 30]}),
        "quick": Scale(seeds=2, trials=2, settings=DEEP_QUICK),
        "paper": Scale(data="mnist", seeds=5, trials=3, confirm_seeds=5, settings=DEEP_PAPER),
    },
)
