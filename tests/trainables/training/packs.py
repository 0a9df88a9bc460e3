"""Small trials that can share a pack, and how to compare their results."""

import math

import pytest
import torch

from trainables.checkpoint import from_bytes
from trainables.method import METHODS
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

SMALL = {"epochs": 2, "batch_size": 250, "latent": 8, "encoder": "32", "decoder": "32", "attack_steps": 3, "eps": 0.03}
SMALL |= {"batch_norm": True, "decoder_noise": True, "post_epochs": 1, "train_attack_steps": 1, "lr_schedule": "cosine"}
SMALL |= {"probe_penalty": "0.0001"}  # Along a path, rounding in the weights could tip the choice of a probe.
MEMBERS = [(0, {"lr": 2e-3, "rho": 0.5}), (1, {"lr": 4e-3, "sigma2": 0.2}), (0, {"rho": 0.9, "train_eps": 0.05})]
CASES = {name: (name, {}) for name in ("vae", "avae", "se", "se_avae", "avae_ss", "linear_vae")} | {
    "learned sigma2": ("vae", {"preprocessing": "logit", "learn_sigma2": True, "kl_warmup": 1.0, "eval_every": 1}),
    "analytic": ("linear_vae", {"encoder": "none"}),
    "conv": ("avae", {"network": "conv", "encoder": "4x4", "decoder": "4x4"}),
}


def trials(data, case="avae", members=MEMBERS, resume=None, precision="fp32", compile_from=math.inf):
    name, changes = CASES[case]
    made = []
    for n, (seed, own) in enumerate(members):
        params = {key: v for key, v in (SMALL | changes | own).items() if key in METHODS[name].parameters_by_name()}
        assignment = Assignment(
            trial=n, method=name, params=params, seed=seed, score_test=True, compile_from=compile_from
        )
        made.append(Trial(assignment, METHODS, data, resume[n] if resume else None))
        made[-1].precision = precision
    return made


def finish(pack):
    """Each trial's last update."""
    last = {}
    while pack.trials:
        last |= {update.trial: update for update in pack.advance()}
    return [last[n] for n in sorted(last)]


def assert_alike(ours, theirs):
    """Batched products round differently, and Adam turns that into whole steps for the few weights with no slope."""
    assert (ours.state, theirs.state) == ("complete", "complete"), ours.error
    for key, value in theirs.points[-1].metrics.items():
        room = {"abs": 0.021} if key.endswith("accuracy") else {"rel": 2e-3, "abs": 1e-3}
        assert ours.points[-1].metrics[key] == pytest.approx(value, **room), key
    weights = [
        {k: v for k, v in from_bytes(u.checkpoint)[0].items() if k.startswith("method/")} for u in (ours, theirs)
    ]
    gaps = torch.cat([(weights[0][key] - weights[1][key]).abs().flatten().float() for key in weights[1]])
    assert (gaps > 1e-4).float().mean() < 0.01
