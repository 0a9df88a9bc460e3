"""With σ² learned, the linear theory says that neither its start nor annealing matters. Is that so for a deep VAE?

python -m study.launch sweep_sigma2_init
python -m study.launch sweep_sigma2_init --set preprocessing=plain --name init_plain
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import DEEP_PAPER, DEEP_QUICK, DEEP_SMOKE, Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import VAE

LEARNED: Recipe = {"learn_sigma2": True}

sweep_sigma2_init = Sweep(
    question="When σ² is learned, how much do its starting value and KL annealing matter?",
    method=VAE,
    axis={"sigma2": [0.1, 1, 10, 30], "kl_warmup": [0, 10]},
    nuisance={"lr": FloatDistribution(1e-3, 4e-3, log=True)},
    baselines=[Arm(VAE, {"learn_sigma2": False, "sigma2": 1, "kl_warmup": 0}, name="fixed")],
    objective="elbo",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=DEEP_SMOKE | LEARNED | {"sigma2": [10], "kl_warmup": [0, 1]}),
        "quick": Scale(seeds=2, trials=1, settings=DEEP_QUICK | LEARNED),
        "paper": Scale(
            data="mnist",
            seeds=5,
            trials=3,
            confirm_seeds=5,
            settings=DEEP_PAPER | LEARNED | {"kl_warmup": [0, 10, 100]},
        ),
    },
)
