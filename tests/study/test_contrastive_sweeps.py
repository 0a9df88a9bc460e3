"""The contrastive sweeps: their plans, their released settings, and launches."""

import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import trainables
from search_spaces import Sweep
from search_spaces.catalogue import find_sweep
from study.planning.distributions import grid_size, points
from study.planning.planner import make_plan
from tests.study.commands import launch
from tests.trainables.datasets import write_table
from trainables.data.splits import Split
from trainables.errors import BadInput
from trainables.hardware import training_precision
from trainables.methods import VAE
from trainables.methods.contrastive import PRETRAINING
from trainables.training.loop import Loop

SWEEPS = ["sweep_gamma", "sweep_tau", "sweep_alpha", "compare_contrastive"]


def plan(sweep, *typed, **flags):
    return make_plan(*find_sweep(sweep), typed=typed, **{"data": "digits"} | flags)


def arms(planned):
    """One configuration of every arm, by its name."""
    others = points(planned.space.nuisance | planned.space.fitted, 1)[0]
    cells = [cell | others for cell in points(planned.space.axis, grid_size(planned.space.axis))]
    found = [
        *map(planned.space.configuration, cells),
        *(planned.space.configuration(cells[0], b) for b in planned.space.baselines),
    ]
    return {configuration.arm.removeprefix("method="): configuration for configuration in found}


def test_paper_scale_has_the_released_settings_and_tunes_every_rate():
    planned = plan("compare_contrastive", scale="paper")
    keys = ("variant", "alpha_schedule", "gamma", "tau", "beta", "optimizer", "epochs")
    assert {arm: tuple(map(c.params.get, keys)) for arm, c in arms(planned).items()} == {
        "advcl": ("advcl", "none", 1, 0, 0, "sgd", 400),
        "advcl_ip": ("advcl", "linear", 1.2, 0, 0, "sgd", 400),
        "advcl_hn": ("advcl", "none", 1, 0.12, 1, "sgd", 400),
        "advcl_ip_hn": ("advcl", "linear", 0.7, 0.1, 1, "sgd", 400),
        "rocl": ("rocl", "none", 1, 0, 0, "lars", 1000),
        "rocl_ip": ("rocl", "constant", 1, 0, 0, "lars", 1000),
        "rocl_hn": ("rocl", "none", 1, 0.12, 1, "lars", 1000),
        "rocl_ip_hn": ("rocl", "constant", 1, 0.12, 1, "lars", 1000),
        **dict.fromkeys(["acl", "dynacl", "simclr"], (*[None] * 5, "lars", 1000)),
    }
    assert all("lr" in planned.space.nuisance_of(arm) for arm in (*planned.space.arms, *planned.space.baselines))


def test_a_setting_overrides_an_arms_released_value_but_turns_on_nothing_that_it_pins_off():
    found = arms(plan("compare_contrastive", "τ=0.01", scale="paper"))
    assert [found[arm].params["tau"] for arm in ("advcl_hn", "rocl_ip_hn", "advcl_ip")] == [0.01, 0.01, 0]


@pytest.mark.slow
@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_resnet_18_step_of_every_paper_arm(sweep):
    planned = plan(sweep, "batch_size=2", "cluster_backbone=none", scale="paper")  # It would be downloaded.
    images = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    data = replace(planned.data, train=Split(images, {"class": torch.arange(2)}), mirrors=True)
    for arm, configuration in arms(planned).items():
        method = planned.methods[configuration.method].create(configuration.params, data.shape, 0)
        loop, before = (
            Loop(method, data, 0, training_precision(images.device)),
            method.backbone.stem.layer.weight.clone(),
        )
        assert method.backbone.features == 512
        loop.steps = loop.phase_starts[PRETRAINING]
        assert np.isfinite(loop.step()["train/loss"]), arm
        assert method.phase == PRETRAINING
        assert 0 < (method.backbone.stem.layer.weight - before).norm() < np.inf, arm


@pytest.mark.parametrize(
    ("sweep", "typed", "message"),
    [
        ("sweep_gamma", "tau=1", "nearest valid value is 0.99"),
        ("sweep_gamma", "alpha_min=0.6", "above alpha_max"),
        ("sweep_gamma", "flip=True", "digits are never flipped"),
        ("sweep_gamma", "encoder=none", "needs an encoder"),
        ("sweep_gamma", "protocol=lp,aff", "protocol defines the score"),
        ("sweep_gamma", "pretrain_data=color-digits", r"shape \(3, 28, 28\)"),
        ("sweep_gamma", "pseudo_labels=absent.npy", "cannot read absent.npy"),
        ("sweep_alpha", "alpha_min=0:0.5", "list the axis values"),
        ("compare_contrastive", "method=advcl_iphn", "nearest is 'advcl_ip_hn'"),
    ],
)
def test_bad_settings_name_their_cause(sweep, typed, message):
    with pytest.raises(BadInput, match=message):
        plan(sweep, typed)


def test_finetuning_is_refused_beside_a_method_that_has_none():
    name, sweep = find_sweep("sweep_gamma")
    with pytest.raises(BadInput, match="vae would not compare"):
        make_plan(
            name, Sweep(question="?", method=sweep.method, axis=sweep.axis, baselines=[VAE]), typed=["protocol=alf"]
        )


def test_pretraining_may_not_see_held_out_images(tmp_path):
    scored, same = (write_table(tmp_path / f"{name}.parquet", [0, 1] * 20, first=n) for n, name in enumerate("ab"))
    with pytest.raises(BadInput, match="of the images that a scores on"):
        plan("sweep_gamma", f"pretrain_data={same}", data=str(scored))


def test_pseudo_labels_follow_the_rows_of_the_users_file_and_are_named_by_content(tmp_path):
    table, file = str(write_table(tmp_path / "set.parquet", [0, 1] * 20)), tmp_path / "Labels, v1.npy"
    np.save(file, np.stack([np.arange(40) % 3 + 5.0, np.arange(40) // 20], 1))
    planned = plan("sweep_gamma", f"pseudo_labels={file}", data=table)
    rows = planned.data.train.images[:, 0, 0, 0].long()
    assert planned.data.pseudo_labels.equal(torch.stack([rows % 3, rows // 20], 1))
    assert file.stem not in str(planned.definition)
    for content, message in [(np.arange(10), "a row of whole"), (np.ones(40) / 2, "whole"), ([{}] * 40, "numpy.save")]:
        np.save(file, content)
        with pytest.raises(BadInput, match=message):
            plan("sweep_gamma", f"pseudo_labels={file}", data=table)


@pytest.mark.slow
def test_the_alpha_study_logs_its_curves_states_the_extra_budget_and_draws_the_trade_off(tmp_path):
    flags = ["--set", "baselines=simclr", "--set", "tau=0.1", "--seeds", 1, "--no-confirm"]
    study = launch("sweep_alpha", "--scale", "smoke", *flags, cwd=tmp_path)
    study.assert_mlflow_agrees()
    assert "3 configurations to another arm's 1" in study.stderr
    assert "over 3 configurations where other arms had 1" in study.verdict
    assert len({row["alpha_knot2"] for row in study.rows if row["alpha_schedule"] == "learned"}) == 3
    alphas, distances, floors = (
        [point.value for point in study.client.get_metric_history(study.rows[0]["mlflow_run_id"], f"train/{key}")]
        for key in ("alpha", "distance", "floor_share")
    )
    assert 0.05 < alphas[0] < alphas[1] < 0.5
    assert distances[0] > distances[1]
    assert len(floors) == 2
    figures = re.findall(r'svg\+xml;base64,([^"]+)', Path(study.answer["report"]).read_text())
    assert b"Pareto front" in b64decode(figures[2])


@pytest.mark.slow
def test_an_encoder_is_pretrained_on_one_table_and_then_finetuned_from_its_checkpoint_on_another(tmp_path):
    for n, name in enumerate(["first", "second", "third"]):
        levels = [*range(30 * n, 30 * n + 30), *range(160 + 30 * n, 190 + 30 * n)]
        write_table(tmp_path / f"{name}.parquet", ["dark"] * 30 + ["light"] * 30, levels=levels)
    np.save(tmp_path / "labels.npy", np.arange(60) % 4)
    command = ["compare_contrastive", "--scale", "smoke", "--set", "baselines=none", "--no-confirm"]
    inputs = ["--data", "second.parquet", "--set", "pretrain_data=first.parquet", "--set", "pseudo_labels=labels.npy"]
    first = launch(*command, *inputs, "--set", "method=advcl_ip", cwd=tmp_path)
    assert [(row["method"], row["alias"], row["pretrain_data"]) for row in first.rows] == [
        ("advcl", "advcl_ip", "first")
    ]
    assert first.rows[0]["train/cluster_error"] > 0

    init = f"init={first.answer['best']['checkpoint']}"
    with pytest.raises(BadInput, match="init has alpha_schedule=linear and the arm method=advcl has none"):
        plan("compare_contrastive", init, "method=advcl", "protocol=alf", data=str(tmp_path / "third.parquet"))
    settings = [
        part for key in (init, "method=advcl_ip", "protocol=alf", "finetune_epochs=20") for part in ("--set", key)
    ]
    second = launch(*command, "--data", "third.parquet", *settings, cwd=tmp_path)
    assert len(second.ledger.records[0].curve) == 20
    before, after = (trainables.load(study.answer["best"]["checkpoint"]) for study in (first, second))
    torch.testing.assert_close(after.method.backbone.state_dict(), before.method.backbone.state_dict(), rtol=0, atol=0)


@pytest.mark.soak
def test_at_quick_scale_gamma_buys_robustness(tmp_path):
    flags = ["--set", "gamma=0.03,1", "--set", "baselines=none", "--seeds", 1, "--trials", 1, "--no-confirm"]
    low, high = launch("sweep_gamma", *flags, cwd=tmp_path).rows
    assert high["val/clean_accuracy"] >= 0.93
    assert high["val/robust_accuracy"] >= max(0.8, low["val/robust_accuracy"] + 0.02)
