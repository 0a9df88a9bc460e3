"""Settings that several sweeps share. Those for `smoke` and `quick` were chosen on validation data."""

from collections.abc import Mapping

from optuna.distributions import FloatDistribution

from search_spaces.sweep import Arm, Scale, Setting
from trainables.config import Value
from trainables.methods import AdvCL

Recipe = dict[str, Setting]

SMOKE_SIZES: Recipe = {"train_size": 1000, "val_size": 200, "test_size": 200}
QUICK_SIZES: Recipe = {"train_size": 4000, "val_size": 500, "test_size": 500}
TINY_NETWORKS: Recipe = {"epochs": 2, "latent": 16, "encoder": "64", "decoder": "64"}

# Short runs show the AVAE's effect only with a small σ² and a sampled x̃.
SHORT_AVAE: Recipe = {"sigma2": 0.1, "decoder_noise": True, "batch_norm": True}
AVAE_SMOKE: Recipe = SHORT_AVAE | SMOKE_SIZES | TINY_NETWORKS | {"attack_steps": 5}
AVAE_QUICK: Recipe = SHORT_AVAE | QUICK_SIZES | {"epochs": 16}
TUNED_SIGMA2: Recipe = {"sigma2": FloatDistribution(0.025, 0.4, log=True)}
# These networks were the most robust for their cost. The epochs are what keeps `make run` under four minutes.
ROBUST_QUICK: Recipe = AVAE_QUICK | {
    "sigma2": FloatDistribution(0.06, 1.5, log=True),
    "lr": FloatDistribution(0.002, 0.072, log=True),  # a VAE's best is near 0.004, and an AVAE's near 0.02
    "lr_schedule": "cosine",
    "epochs": 20,
    "batch_size": 128,
    "latent": 64,
    "encoder": "128x256",
    "decoder": "128",
    "decoder_batch_norm": True,
}
AVAE_PAPER: Recipe = {
    "sigma2": FloatDistribution(0.125, 2, log=True),
    "lr": FloatDistribution(2.5e-5, 4e-4, log=True),  # the first point is the authors' 1e-4
    "epochs": 130,  # about their 102,000 steps
    "encoder": "200x200x200x200",
    "decoder": "200x200x200x200",
    "attack_steps": 40,
    "eval_every": 10,
}

SIGMA2_GRID = [30, 10, 3, 1, 0.3, 0.1]
"""For logits, whose largest variance on MNIST is about 700. On plain pixels it is about 5."""

LOGITS: Recipe = {"preprocessing": "logit", "lr_schedule": "cosine"}
LOGIT_SMOKE: Recipe = LOGITS | SMOKE_SIZES | {"epochs": 2, "latent": 16}
LOGIT_QUICK: Recipe = LOGITS | QUICK_SIZES | {"epochs": 30, "latent": 64}
LOGIT_PAPER: Recipe = LOGITS | {
    "train_size": 55_000,
    "val_size": 5000,
    "latent": 200,
    "batch_size": 256,
    "eval_every": 20,
}

DEEP_SMOKE: Recipe = LOGIT_SMOKE | TINY_NETWORKS
DEEP_QUICK: Recipe = LOGIT_QUICK | {"encoder": "256x256", "decoder": "256x256"}
DEEP_PAPER: Recipe = LOGIT_PAPER | {
    "lr": FloatDistribution(1 / 3000, 3e-3, log=True),
    "epochs": 240,  # an hour on two cores for one seed and one rate
    "encoder": "1024x512",
    "decoder": "512x1024",
}

SMALL_CONTRASTIVE: Recipe = {
    "network": "conv",
    "head": 128,
    "latent": 64,
    "crop": 0.7,
    "optimizer": "adam",  # its steps do not grow with γ, so one range of rates serves every arm
    "lr": FloatDistribution(0.01, 0.04, log=True),
    "lr_warmup": 0.05,
    "weight_decay": 1e-6,
    "batch_size": 64,
    "eps": 0.1,
}
CONTRASTIVE_SMOKE: Recipe = SMALL_CONTRASTIVE | SMOKE_SIZES | {"encoder": "8x16x16", "epochs": 2, "attack_steps": 5}
CONTRASTIVE_QUICK: Recipe = SMALL_CONTRASTIVE | QUICK_SIZES | {"encoder": "16x32x64", "epochs": 5}
# Each method's own defaults are its released settings. Five points of this range lie near all the released rates.
CONTRASTIVE_PAPER: Recipe = {
    "lr": FloatDistribution(0.25, 8, log=True),
    "train_size": 49_000,
    "val_size": 1000,
    "protocol": "lp",
    "attack_reach": 5,  # 20 steps of 2/255
    "eval_every": 50,
    "d_min": 0.4,
    "d_min_relative": False,
}

# Without ClusterFit a trial takes half the time. A low d_min keeps α on its ramp through so short a run.
SHORT_ADVCL: Recipe = {"train_eps": 0.15, "train_attack_reach": 2, "cluster_weight": 0, "d_min": 0.3}
ADVCL_SMOKE: Recipe = CONTRASTIVE_SMOKE | SHORT_ADVCL | {"train_attack_steps": 1}
ADVCL_QUICK: Recipe = CONTRASTIVE_QUICK | SHORT_ADVCL | {"train_attack_steps": 3}
ADVCL_PAPER: Recipe = CONTRASTIVE_PAPER | {"variant": "advcl", "cluster_backbone": "timm/resnet18.a1_in1k"}

INFERIOR_POSITIVES: Recipe = {"alpha_schedule": "linear"}
HARD_NEGATIVES: Recipe = {"tau": 0.1, "beta": 1}
NO_INFERIOR_POSITIVES: dict[str, Value] = {"alpha_schedule": "none"}
NO_HARD_NEGATIVES: dict[str, Value] = {"tau": 0, "beta": 0}
PLAIN_ADVCL = Arm(AdvCL, NO_INFERIOR_POSITIVES | NO_HARD_NEGATIVES | {"gamma": 1, "alpha_min": 0.2})
"""It has no use for `alpha_min`, which is pinned so that it is not tuned over that."""

SMALL_SUPERVISED: Recipe = {
    "network": "plain",
    "encoder": "16x32x100",
    "lr": FloatDistribution(2.5e-3, 2e-2, log=True),
    "lr_schedule": "cosine",
    "train_attack_reach": 2,
    "score_at": "best",
}
SUPERVISED_SMOKE: Recipe = SMALL_SUPERVISED | SMOKE_SIZES | {"epochs": 2, "attack_steps": 5, "train_attack_steps": 1}
# At a radius of 0.1, every adversarial arm ends within a point or two of its clean accuracy.
SUPERVISED_QUICK: Recipe = (
    SMALL_SUPERVISED
    | QUICK_SIZES
    | {
        "epochs": 8,
        "eval_every": 2,
        "eps": 0.2,
        "train_eps": 0.2,
        "train_attack_steps": 4,
    }
)
# Rice, Wong and Kolter's CIFAR-10 schedule, on ResNet-18.
SUPERVISED_PAPER: Recipe = {
    "network": "resnet",
    "encoder": "64x128x256x512",
    "optimizer": "sgd",
    "lr": FloatDistribution(0.025, 0.4, log=True),
    "lr_schedule": "steps",
    "weight_decay": 5e-4,
    "epochs": 200,
    "batch_size": 128,
    "augment": True,
    "train_size": 49_000,
    "val_size": 1000,
    "score_at": "best",
    "eval_every": 1,
}


def cifar_scale(settings: Recipe, arms: Mapping[str, Mapping[str, Setting]] | None = None) -> Scale:
    return Scale(data="cifar10", seeds=2, trials=5, confirm_seeds=5, settings=settings, arms=arms or {})
