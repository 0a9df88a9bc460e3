"""Settings that several sweeps share. Those for `smoke` and `quick` were chosen on validation data."""

from optuna.distributions import FloatDistribution

from search_spaces.sweep import Setting

Recipe = dict[str, Setting]

SMOKE_SIZES: Recipe = {"train_size": 1000, "val_size": 200, "test_size": 200}
QUICK_SIZES: Recipe = {"train_size": 4000, "val_size": 500, "test_size": 500}
TINY_NETWORKS: Recipe = {"epochs": 2, "latent": 16, "encoder": "64", "decoder": "64"}

# Short runs show the AVAE's effect only with a small σ² and a sampled x̃.
SHORT_AVAE: Recipe = {"sigma2": 0.1, "decoder_noise": True, "batch_norm": True}
AVAE_SMOKE: Recipe = SHORT_AVAE | SMOKE_SIZES | TINY_NETWORKS | {"attack_steps": 5}
AVAE_QUICK: Recipe = SHORT_AVAE | QUICK_SIZES | {"epochs": 16}
AVAE_PAPER: Recipe = {
    "lr": FloatDistribution(2.5e-5, 4e-4, log=True),  # the first point is the authors' 1e-4
    "epochs": 130,  # about their 102,000 steps
    "encoder": "200x200x200x200",
    "decoder": "200x200x200x200",
    "attack_steps": 40,
}

SIGMA2_GRID = [30, 10, 3, 1, 0.3, 0.1]
"""For logits, whose largest variance on MNIST is about 700. On plain pixels it is about 5."""

LOGITS: Recipe = {"preprocessing": "logit", "lr_schedule": "cosine"}
LOGIT_SMOKE: Recipe = LOGITS | SMOKE_SIZES | {"epochs": 2, "latent": 16}
LOGIT_QUICK: Recipe = LOGITS | QUICK_SIZES | {"epochs": 30, "latent": 64}
LOGIT_PAPER: Recipe = LOGITS | {"train_size": 55_000, "val_size": 5000, "latent": 200, "batch_size": 256}

DEEP_SMOKE: Recipe = LOGIT_SMOKE | TINY_NETWORKS
DEEP_QUICK: Recipe = LOGIT_QUICK | {"encoder": "256x256", "decoder": "256x256"}
DEEP_PAPER: Recipe = LOGIT_PAPER | {
    "lr": FloatDistribution(1 / 3000, 3e-3, log=True),
    "epochs": 240,  # an hour on two cores for one seed and one rate
    "encoder": "1024x512",
    "decoder": "512x1024",
}
