"""Every built-in sweep through the command, and what is particular to the σ² and comparison sweeps."""

import json
import re
from base64 import b64decode
from pathlib import Path

import pytest
import torch

import trainables
from search_spaces.catalogue import BUILT_IN, find_sweep
from study.planning.planner import make_plan
from tests.study.commands import launch, run
from trainables.data.preprocessing import Logit
from trainables.errors import BadInput

TESTED_APART = {"sweep_rho", "sweep_rho_sigma2", "sweep_sigma2", "compare_vaes", "sweep_alpha"}


LONGEST = {"compare_contrastive", "sweep_tau"}
OTHERS = [
    pytest.param(name, marks=pytest.mark.soak if name in LONGEST else pytest.mark.slow)
    for name in sorted(BUILT_IN.keys() - TESTED_APART)
]


@pytest.mark.parametrize("name", OTHERS)
def test_the_other_sweeps_answer_at_smoke_scale(tmp_path, name):
    study = launch(name, "--scale", "smoke", "--confirm-seeds", 2, "--audit-size", 0, cwd=tmp_path)
    assert {row["state"] for row in study.rows} == {"complete"}
    assert study.answer["margins"]
    study.assert_mlflow_agrees()


@pytest.mark.slow
def test_a_sigma2_study_is_ranked_by_elbo_and_its_report_has_the_papers_columns_and_the_theory(tmp_path):
    study = launch("sweep_sigma2", "--scale", "smoke", "--set", "sigma2=1,100", "--confirm-seeds", 2, cwd=tmp_path)
    study.assert_mlflow_agrees()
    on_axis = [row for row in study.rows if row["stage"] == "search" and not row["baseline"]]
    assert study.answer["best"]["params"]["sigma2"] == max(on_axis, key=lambda row: row["val/elbo"])["sigma2"]
    assert not [key for key in study.rows[0] if "robust" in key]
    assert "robust" not in study.verdict

    report, row = Path(study.answer["report"]).read_text(), study.rows[0]
    assert "<th>ELBO</th><th>σ²-tuned ELBO</th><th>tuned σ²</th><th>collapse %</th><th>KL</th>" in report
    assert (
        "<td>{train/elbo:.1f}</td><td>{train/tuned_elbo:.1f}</td><td>{train/tuned_sigma2:.3f}</td>".format(**row)
        in report
    )
    assert b"linear theory" in b64decode(re.findall(r'svg\+xml;base64,([^"]+)', report)[1])
    assert re.findall(r'class="pixels" alt="(\w+)"', report) == ["drift", "reconstructions", "samples"] * 3


def test_a_dry_run_predicts_collapse_from_the_spectrum(tmp_path, digits):
    command = ["launch", "sweep_sigma2", "--scale", "smoke", "--set", "sigma2=1,200,1000", "--dry-run"]
    y = Logit.observe(digits, "train", slice(None)).y.flatten(1).double()
    percent = 100 * (torch.linalg.eigvalsh(y.T.cov(correction=0))[-16:] <= 200).double().mean().item()
    assert 0 < percent < 100
    assert f"0% at sigma2=1, {percent:.0f}% at sigma2=200, 100% at sigma2=1000" in run(*command, cwd=tmp_path).stdout
    assert (
        json.loads(run(*command, "--json", cwd=tmp_path).stdout)["predicted_collapse_percent"]["sigma2=200"] == percent
    )


@pytest.mark.slow
def test_a_comparison_and_post_training_of_its_vae(tmp_path):
    command = ["compare_vaes", "--scale", "smoke", "--data", "color-digits"]
    study = launch(*command, "--confirm-seeds", 2, "--audit-size", 0, cwd=tmp_path)
    study.assert_mlflow_agrees()
    assert {m["arm"] for m in study.answer["margins"]} == {f"method={m}" for m in ("avae", "se", "se_avae", "avae_ss")}
    assert all(row["seconds"] > 0 and row["val/color/clean_accuracy"] > 0 for row in study.rows)
    assert "<th>color robust</th>" in Path(study.answer["report"]).read_text()

    vae = next(row for row in study.rows if row["method"] == "vae")
    named = Path(vae["checkpoint"]).rename(tmp_path / "my vae, ２:final.safetensors")
    only = ["--set", "method=avae_ss", "--set", "baselines=none", "--set", f"init={named.name}", "--no-confirm"]
    post = launch(*command, *only, "--name", "post", cwd=tmp_path)
    assert len(post.ledger.records[0].curve) == 1, "the first phase is skipped"
    base, trained = (trainables.load(path).method for path in (named, post.answer["best"]["checkpoint"]))
    torch.testing.assert_close(trained.decoder.state_dict(), base.decoder.state_dict(), rtol=0, atol=0)
    assert not torch.equal(trained.encoder[1].weight, base.encoder[1].weight)


def test_a_named_checkpoint_brings_its_architecture_and_must_fit(smoke, tmp_path):
    def plan(*typed, sweep="compare_vaes", init=smoke.rows[1]["checkpoint"], **flags):
        return make_plan(*find_sweep(sweep), typed=[f"init={init}", *typed], **flags)

    assert (plan().definition.value("encoder"), plan("latent=16").definition.value("latent")) == ("64", 16)
    assert smoke.folder.name not in str(plan().definition)
    for typed, flags, message in [
        (["latent=8"], {}, "latent=8 contradicts init, which has latent=16"),
        ([], {"data": "color-digits"}, "is for images of shape"),
        ([], {"init": tmp_path / "absent"}, "cannot read the checkpoint"),
        (["init=another"], {}, "init names one file"),
    ]:
        with pytest.raises(BadInput, match=message):
            plan(*typed, **flags)


@pytest.mark.soak
def test_at_quick_scale_collapse_never_falls_as_sigma2_rises_and_the_elbo_peaks_between_the_ends(tmp_path):
    study = launch("sweep_sigma2", "--seeds", 1, "--trials", 1, "--no-confirm", cwd=tmp_path)
    rows = sorted((row for row in study.rows if not row["baseline"]), key=lambda row: row["sigma2"])
    collapse = [row["val/collapse_percent"] for row in rows]
    assert collapse == sorted(collapse)
    assert collapse[-1] > collapse[0] + 50
    assert rows[0]["sigma2"] < study.answer["best"]["params"]["sigma2"] < rows[-1]["sigma2"]


@pytest.mark.slow
def test_under_the_elbo_a_diverged_trial_sorts_last_in_mlflow(tmp_path):
    settings = ["--set", "lr=2e-3,1e6", "--set", "sigma2=1", "--set", "baselines=none"]
    study = launch("sweep_sigma2", "--scale", "smoke", *settings, "--seeds", 1, "--no-confirm", cwd=tmp_path)
    study.assert_mlflow_agrees()
    assert study.answer["best"]["params"]["lr"] == 2e-3
    best_first = study.runs(order_by=["metrics.`val/elbo` DESC"])
    assert [run.data.tags.get("state") for run in best_first] == ["complete", "diverged", None]
