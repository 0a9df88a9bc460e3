"""A sweep file with neighbours."""

import subprocess
import sys

import pytest

from study.planning.neighbours import staged_sweep
from tests.study.commands import launch, run
from trainables.errors import BadInput

FILES = {
    "sweeps/parts/__init__.py": "",
    "sweeps/parts/terms.py": "from .base import LEVEL\ndef level():\n    return LEVEL\n",
    "sweeps/parts/base.py": "LEVEL = 3.0\n",
    "sweeps/unused.py": "NOTES = 1\n",
    "late/offset.py": "OFFSET = 1\n",
    "shared.py": "FACTOR = 2\n",
    "sweeps/mine.py": """
import parts.terms
from shared import FACTOR
from search_spaces import Scale, Sweep
from trainables.methods import AVAE

class Mine(AVAE):
    def loss(self, batch):
        from late import offset
        return super().loss(batch) | {"level": batch["x"].new_tensor(FACTOR * parts.terms.level() + offset.OFFSET)}

sweep = Sweep(question="?", method=Mine, axis={"rho": [0.1]}, scales={"quick": Scale(seeds=1, settings={"epochs": 1})})
""",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)


def test_a_cluster_is_sent_what_the_sweep_imports_and_nothing_else(tmp_path):
    with staged_sweep(tmp_path / "sweeps/mine.py") as folder:
        sent = {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.*")}
    assert sent == {name.removeprefix("sweeps/"): source for name, source in FILES.items() if "unused" not in name}


def test_staging_neither_runs_the_file_nor_imports_torch():
    staging = """
import pathlib, sys
from study.planning.neighbours import staged_sweep
with staged_sweep(pathlib.Path("sweeps/mine.py")):
    sys.exit("torch" in sys.modules or "shared" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", staging]).returncode == 0


def test_a_neighbour_that_is_not_python_is_named(tmp_path):
    (tmp_path / "late/offset.py").write_text("\nOFFSET = = 1")
    with pytest.raises(BadInput, match=r"offset\.py, line 2: SyntaxError"), staged_sweep(tmp_path / "sweeps/mine.py"):
        pass


@pytest.mark.slow
def test_neighbours_reach_the_workers_and_a_change_to_their_code_is_refused(tmp_path):
    def dry_run_with(name, old, new):
        (tmp_path / name).write_text(FILES[name].replace(old, new))
        planned = run("launch", "sweeps/mine.py", "--dry-run", cwd=tmp_path)
        (tmp_path / name).write_text(FILES[name])
        return planned.returncode, "source of the method was" in planned.stderr

    assert launch("sweeps/mine.py", "--no-confirm", cwd=tmp_path).rows[0]["train/level"] == 7
    assert dry_run_with("sweeps/parts/base.py", "3.0", "4.0") == (2, True)
    assert dry_run_with("late/offset.py", "1", "2") == (2, True)
    assert dry_run_with("shared.py", "2", "5") == (2, True)
    assert dry_run_with("shared.py", "2", "2  # two") == (0, False)
