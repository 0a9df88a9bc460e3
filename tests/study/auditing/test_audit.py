"""The audit, the registry, and the checkpoints that a study keeps."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import trainables
from tests.study.commands import SMOKE, SWEEPS, launch, run
from tests.trainables.datasets import write_folders

WITHOUT_THE_PACKAGE = """
import sys
sys.modules.update(dict.fromkeys(["study", "trainables", "search_spaces"]))
import json, mlflow, torch
model = mlflow.pytorch.load_model(sys.argv[1])
x = torch.rand(7, 1, 28, 28, generator=torch.Generator().manual_seed(0))
print(json.dumps([model(x).tolist(), model(x[:1]).tolist()]))
"""


def test_the_winners_checkpoint_is_audited_and_its_worst_case_is_everywhere(smoke):
    audit, best = smoke.answer["audit"], smoke.answer["best"]
    assert (audit["trial"], audit["images"], audit["passed"]) == (best["trial"], 50, True)
    assert {"pgd-strong", "autoattack", "square", "transfer"} <= audit["accuracies"].keys()
    assert audit["worst_case"] <= min(audit["accuracies"].values())
    assert f"PGD {audit['accuracies']['pgd']:.3f}, worst case {audit['worst_case']:.3f}" in smoke.verdict
    worst_cases = {row["trial"]: row["test/worst_case_accuracy"] for row in smoke.rows}
    audited = {found["trial"]: found["worst_case"] for found in (audit, smoke.answer["other_audits"]["vae"])}
    assert worst_cases == dict.fromkeys(range(12)) | audited
    assert list(audit["curves"]) == list(dict.fromkeys(row["arm"] for row in smoke.rows if row["round"]))
    report = Path(smoke.answer["report"]).read_text()
    assert "in the L∞ ball of radius 0.1." in report
    assert 'alt="accuracy against the radius"' in report
    assert 'alt="clean and attacked images with their predictions"' in report


def test_the_baseline_meets_the_same_attacks_and_is_not_registered(smoke):
    ((arm, audit),) = smoke.answer["other_audits"].items()
    assert (arm, smoke.rows[audit["trial"]]["arm"], audit["images"]) == ("vae", "vae", 50)
    assert audit["settings"] == smoke.answer["audit"]["settings"]
    assert f"The same audit of vae: clean {audit['accuracies']['clean']:.3f}" in smoke.verdict
    assert "The other sides of the claims" in Path(smoke.answer["report"]).read_text()
    assert [version.tags["trial"] for version in smoke.client.search_model_versions()] == [
        str(smoke.answer["best"]["trial"])
    ]


def test_the_registered_model_has_its_lineage_and_loads_without_this_package(smoke, tmp_path):
    row, version = (
        smoke.rows[smoke.answer["best"]["trial"]],
        smoke.client.get_model_version_by_alias("sweep_rho-smoke", "best"),
    )
    assert (smoke.answer["model"], version.run_id) == ("models:/sweep_rho-smoke@best", row["mlflow_run_id"])
    assert float(version.tags["worst_case_accuracy"]) == row["test/worst_case_accuracy"]
    assert version.tags["threat_model"] == "L-infinity, eps 0.1, white box, images in 0..1"
    assert json.loads(version.tags["params"]) == smoke.answer["best"]["params"]
    assert version.tags["data_fingerprint"] == smoke.ledger.definition.data_fingerprint
    assert {"clean_accuracy", "versions", "commit", "configuration"} <= version.tags.keys()

    env = {"MLFLOW_TRACKING_URI": smoke.answer["tracking_uri"], "MLFLOW_ALLOW_MODEL_CODE_EXECUTION": "false"}
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, smoke.answer["model"]]
    loaded = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
    expected = trainables.load(row["checkpoint"])(torch.rand(7, 1, 28, 28, generator=torch.Generator().manual_seed(0)))
    torch.testing.assert_close(list(map(torch.tensor, json.loads(loaded.stdout))), [expected, expected[:1]])


@pytest.mark.slow
def test_a_masked_model_that_tops_a_sweep_is_flagged_and_not_registered(tmp_path):
    study = launch(SWEEPS / "masked.py", cwd=tmp_path)
    assert study.answer["best"]["params"]["trick"] == "rounds"
    assert study.answer["audit"]["worst_case"] < study.answer["audit"]["accuracies"]["pgd"] - 0.3
    assert "checks for gradient masking" in study.verdict
    assert all("checks for gradient masking" in (study.folder / f"table.{kind}").read_text() for kind in ("csv", "tex"))
    assert study.answer["model"] is None
    assert study.client.search_registered_models() == []
    assert not list(study.folder.glob("models/*"))
    study.assert_mlflow_agrees()


@pytest.mark.slow
def test_a_collapsed_model_is_called_so(tmp_path):
    study = launch(SWEEPS / "masked.py", "--set", "trick=collapses", cwd=tmp_path, status=1)
    assert "No answer: every configuration on the axis is at chance" in study.verdict
    assert study.client.search_registered_models() == []
    evaluated = run("evaluate", study.rows[0]["checkpoint"], "--attack", "fgsm", cwd=tmp_path)
    assert "fgsm              L∞ 0.2        0.100" in evaluated.stdout, "it finds the user's file itself"


@pytest.mark.slow
def test_a_larger_audit_updates_the_one_registered_version(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    for size in (50, 60):
        study = launch(*SMOKE, "--audit-size", size, cwd=tmp_path)
        assert [version.tags["audited_images"] for version in study.client.search_model_versions()] == [str(size)]
    study.assert_mlflow_agrees()


def test_the_dry_run_estimates_the_disk(smoke, tmp_path):
    estimate = json.loads(run("launch", *SMOKE, "--dry-run", "--json", cwd=tmp_path).stdout)["disk_bytes"]
    assert estimate == pytest.approx(
        sum(f.stat().st_size for f in smoke.folder.parent.rglob("*") if f.is_file()), rel=0.2
    )


@pytest.mark.slow
def test_a_users_two_class_folder_of_oblong_images_is_audited_registered_and_evaluated(tmp_path):
    write_folders(tmp_path / "my pets/train", {"=chat <noir>": 40}, first=20)
    write_folders(tmp_path / "my pets/train", {"chien blanc": 60}, first=180)
    # So small a radius that every image survives, and meets every attack to its end.
    flags = [
        "--data",
        "my pets",
        "--set",
        "gamma=1",
        "--set",
        "eps=1e-4",
        "--set",
        "baselines=none",
        "--confirm-seeds",
        1,
    ]
    study = launch("sweep_gamma", "--scale", "smoke", *flags, cwd=tmp_path)
    assert (study.answer["audit"]["worst_case"], study.answer["model"]) == (1, "models:/sweep_gamma-smoke-my-pets@best")
    assert "<td>=chat &lt;noir&gt;</td><td>26</td><td>6</td><td>8</td>" in Path(study.answer["report"]).read_text()
    evaluated = run(
        "evaluate", study.folder, "--attack", "color,spatial,autoattack", "--images", 2, cwd=tmp_path.parent
    )
    assert "autoattack-custom L∞ 0.0001     1.000" in evaluated.stdout, evaluated.stderr


@pytest.mark.slow
def test_a_collapsed_one_step_model_does_not_win_and_the_audit_names_it(tmp_path):
    settings = "network=conv encoder=16x32 epochs=40 batch_size=50 lr=0.01 lr_warmup=0.3 eps=0.3 train_eps=0.3"
    settings += " train_attack_noise=0 train_attack_reach=1 train_attack_steps=1,3 score_at=last baselines=none"
    flags = ["--scale", "smoke", "--trials", 2, "--no-confirm", *(f"--set={setting}" for setting in settings.split())]
    study = launch("sweep_fast_at", *flags, cwd=tmp_path)
    one_step, three_steps = sorted(study.rows, key=lambda row: row["train_attack_steps"])
    assert study.answer["best"]["checkpoint"] == three_steps["checkpoint"]

    done = run("evaluate", one_step["checkpoint"], "--audit", "--images", 30, "--json", cwd=tmp_path)
    answer = json.loads(done.stdout)
    assert answer["audit"]["accuracies"]["fgsm"] > 0.6 > 0.1 > answer["audit"]["accuracies"]["pgd"]
    assert not answer["audit"]["passed"]
    assert "It has collapsed: it resists one step" in " ".join(answer["verdict"])
