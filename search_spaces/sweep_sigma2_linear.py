"""The σ² study where the answer is known: a linear VAE's optimum is probabilistic PCA.

    python -m study.launch sweep_sigma2_linear

Expect each analytic arm's `train/elbo` to meet its `train/exact_elbo`, and its collapse the predicted one.
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import LOGIT_PAPER, LOGIT_QUICK, LOGIT_SMOKE, SIGMA2_GRID
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import LinearVAE

LEARNED = {"learn_sigma2": True, "sigma2": 1}

sweep_sigma2_linear = Sweep(
    question="How does a fixed σ² drive collapse and the ELBO in a linear VAE, where the optimum is known exactly?",
    method=LinearVAE,
    axis={"sigma2": SIGMA2_GRID},
    nuisance={"lr": FloatDistribution(0.01, 0.04, log=True)},
    baselines=[
        Arm(LinearVAE, LEARNED, name="learned"),
        Arm(LinearVAE, LEARNED | {"sampled_elbo": True}, name="learned_sampled"),
    ],
    objective="elbo",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=LOGIT_SMOKE | {"sigma2": [1, 30]}),
        "quick": Scale(seeds=2, trials=1, settings=LOGIT_QUICK | {"epochs": 40}),
        "paper": Scale(data="mnist", seeds=5, trials=3, confirm_seeds=5, settings=LOGIT_PAPER | {"epochs": 24}),
    },
)
