"""Small configurations of every built-in method, and the devices to run them on."""

import pytest
import torch

from trainables.method import METHODS
from trainables.methods.contrastive import Contrastive

SMALL = {"epochs": 3, "lr": 3e-3, "attack_steps": 3, "latent": 16, "encoder": "64", "decoder": "64"}
SMALL |= {"sigma2": 0.1, "batch_norm": True, "decoder_noise": True, "post_epochs": 1, "train_attack_steps": 2}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]

BUILT_IN = [name for name, method in METHODS.items() if method.is_built_in()]
LINEAR = {"encoder": "none", "lr": 0.02}
CONTRASTIVE = {"network": "conv", "encoder": "4x8x16", "head": 32, "optimizer": "adam", "lr": 0.01, "batch_size": 64}
CONTRASTIVE |= {"crop": 0.6, "temperature": 0.2, "train_eps": 0.1, "train_attack_steps": 1, "cluster_weight": 0}
IN_L2 = {"norm": "l2", "eps": 1.0, "train_eps": 1.0}
SUPERVISED = {"encoder": "8x16x16", "lr": 0.01, "train_attack_steps": 1}
ASYMMETRIC = CONTRASTIVE | {"alpha_schedule": "cosine", "alpha_warmup": 0.4, "tau": 0.01, "beta": 0.2}
CASES = {name: (name, CONTRASTIVE if issubclass(METHODS[name], Contrastive) else {}) for name in BUILT_IN} | {
    "advcl": ("advcl", ASYMMETRIC | {"cluster_weight": 0.2, "cluster_epochs": 1, "optimizer": "sgd", "lr": 0.2}),
    "rocl": ("rocl", ASYMMETRIC | {"variant": "rocl", "optimizer": "lars", "lr": 10.0}),
    "supervised": ("supervised", SUPERVISED | {"augment": True}),
    "pgd_at": ("pgd_at", SUPERVISED | IN_L2),
    "trades": ("trades", SUPERVISED | {"weight_average": 0.9, "beta": 1}),
    "fare": ("fare", CONTRASTIVE | {"teacher_epochs": 1, "teacher_lr": 0.01, "epochs": 2}),
    "deacl": ("deacl", CONTRASTIVE | {"teacher_epochs": 1, "teacher_lr": 0.01, "epochs": 2, **IN_L2}),
    "simclr, alf": ("simclr", CONTRASTIVE | {"protocol": "alf", "finetune_epochs": 2, "eps": 0.02, "attack_steps": 1}),
    "linear_vae": ("linear_vae", LINEAR),
    "linear_vae, sampled": ("linear_vae", LINEAR | {"sampled_elbo": True, "learn_sigma2": True}),
    "linear_vae, deep encoder": ("linear_vae", {"lr": 0.02, "preprocessing": "logit", "sigma2": 1.0}),
    "vae, logits": (
        "vae",
        {"preprocessing": "logit", "sigma2": 1.0, "learn_sigma2": True, "kl_warmup": 1.5, "lr_schedule": "cosine"},
    ),
    "avae, conv": ("avae", {"network": "conv", "encoder": "8x16", "decoder": "8x4", "decoder_batch_norm": True}),
}


def on(device, data):
    return data.to(torch.device(device, 0) if device == "cuda" else device)


def small(name, **changes):
    method, own = CASES[name]
    return {key: value for key, value in (SMALL | own | changes).items() if key in METHODS[method].parameters_by_name()}


def curve(*updates):
    return [(point.epoch, point.metrics) for update in updates for point in update.points]
