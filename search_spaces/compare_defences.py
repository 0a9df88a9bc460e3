"""Every family on one data set and threat model, each with its own network and rate, and with its training seconds.

python -m study.launch compare_defences
"""

from optuna.distributions import FloatDistribution

from search_spaces import recipes
from search_spaces.recipes import Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import AVAE, PGDAT, SE, TRADES, AdvCL, DeACL, Supervised

OF_THE_STUDY = {*recipes.SMOKE_SIZES, "eps", "attack_steps", "attack_reach", "protocol", "score_at"}
A_INFONCE = recipes.INFERIOR_POSITIVES | recipes.HARD_NEGATIVES
SHORT_DEACL: Recipe = {"teacher_lr": 0.02, "train_eps": 0.15, "train_attack_reach": 2}


def by_arm(vae: Recipe, advcl: Recipe, deacl: Recipe, supervised: Recipe) -> dict[str, Recipe]:
    """Give each arm the part of its family's recipe that it has a use for."""
    methods = {AVAE: vae, SE: vae, AdvCL: advcl | A_INFONCE, DeACL: deacl}
    methods |= dict.fromkeys([PGDAT, TRADES, Supervised], supervised)
    return {
        method.name: {key: recipe[key] for key in recipe if key in method.parameters_by_name().keys() - OF_THE_STUDY}
        for method, recipe in methods.items()
    }


SMOKE = by_arm(
    recipes.AVAE_SMOKE
    | recipes.TUNED_SIGMA2
    | {"lr": FloatDistribution(2e-3, 8e-3, log=True), "train_attack_steps": 1},
    recipes.ADVCL_SMOKE | {"epochs": 1},
    recipes.CONTRASTIVE_SMOKE | SHORT_DEACL | {"teacher_epochs": 1, "epochs": 1, "train_attack_steps": 1},
    recipes.SUPERVISED_SMOKE,
)
QUICK = by_arm(
    recipes.ROBUST_QUICK | {"rho": 0.975, "train_attack_steps": 3},
    recipes.ADVCL_QUICK | {"epochs": 3},
    recipes.CONTRASTIVE_QUICK | SHORT_DEACL | {"teacher_epochs": 3, "epochs": 3, "train_attack_steps": 3},
    recipes.SUPERVISED_QUICK | {"train_eps": 0.15, "epochs": 6},
)
CONVOLUTIONAL_VAE: Recipe = recipes.SHORT_AVAE | {
    "network": "resnet",
    "encoder": "64x128x256",
    "decoder": "128x64",
    "latent": 128,
    "sigma2": FloatDistribution(0.006, 0.4, log=True),
    "lr": FloatDistribution(2.5e-4, 4e-3, log=True),
    "lr_schedule": "cosine",
    "epochs": 200,
    "batch_size": 256,
    "eval_every": 20,
}
PAPER = by_arm(
    CONVOLUTIONAL_VAE,
    recipes.ADVCL_PAPER | {"gamma": 0.7},
    {"lr": FloatDistribution(0.125, 2, log=True), "teacher_epochs": 1000, "eval_every": 10},
    recipes.SUPERVISED_PAPER,
)
BEST: Recipe = {"score_at": "best"}

compare_defences = Sweep(
    question="How do the AVAE, SE, AdvCL with A-InfoNCE, DeACL, PGD-AT and TRADES compare, and what does each cost?",
    method=[AVAE, SE, AdvCL, DeACL, PGDAT, TRADES],
    baselines=[Arm(Supervised)],
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.SMOKE_SIZES | BEST | {"attack_steps": 5}, arms=SMOKE),
        "quick": Scale(seeds=1, trials=3, audit_size=50, settings=recipes.QUICK_SIZES | BEST, arms=QUICK),
        "paper": recipes.cifar_scale(BEST | {"train_size": 49_000, "val_size": 1000, "attack_reach": 5}, PAPER),
    },
)
