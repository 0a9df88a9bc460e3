"""The AVAE's authors advise batch norm, and a decoder shallower than the encoder. How much does each give?

python -m study.launch sweep_architecture
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import AVAE_PAPER, AVAE_QUICK, AVAE_SMOKE, TUNED_SIGMA2, Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import AVAE

BOTH = [False, True]
DEEPEST = "200x200x200x200"
VARIED: Recipe = TUNED_SIGMA2 | {"batch_norm": BOTH}

sweep_architecture = Sweep(
    question="What do batch norm and a decoder shallower than the encoder do for an AVAE?",
    method=AVAE,
    axis={"decoder": ["200", "200x200"], "batch_norm": BOTH},
    nuisance={"lr": FloatDistribution(1e-3, 4e-3, log=True)},
    baselines=[
        Arm(AVAE, {"decoder": DEEPEST, "batch_norm": False}, name="published"),
        Arm(AVAE, {"decoder": DEEPEST, "batch_norm": True}, name="published_batch_norm"),
    ],
    objective="robust_accuracy",
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=AVAE_SMOKE | VARIED | {"decoder": ["64"], "eps": 0.03}),
        "quick": Scale(seeds=2, trials=2, settings=AVAE_QUICK | VARIED | {"encoder": DEEPEST}),
        "paper": Scale(
            data="color-mnist",
            seeds=3,
            trials=3,
            confirm_seeds=5,
            settings=AVAE_PAPER | {"decoder": ["200", "200x200", "200x200x200"]},
        ),
    },
)
