"""python -m study.evaluate."""

import json
import os
import shutil
import signal

import pytest

from tests.study.commands import SMOKE, launch, refusal, run, started, wait_until


@pytest.fixture
def copied(smoke, tmp_path):
    """The smoke study, in the default store of `tmp_path`."""
    return shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)


def evaluate(*args, cwd):
    finished = run("evaluate", *args, "--json", cwd=cwd)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)["results"], finished.stderr


@pytest.mark.slow
def test_a_studys_finalists_at_two_radii_reach_the_table_and_mlflow(copied, tmp_path):
    study = launch(*SMOKE, cwd=tmp_path)
    command = [copied.name, "--attack", "FGSM,cw_linf", "--attack", "cw-l2", "--eps", "0.1", "--eps", "8/255"]
    lines, _ = evaluate(*command, cwd=tmp_path)
    best = study.rows[study.answer["best"]["trial"]]
    assert [line["arm"] for line in lines if line["attack"] == "clean"] == list(study.answer["audit"]["curves"])
    found = {(line["attack"], line["eps"]): line for line in lines if line["trial"] == best["trial"]}
    assert found["clean", None]["accuracy"] == best["test/clean_accuracy"]
    assert all(line["images"] == 200 and line["low"] <= line["accuracy"] < line["high"] for line in lines)
    for eps in (0.1, 8 / 255):
        assert found["worst-case", eps]["accuracy"] <= min(found[name, eps]["accuracy"] for name in ("fgsm", "cw-linf"))
    assert found["fgsm", 0.1]["accuracy"] < found["fgsm", 8 / 255]["accuracy"] < found["cw-l2", 0.1]["accuracy"]
    assert found["cw-l2", 0.1]["details"]["median_distance"] > 0.1

    logged = study.client.get_run(best["mlflow_run_id"]).data.metrics
    assert logged["evaluate/digits/n_200/fgsm/eps_0.1"] == found["fgsm", 0.1]["accuracy"]
    assert logged["evaluate/digits/n_200/fgsm/eps_0.0313725"] == found["fgsm", 8 / 255]["accuracy"]
    again = run("evaluate", *command, cwd=tmp_path)
    assert again.stderr == "", "nothing is left to attack"
    assert (
        "fgsm              L∞ 0.1        {accuracy:.3f}     {low:.3f} to {high:.3f}  200".format(**found["fgsm", 0.1])
        in again.stdout
    )


@pytest.mark.slow
def test_a_lone_checkpoint_goes_on_after_an_interrupt(smoke, tmp_path):
    shutil.copy(smoke.answer["best"]["checkpoint"], tmp_path / "mine.safetensors")
    command, slices = (
        ["mine.safetensors", "--attack", "spatial,one-pixel", "--data", "digits", "--images", 150],
        tmp_path / "results/.attacks",
    )
    with started("study.evaluate", *command, cwd=tmp_path) as process:
        wait_until(lambda: list(slices.glob("*.json")))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    done = {file: file.stat().st_mtime_ns for file in slices.glob("*.json")}
    lines, said = evaluate(*command, cwd=tmp_path)
    assert said.startswith(f"{8 - len(done)} of 8 slices")
    assert all(file.stat().st_mtime_ns == written for file, written in done.items())
    assert [line["attack"] for line in lines] == ["clean", "spatial", "one-pixel"], "neither is in a worst case"
    assert lines[1]["accuracy"] < lines[2]["accuracy"] < lines[0]["accuracy"]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("sweep_rho-smoke --attack autoatack", "nearest is 'autoattack'"),
        ("sweep_rho-smoke --eps 8", "did you mean 8/255"),
        ("sweep_rho-smoke --eps 0:1", "list the radii"),
        ("sweep_rho-smoke --attack color", "three channels"),
        ("sweep_rho-smoke --data color-digits", "shape (1, 28, 28) in 10 classes"),
        ("sweep_rho", "nearest is 'sweep_rho-smoke'"),
        ("cut.safetensors", "cut.safetensors is cut short"),
    ],
)
def test_bad_input(copied, tmp_path, args, expected):
    (tmp_path / "cut.safetensors").write_bytes((copied / "checkpoints/trial-0.safetensors").read_bytes()[:-9])
    assert expected in refusal("evaluate", *args.split(), cwd=tmp_path)
