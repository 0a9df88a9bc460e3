"""FARE makes a pretrained encoder robust without labels. A larger training radius costs more clean accuracy.

    python -m study.launch sweep_finetune

`smoke` and `quick` pretrain a small SimCLR, and `paper` takes an ImageNet ResNet-18. The objective is the mean of clean
and robust accuracy, so that a point of either counts the same.
"""

from optuna.distributions import FloatDistribution

from search_spaces import recipes
from search_spaces.recipes import Recipe
from search_spaces.sweep import Arm, Scale, Sweep
from trainables.methods import FARE

SHORT: Recipe = {"lr": FloatDistribution(1e-3, 1.6e-2, log=True), "teacher_lr": 0.02, "train_attack_reach": 2}
SMOKE: Recipe = {"teacher_epochs": 1, "epochs": 1, "train_attack_steps": 1, "train_eps": [0.05, 0.1]}
QUICK: Recipe = {"teacher_epochs": 4, "epochs": 3, "train_attack_steps": 3}
PAPER: Recipe = {
    "backbone": "timm/resnet18.a1_in1k",
    "train_eps": [2 / 255, 4 / 255, 8 / 255],
    "eps": 2 / 255,
    "lr": FloatDistribution(1e-5, 1e-2, log=True),
    "epochs": 10,
    "train_size": 49_000,
    "val_size": 1000,
}
# With no radius and no rate, no weight moves.
UNTOUCHED = {"train_eps": 0, "train_attack_steps": 1, "lr": 1e-12, "epochs": 1}

sweep_finetune = Sweep(
    question="Which training radius and rate make a pretrained encoder robust at the least cost in clean accuracy?",
    method=FARE,
    axis={"train_eps": [0.025, 0.05, 0.1, 0.2]},
    baselines=[Arm(FARE, UNTOUCHED, name="as_it_came")],
    objective=["clean_accuracy", "robust_accuracy"],
    scales={
        "smoke": Scale(seeds=1, trials=1, settings=recipes.CONTRASTIVE_SMOKE | SHORT | SMOKE),
        "quick": Scale(seeds=1, trials=3, settings=recipes.CONTRASTIVE_QUICK | SHORT | QUICK),
        "paper": recipes.cifar_scale(PAPER),
    },
)
