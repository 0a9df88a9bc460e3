"""The AVAE paper's comparison: what does each way of smoothing a VAE's encoder buy, and at what cost?

python -m study.launch compare_vaes --data color-mnist
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import AVAE_PAPER, AVAE_QUICK, AVAE_SMOKE, TUNED_SIGMA2, Recipe
from search_spaces.sweep import Scale, Sweep
from trainables.methods import AVAE, AVAESS, SE, SEAVAE, VAE

SMOKE: Recipe = {"lr": FloatDistribution(2e-3, 8e-3, log=True), "post_epochs": 1, "train_attack_steps": 2}
# Chosen on the validation split of color-mnist, whose three channels want a larger σ² than grey digits do.
QUICK: Recipe = {
    "sigma2": FloatDistribution(0.1, 0.9, log=True),
    "rho": 0.99,
    "lr_schedule": "cosine",
    "epochs": 24,
    "post_epochs": 32,
    "train_attack_steps": 3,
    "test_size": 2000,  # four claims share the 5%, so each needs a steadier score
}

compare_vaes = Sweep(
    question="How do AVAE, SE, SE-AVAE and AVAE-SS compare with a VAE in accuracy, robustness, error and cost?",
    method=[AVAE, SE, SEAVAE, AVAESS],
    nuisance={"lr": FloatDistribution(4e-3, 1.6e-2, log=True)},
    baselines=[VAE],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=AVAE_SMOKE | TUNED_SIGMA2 | SMOKE),
        "quick": Scale(seeds=2, trials=2, settings=AVAE_QUICK | QUICK),
        "paper": Scale(
            data="color-mnist",
            seeds=3,
            trials=3,
            confirm_seeds=5,
            settings=AVAE_PAPER | {"post_epochs": 50, "drift_steps": 50},
        ),
    },
)
