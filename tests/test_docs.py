"""The manual's examples and defaults are the product's."""

import re
import shlex
from pathlib import Path

import pytest

from study.planning import settings
from tests.study.commands import launch, run
from tests.trainables.datasets import write_folders
from trainables.method import METHODS
from trainables.methods.contrastive import Contrastive
from trainables.methods.supervised import Supervised

ROOT = Path(__file__).parents[1]
# The manual gives these in words.
OWN_DEFAULTS = {("avae_ss", "decoder_noise"), *(("linear_vae", key) for key in ("lr", "lr_schedule", "encoder"))}


@pytest.mark.slow
def test_the_example_is_short_is_in_the_manual_and_gets_everything(tmp_path):
    example = (ROOT / "examples/beta_vae.py").read_text()
    assert len(example.splitlines()) < 40
    assert example in (ROOT / "docs/own-method.md").read_text()
    (tmp_path / "beta_vae.py").write_text(example)
    study = launch("beta_vae.py", "--scale", "smoke", "--confirm-seeds", 1, "--audit-size", 5, cwd=tmp_path)
    assert {("betavae", 8), ("vae", None)} <= {(row["method"], row["kl_weight"]) for row in study.rows[:4]}
    assert {row["state"] for row in study.rows} == {"complete"}
    assert study.answer["model"] == "models:/beta_vae-smoke@best"


@pytest.mark.parametrize("line", re.findall(r"^python -m study\.launch (\w.*)", (ROOT / "README.md").read_text(), re.M))
def test_the_readmes_launches_are_accepted(tmp_path, line):
    write_folders(tmp_path / "my_photos", {"cats": 20, "dogs": 20})
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    planned = run("launch", *shlex.split(line, comments=True), "--dry-run", cwd=tmp_path)
    assert planned.returncode == 0, planned.stderr


def defaults_in(page):
    """By method and key; None stands for every method."""
    documented, section = {}, (ROOT / "docs" / page).read_text().partition("## Parameters")[2].partition("\n## ")[0]
    for keys, usual, others in re.findall(r"^\| (`.*?`) \| (.*?) \|(.*?)\|", section, re.M):
        for method, defaults in [
            (None, usual),
            *re.findall(r"`(\w+)`: ([^;]+)", others if "contrastive" in page else ""),
        ]:
            values = defaults.strip().replace("`", "").split(", ")
            documented |= {(method, key): value for key, value in zip(re.findall(r"\w+", keys), values, strict=False)}
    return documented


def test_every_parameter_is_documented_with_its_default():
    for method in filter(lambda method: method.is_built_in(), METHODS.values()):
        documented = defaults_in("methods.md")
        for family, page in [(Contrastive, "contrastive.md"), (Supervised, "supervised.md")]:
            if issubclass(method, family):
                documented |= defaults_in(page)
        for name, parameter in method.parameters_by_name().items():
            if (method.name, name) not in OWN_DEFAULTS:
                text = documented.get((method.name, name)) or documented[None, name]
                if name == "probe_penalty":
                    assert text == parameter.default
                else:
                    assert settings.value(parameter, text.replace(",", "")) == parameter.default, (method.name, name)


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], (
                page.name,
                anchor,
            )
