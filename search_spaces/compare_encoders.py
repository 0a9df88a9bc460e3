"""Under a linear decoder the true posterior is linear, so a deeper encoder has nothing to gain. Does it lose?

python -m study.launch compare_encoders
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import LOGIT_PAPER, LOGIT_QUICK, LOGIT_SMOKE, Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import LinearVAE

LEARNED: Recipe = {"learn_sigma2": True, "sigma2": 1}

compare_encoders = Sweep(
    question="Does any non-linear encoder beat the linear one under a linear decoder?",
    method=LinearVAE,
    axis={"encoder": ["256", "256x256", "256x256x256"]},
    nuisance={"lr": FloatDistribution(0.01, 0.04, log=True)},
    baselines=[Arm(LinearVAE, {"encoder": "none"}, name="linear")],
    objective="elbo",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=LOGIT_SMOKE | LEARNED | {"encoder": ["32", "32x32"]}),
        "quick": Scale(seeds=2, trials=2, settings=LOGIT_QUICK | LEARNED),
        "paper": Scale(
            data="mnist",
            seeds=3,
            trials=3,
            confirm_seeds=5,
            settings=LOGIT_PAPER | LEARNED | {"epochs": 100, "encoder": ["1024", "1024x512", "1024x512x512"]},
        ),
    },
)
