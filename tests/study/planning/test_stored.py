"""A stored study goes on under its own definition, whatever a later release has changed."""

import os
import re
import sys
from dataclasses import dataclass, replace

import pytest
from optuna.distributions import FloatDistribution

import search_spaces.sweep_rho
from search_spaces import Arm
from study.storage.ledger import Ledger
from tests.stores.archives import EXPECTED, unpack
from tests.study.commands import launch
from tests.study.made_up import Launcher, peak_at_09
from trainables import load
from trainables.checkpoint import read_description
from trainables.config import added
from trainables.errors import BadInput
from trainables.methods import AVAE, VAE

COMMAND = "sweep_rho --scale smoke --trials 1"


def change_the_recipe(monkeypatch):
    sweep = search_spaces.sweep_rho.sweep_rho
    smoke = sweep.scales["smoke"]
    settings = {**smoke.settings, "rho": [0.1], "epochs": 9, "val_size": 50, "lr": 0.1, "eps": 0.3}
    later = replace(
        sweep,
        baselines=[Arm(VAE, {"latent": 2}), Arm(AVAE, {"rho": 0.2}, "new")],
        objective="clean_accuracy",
        scales={"smoke": replace(smoke, seeds=5, settings=settings | {"sigma2": FloatDistribution(0.1, 1)})},
    )
    monkeypatch.setattr(search_spaces.sweep_rho, "sweep_rho", later)


def test_a_changed_recipe_changes_no_stored_study_and_what_the_user_changes_is_refused(tmp_path, monkeypatch):
    go = Launcher(tmp_path)
    first = go.command(f"{COMMAND} --set latent=8", peak_at_09)
    change_the_recipe(monkeypatch)
    assert go.command(f"{COMMAND} --set latent=8", peak_at_09) == []
    more = go.command(f"{COMMAND} --set latent=8 --seeds 2 --set rho=0.7", peak_at_09)
    assert [slot.configuration for slot in more[:2]] == [slot.configuration for slot in first[:2]]
    assert {slot.configuration.params["epochs"] for slot in more} == {2}
    for flags, difference in [("--set latent=8 --set epochs=9", "epochs was 2, now 9"), ("", "latent was 8, now 16")]:
        with pytest.raises(BadInput, match=difference):
            go.command(f"{COMMAND} {flags}", peak_at_09)
    assert {slot.configuration.params["epochs"] for slot in go.command(f"{COMMAND} --name new", peak_at_09)} == {9}


def test_a_changed_recipe_changes_neither_a_stored_race_nor_its_budget(tmp_path, monkeypatch):
    go = Launcher(tmp_path)
    go.command("sweep_rho --scale smoke --no-confirm", peak_at_09)
    change_the_recipe(monkeypatch)
    assert go.command("sweep_rho --scale smoke --no-confirm", peak_at_09) == []
    (added_arm,) = go.command("sweep_rho --scale smoke --no-confirm --set rho=0.7", peak_at_09)
    assert (added_arm.configuration.arm, added_arm.configuration.params["epochs"]) == ("rho=0.7", 2)


@pytest.mark.parametrize("name", ["finished", "extended"])
def test_a_study_of_format_1_extends_under_a_changed_recipe_and_a_new_parameter(name, tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(AVAE.Config):
        dropout: float = added(0.5, earlier=0.0)

    stored = Ledger(unpack(name, tmp_path))
    change_the_recipe(monkeypatch)
    monkeypatch.setattr(AVAE, "Config", Later)
    command = re.sub(r"--set rho=\S+", "", " ".join(map(str, EXPECTED[name]["arguments"])))
    ran = Launcher(tmp_path / "results").command(f"{command} --set rho=0.123 --no-confirm", peak_at_09)
    old, (new,) = stored.records[0].slot.configuration, {slot.configuration.name: slot for slot in ran}.values()
    assert new.configuration.params == old.params | {
        "rho": 0.123,
        "dropout": 0.0,
        "attack": "pgd",
        "probe_penalty": "0.0001",
        "norm": "linf",
        "image_size": 0,
        "init": "none",
        "score_at": "last",
        "weight_average": 0,
    }
    assert load(stored.checkpoint(0)).method.config.dropout == 0
    assert Ledger(stored.folder).records[: len(stored.records)] == stored.records


LATER_RELEASE = """
from dataclasses import dataclass
from trainables.config import added
from trainables.methods import AVAE

@dataclass(frozen=True, kw_only=True)
class Later(AVAE.Config):
    dropout: float = added(0.5, earlier=0.0)

AVAE.Config = Later
"""


@pytest.mark.slow
def test_through_the_command_a_new_parameter_reaches_the_workers_with_its_earlier_value(tmp_path):
    (tmp_path / "later").mkdir()
    (tmp_path / "later/sitecustomize.py").write_text(LATER_RELEASE)
    unpack("extended", tmp_path)
    path = os.pathsep.join([str(tmp_path / "later"), *sys.path])
    study = launch(*EXPECTED["extended"]["arguments"], "--seeds", 2, cwd=tmp_path, env={"PYTHONPATH": path})
    assert {row["state"] for row in study.rows} == {"complete"}
    assert read_description(study.rows[-1]["checkpoint"])["params"]["dropout"] == 0
