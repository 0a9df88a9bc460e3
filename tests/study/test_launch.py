"""A whole study, through the command."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import foolbox
import numpy as np
import optuna
import pytest
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy import stats

import trainables
from search_spaces.recipes import QUICK_SIZES
from tests.study.commands import SMOKE, launch, run
from trainables.data.named import load_data
from trainables.data.splits import as_float
from trainables.per_image import from_text


def test_listing_shows_each_question_without_loading_any_large_library(tmp_path):
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "study.launch"], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.search(r"^sweep_rho +Which coupling strength", listing.stdout, re.M)
    imported = {line.rpartition("|")[2].strip() for line in listing.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "ray", "optuna", "mlflow", "pydantic"}


def test_a_dry_run_shows_the_plan_and_touches_neither_ray_nor_the_disk(tmp_path):
    dry = run("launch", "sweep_rho", "--dry-run", "--seeds", "3", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert dry.returncode == 0
    assert "48 search (configurations: 16, seeds: 3) + 9 to 36 confirm" in dry.stdout
    assert not re.search(r"\| +(ray|mlflow)$", dry.stderr, re.M)
    assert list(tmp_path.iterdir()) == []


def test_the_output_opens_with_the_plan_and_has_no_library_chatter(smoke):
    lines = smoke.stderr.splitlines()
    assert lines[0].endswith("most robust?")
    assert [line.split()[0] for line in lines[1:5]] == ["study", "data", "trials", "hardware"]
    assert not re.search(r"INFO|WARN|Warning|pid=|Trial status|[╭│]", smoke.stderr)


def test_everything_is_in_the_one_store(smoke):
    assert [path.name for path in smoke.folder.parents[1].iterdir()] == ["results"]
    assert smoke.folder.name == smoke.answer["study"] == "sweep_rho-smoke"
    assert str(smoke.folder.parents[1].name) not in smoke.ledger.log.read_text()


def test_the_table_has_a_row_per_trial_and_test_scores_on_confirm_rows_only(smoke):
    search, confirm = ([row for row in smoke.rows if row["stage"] == stage] for stage in ("search", "confirm"))
    assert [(row["method"], row["rho"]) for row in search] == [("avae", 0.5), ("vae", None), ("avae", 0.95)]
    assert len(confirm) == 9
    assert {row["state"] for row in smoke.rows} == {"complete"}
    assert {row["seed"] for row in search}.isdisjoint(row["seed"] for row in confirm)
    assert all(row[key] is None for row in search for key in row if key.startswith("test/"))
    assert all(0 <= row["test/robust_accuracy"] < row["test/clean_accuracy"] <= 1 for row in confirm)
    assert all(Path(row["checkpoint"]).is_absolute() and Path(row["checkpoint"]).is_file() for row in smoke.rows)


def test_the_winner_comes_from_validation_and_its_interval_covers_seeds_and_images(smoke):
    arms = [row for row in smoke.rows if row["stage"] == "search" and row["method"] == "avae"]
    winner = max(arms, key=lambda row: (row["val/robust_accuracy"], row["val/clean_accuracy"]))
    assert smoke.answer["best"]["params"]["rho"] == winner["rho"]
    ours, theirs = (
        [row["test/robust_accuracy"] for row in smoke.rows if row["round"] and row["arm"] == arm]
        for arm in (winner["arm"], "vae")
    )
    (margin,) = smoke.answer["margins"]
    assert margin["mean"] == pytest.approx(fmean(ours) - fmean(theirs))

    flags = {arm: [] for arm in (winner["arm"], "vae")}
    for record in smoke.ledger.records:
        if record.slot.round and record.slot.configuration.arm in flags:
            flags[record.slot.configuration.arm].append(from_text(record.per_image["test/robust_accuracy"]))
    assert np.mean(flags[winner["arm"]], axis=1) == pytest.approx(ours)
    between_seeds = np.cov(np.subtract(*flags.values()))[np.triu_indices(3, 1)].mean()
    over_seeds = stats.t.isf(0.02, 2) * stats.sem(np.subtract(ours, theirs))  # The first look has 4% of the 5%.
    over_images = stats.t.isf(0.02, 199) * (max(between_seeds, 0) / 200) ** 0.5
    assert (margin["high"] - margin["low"]) / 2 == pytest.approx(np.hypot(over_seeds, over_images))


def test_the_best_checkpoint_downloads_from_mlflow_and_scores_as_recorded(smoke, digits, tmp_path):
    row = smoke.rows[smoke.answer["best"]["trial"]]
    assert (row["stage"], row["checkpoint"]) == ("confirm", smoke.answer["best"]["checkpoint"])
    name = Path(row["checkpoint"]).name
    model = trainables.load(smoke.client.download_artifacts(row["mlflow_run_id"], name, str(tmp_path)))
    with torch.no_grad():
        right = model(as_float(digits.test.images)).argmax(1) == digits.test.labels["class"]
    assert right.sum().item() / 200 == row["test/clean_accuracy"]
    assert model.encoder(as_float(digits.test.images)).shape == (200, row["latent"])


def test_mlflow_mirrors_the_table_and_holds_the_verdict(smoke):
    smoke.assert_mlflow_agrees()
    assert smoke.client.get_experiment_by_name("sweep_rho-smoke")
    (summary,) = [run for run in smoke.runs() if run.info.run_name == "summary"]
    assert summary.data.tags["mlflow.note.content"].startswith(smoke.answer["verdict"][0])
    assert [file.path for file in smoke.client.list_artifacts(summary.info.run_id)] == [
        "figures",
        "report.html",
        "table.csv",
        "table.tex",
    ]


def test_optuna_holds_the_search_and_never_the_confirm_stage(smoke):
    storage = JournalStorage(JournalFileBackend(str(smoke.folder / "optuna.journal")))
    trials = optuna.load_study(study_name="sweep_rho-smoke", storage=storage).trials
    assert [(trial.params["rho"], trial.value) for trial in trials] == [
        (row["rho"], row["val/robust_accuracy"]) for row in smoke.rows[:3] if not row["baseline"]
    ]


def test_the_report_is_rebuilt_from_a_moved_store_without_training(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    (report := tmp_path / "results" / smoke.folder.name / "report.html").unlink()
    rebuilt = run("report", smoke.folder.name, "--pdf", cwd=tmp_path)
    assert rebuilt.returncode == 0
    *verdict, offer = [line for line in rebuilt.stdout.splitlines() if line[:1].strip()]
    assert verdict == smoke.answer["verdict"]
    assert offer.startswith("To train the winner alone for longer")
    figures = [path.stem for path in sorted(smoke.folder.glob("figures/*.svg"))]
    assert [path.stem for path in sorted(report.parent.glob("figures/*.pdf"))] == figures != []
    assert f"checkpoint {tmp_path}" in rebuilt.stdout
    assert report.read_text() == Path(smoke.answer["report"]).read_text()


def test_launching_a_finished_study_starts_no_ray_and_rebuilds_a_lost_mlflow(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    again = launch(*SMOKE, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert not re.search(r"\| +ray$", again.stderr, re.M)
    assert again.answer["verdict"] == smoke.answer["verdict"]
    assert [record.attempts for record in again.ledger.records] == [1] * 12
    again.assert_mlflow_agrees()


@pytest.mark.soak
def test_the_default_sweep_finds_a_real_effect(tmp_path):
    answer = launch("sweep_rho", cwd=tmp_path).answer
    assert answer["best"]["params"]["rho"] >= 0.9
    assert answer["scores"]["test/clean_accuracy"] >= 0.85
    (margin,) = answer["margins"]
    assert margin["mean"] >= 0.20
    assert margin["low"] > 0
    assert answer["scores"]["test/worst_case_accuracy"] >= 0.35
    assert answer["model"] == "models:/sweep_rho@best"
    assert answer["references"]["pixels"]["robust_accuracy"] > 0.5

    model, test = trainables.load(answer["best"]["checkpoint"]), load_data("digits", QUICK_SIZES).test
    torch.manual_seed(0)
    wrapped = foolbox.PyTorchModel(model, (0, 1), "cpu")
    broken = foolbox.attacks.LinfPGD()(wrapped, as_float(test.images), test.first_labels, epsilons=0.1)[2]
    assert (~broken).float().mean() >= answer["best"]["metrics"]["test/robust_accuracy"] - 0.02
