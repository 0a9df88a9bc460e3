import subprocess
import sys
from pathlib import Path

import pytest

from tests.study.commands import launch

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_runs_a_users_network_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site, CHECKOUT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    for package in ("study", "search_spaces", "trainables"):
        sources = [path for path in (CHECKOUT / package).rglob("*.*") if path.suffix != ".pyc"]
        assert all((site / path.relative_to(CHECKOUT)).is_file() for path in sources)

    example = (CHECKOUT / "examples/own_network.py").read_text()
    assert len(example.splitlines()) < 40
    assert example in (CHECKOUT / "docs/own-method.md").read_text()
    (tmp_path / "own_network.py").write_text(example)
    shortened = ["--budget", 8, "--confirm-seeds", 2, "--audit-size", 5]
    study = launch(
        "own_network.py", *shortened, cwd=tmp_path, env={"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    )
    assert study.answer["best"]["metrics"]["val/clean_accuracy"] >= 0.9
    assert (study.answer["audit"]["norm"], study.answer["model"]) == ("l2", "models:/own_network@best")
    assert list(site.glob("trainables/__pycache__/method.*.pyc")), "the checkout ran, and not the installed copy"
