"""The manual's examples and defaults are the product's."""

import re
import shlex
from pathlib import Path

import pytest

from study import settings
from tests.study.commands import launch, run
from trainables.method import METHODS

ROOT = Path(__file__).parents[1]
# The manual gives these in words.
OWN_DEFAULTS = {("avae_ss", "decoder_noise"), *(("linear_vae", key) for key in ("lr", "lr_schedule", "encoder"))}


def test_the_example_is_short_is_in_the_manual_and_gets_everything(tmp_path):
    example = (ROOT / "examples/beta_vae.py").read_text()
    assert len(example.splitlines()) < 40
    assert example in (ROOT / "docs/own-method.md").read_text()
    (tmp_path / "beta_vae.py").write_text(example)
    study = launch("beta_vae.py", "--scale", "smoke", "--confirm-seeds", 1, "--audit-size", 5, cwd=tmp_path)
    assert [(row["method"], row["kl_weight"]) for row in study.rows[2:4]] == [("betavae", 8), ("vae", None)]
    assert {row["state"] for row in study.rows} == {"complete"}
    assert study.answer["model"] == "models:/beta_vae-smoke@best"


@pytest.mark.parametrize("line", re.findall(r"^python -m study\.launch (\w.*)", (ROOT / "README.md").read_text(), re.M))
def test_the_readmes_launches_are_accepted(tmp_path, line):
    planned = run("launch", *shlex.split(line, comments=True), "--data", "digits", "--dry-run", cwd=tmp_path)
    assert planned.returncode == 0, planned.stderr


def test_every_parameter_is_documented_with_its_default():
    documented, section = {}, (ROOT / "docs/methods.md").read_text().partition("## Parameters")[2].partition("\n## ")[0]
    for keys, defaults in re.findall(r"^\| (`.*?`) \| (.*?) \|.*\|$", section, re.M):
        documented |= zip(re.findall(r"\w+", keys), defaults.replace("`", "").split(", "), strict=False)
    for method in filter(lambda method: method.is_built_in(), METHODS.values()):
        for name, parameter in method.parameters_by_name().items():
            if (method.name, name) not in OWN_DEFAULTS:
                assert settings.value(parameter, documented[name].replace(",", "")) == parameter.default, name
