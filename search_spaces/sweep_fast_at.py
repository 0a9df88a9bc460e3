"""One-step adversarial training is cheap, and can collapse into a model that resists that one step alone.

    python -m study.launch sweep_fast_at

The step is `train_attack_reach` radii long. `paper` is Wong, Rice and Kolter's MNIST setting, and the baseline
`published` is their recipe.
"""

from optuna.distributions import FloatDistribution

from search_spaces.recipes import QUICK_SIZES, SMOKE_SIZES, Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import PGDAT

WONG: Recipe = {
    "network": "plain",
    "encoder": "16x32x100",
    "epochs": 10,
    "batch_size": 100,
    "lr_schedule": "triangle",
    "lr_warmup": 0.4,
    "eps": 0.3,
    "train_eps": 0.3,
    "train_attack_steps": 1,
    "score_at": "best",
}
SMOKE: Recipe = {"epochs": 2, "eps": 0.05, "train_eps": 0.05, "attack_steps": 5, "train_attack_reach": [0.5, 1.25]}
# So short a run learns nothing at a radius of 0.3.
QUICK: Recipe = {"epochs": 12, "batch_size": 50, "eps": 0.2, "train_eps": 0.2, "eval_every": 3}
PAPER: Recipe = {"train_size": 59_000, "val_size": 1000, "attack_steps": 50, "eval_every": 2}
PUBLISHED = {"train_attack_reach": 1.25, "lr": 5e-3, "train_attack_steps": 1, "weight_average": 0}

sweep_fast_at = Sweep(
    question="Which step size and rate make one-step training most robust, and where does it collapse?",
    method=PGDAT,
    axis={"train_attack_reach": [0.75, 1, 1.25, 1.5, 2]},
    nuisance={"lr": FloatDistribution(1.25e-3, 2e-2, log=True)},
    baselines=[Arm(PGDAT, PUBLISHED, name="published")],
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=WONG | SMOKE_SIZES | SMOKE),
        "quick": Scale(seeds=2, trials=2, settings=WONG | QUICK_SIZES | QUICK),
        "paper": Scale(data="mnist", seeds=2, trials=5, confirm_seeds=5, settings=WONG | PAPER),
    },
)
