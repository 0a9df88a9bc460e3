"""What a study may and may not claim, through the command."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from tests.study.commands import SMOKE, SWEEPS, launch, run


@pytest.mark.slow
def test_lost_seeds_and_a_constant_network_make_no_claim_and_the_exports_say_so(tmp_path):
    study = launch(SWEEPS / "compare_unlucky.py", "--confirm-seeds", 3, cwd=tmp_path)
    assert study.answer["best"]["params"]["fate"] == "diverges"
    assert "; 1 of 3 seeds diverged, and a lost seed counts as 0." in study.answer["verdict"][1]
    assert "so it may not be stable" in study.verdict
    assert "no claim, because for fate=raises, 1 of 3 seeds failed" in study.verdict
    assert "cannot win: fate=constant" in study.verdict
    assert [margin["arm"] for margin in study.answer["margins"]] == ["fate=diverges"]
    assert study.answer["margins"][0]["mean"] < 0, "its other two seeds are the baseline's own"

    with (study.folder / "table.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["arm"]: row["note"] for row in rows} == {
        "fate=constant": "val: 1 of 1 seed ended at chance",
        "fate=diverges": "test: 1 of 3 seeds diverged",
        "fate=raises": "test: 1 of 3 seeds failed",
        "vae": "",
    }
    assert {row["verdict"] for row in rows} == {study.verdict}
    assert r"fate=diverges$^\dagger$ test: 1 of 3 seeds diverged." in (study.folder / "table.tex").read_text()


@pytest.mark.slow
def test_zero_robust_accuracy_everywhere_is_no_answer_and_the_suggested_radius_gives_one(tmp_path):
    study = launch("sweep_rho_sigma2", "--scale", "smoke", "--no-confirm", cwd=tmp_path, status=1)
    assert study.answer["best"] is None
    assert "robust accuracy of 0 at eps 0.1" in study.answer["verdict"][0]
    assert "may lie beyond" not in study.verdict
    assert launch(*study.answer["doubts"][0]["command"].split()[3:], cwd=tmp_path).answer["best"]


def write_photos(folder, counts):
    random = np.random.default_rng(0)
    for number, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True)
        for n in range(count):
            pixels = random.integers(60, size=(8, 8, 3)) + 30 + 130 * number
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{n}.png")


def test_radii_follow_the_data_unless_they_are_set_and_the_plan_says_which(tmp_path):
    write_photos(tmp_path / "photos", {"a": 20, "b": 20})
    command = ["launch", "sweep_gamma", "--scale", "smoke", "--data", "photos", "--dry-run"]
    assert "radius     eps=8/255 train_eps=8/255, since these images are photos" in run(*command, cwd=tmp_path).stdout
    definition = json.loads(run(*command, "--set", "eps=0.1", "--json", cwd=tmp_path).stdout)["definition"]
    assert (definition["eps"], definition["train_eps"]) == ("0.1", "0.0313725")


@pytest.mark.slow
def test_uneven_classes_are_stated_and_a_perfect_model_is_not_called_collapsed(tmp_path):
    write_photos(tmp_path / "photos", {"common": 990, "rare": 10})
    flags = ["--set", "rho=0.5", "--set", "baselines=none", "--confirm-seeds", 1, "--audit-size", 2]
    study = launch(*SMOKE, "--data", "photos", *flags, "--set", "eps=1e-4", cwd=tmp_path)
    assert (
        "always naming the commonest scores 0.990. Its balanced accuracy, the mean over classes, is 1.000"
        in study.verdict
    )
    assert "too few images to tell it from chance" in study.verdict
    assert "collapsed" not in study.verdict


OPTIONAL = """
from dataclasses import dataclass
from search_spaces import Scale, Sweep
from search_spaces.recipes import AVAE_SMOKE
from trainables.config import one_of
from trainables.methods import AVAE

class Typed(AVAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(AVAE.Config):
        clip: float | None = None
        norm: str = one_of("Linf", "L2")
        K: int = 1

    def loss(self, batch):
        seen = (self.config.clip or 0) + self.config.K + len(self.config.norm)
        return super().loss(batch) | {"seen": batch["x"].new_tensor(seen)}

scale = Scale(seeds=1, settings=AVAE_SMOKE | {"eps": 0.01})
sweep = Sweep(question="?", method=Typed, axis={"clip": [0.5, None]}, scales={"quick": scale})
"""


@pytest.mark.slow
def test_optional_and_mixed_case_parameters_reach_the_method_and_the_report(tmp_path):
    (tmp_path / "typed.py").write_text(OPTIONAL)
    study = launch("typed.py", "--set", "norm=l2", "--set", "K=10,20", "--seeds", 1, "--no-confirm", cwd=tmp_path)
    assert [(row["clip"], row["norm"], row["train/seen"]) for row in study.rows] == [
        (None, "L2", 12),
        (None, "L2", 22),
        (0.5, "L2", 12.5),
        (0.5, "L2", 22.5),
    ]


@pytest.mark.slow
def test_a_listed_nuisance_that_some_arms_pin_runs(tmp_path):
    flags = ["--set", "tau=0.05,0.1", "--set", "method=rocl,rocl_hn", "--set", "baselines=none", "--set", "lr=0.02"]
    study = launch("compare_contrastive", "--scale", "smoke", *flags, "--no-confirm", cwd=tmp_path)
    assert sorted(row["tau"] for row in study.rows) == [0, 0.05, 0.1]
