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


def test_the_example_sweep_runs(tmp_path):
    (tmp_path / "beta.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / "docs/sweeps.md").read_text(), re.S)[1])
    study = launch("beta.py", "--set", "epochs=1", "--seeds", 1, "--trials", 1, "--no-confirm", cwd=tmp_path)
    assert [(row["method"], row["kl_weight"], row["state"]) for row in study.rows] == [
        ("betavae", 2, "complete"),
        ("betavae", 4, "complete"),
        ("vae", None, "complete"),
    ]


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
