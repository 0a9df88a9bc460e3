"""A sweep file with neighbours."""

import pytest

from tests.study.commands import launch, run

FILES = {
    "sweeps/parts/__init__.py": "",
    "sweeps/parts/terms.py": "def level():\n    return 3.0\n",
    "shared.py": "FACTOR = 2\n",
    "sweeps/mine.py": """
import parts.terms
from shared import FACTOR
from search_spaces import Scale, Sweep
from trainables.methods import AVAE

class Mine(AVAE):
    def loss(self, batch):
        return super().loss(batch) | {"level": batch["x"].new_tensor(FACTOR * parts.terms.level())}

sweep = Sweep(question="?", method=Mine, axis={"rho": [0.1]}, scales={"quick": Scale(seeds=1, settings={"epochs": 1})})
""",
}


@pytest.mark.slow
def test_neighbours_reach_the_workers_and_a_change_to_their_code_is_refused(tmp_path):
    def dry_run_with(name, old, new):
        (tmp_path / name).write_text(FILES[name].replace(old, new))
        planned = run("launch", "sweeps/mine.py", "--dry-run", cwd=tmp_path)
        (tmp_path / name).write_text(FILES[name])
        return planned.returncode, "source of the method was" in planned.stderr

    (tmp_path / "sweeps/parts").mkdir(parents=True)
    for name, source in FILES.items():
        (tmp_path / name).write_text(source)
    assert launch("sweeps/mine.py", "--no-confirm", cwd=tmp_path).rows[0]["train/level"] == 6
    assert dry_run_with("sweeps/parts/terms.py", "3.0", "4.0") == (2, True)
    assert dry_run_with("shared.py", "2", "5") == (2, True)
    assert dry_run_with("shared.py", "2", "2  # two") == (0, False)
