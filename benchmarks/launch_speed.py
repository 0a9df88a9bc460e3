"""How soon a launch takes its first step, against a bare Tune run, and how busy it keeps its workers after that."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROUNDS = 3
STAMP = """
import os, time
def stamp(event):
    with open(os.environ["STAMPS"], "a") as file:
        print(event, os.getpid(), time.time(), file=file)
"""
OURS = f"""{STAMP}
from search_spaces import Scale, Sweep
from search_spaces.recipes import AVAE_QUICK
from trainables.methods import AVAE

class Stamped(AVAE):
    def prepare(self, data):
        stamp("begun")
        super().prepare(data)

    def rate_share(self, progress):
        if self.epoch == 1 / 63:
            stamp("stepped")
        return super().rate_share(progress)

    def pictures(self, seed):  # the last of a trial's work
        return (super().pictures(seed), stamp("ended"))[0]

sweep = Sweep(question="?", method=Stamped, axis={{"rho": [0.9, 0.99]}}, scales={{"quick": Scale(settings=AVAE_QUICK)}})
"""
BARE = f"""{STAMP}
import ray, torch
from ray import tune

class OneStep(tune.Trainable):
    def step(self):
        layer = torch.nn.Linear(1, 1)
        layer(torch.ones(1)).backward()
        torch.optim.Adam(layer.parameters()).step()
        stamp("stepped")
        return {{"done": True}}

ray.init(include_dashboard=False)
config = tune.RunConfig(storage_path=os.getcwd(), checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False))
tune.Tuner(OneStep, run_config=config).fit()
"""


def stamps(source: str, *command: str) -> list[tuple[str, str, float]]:
    """Each event, its process and its seconds from the start."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "it.py").write_text(source)
        start, env = time.time(), os.environ | {"STAMPS": f"{folder}/stamps"}
        subprocess.run([sys.executable, *command], cwd=folder, env=env, capture_output=True, check=True)
        lines = map(str.split, Path(folder, "stamps").read_text().splitlines())
    return [(event, pid, float(moment) - start) for event, pid, moment in lines]


def first_step(events: list[tuple[str, str, float]]) -> float:
    return min(moment for event, _, moment in events if event == "stepped")


def main() -> None:
    launch = ["-m", "study.launch", "it.py", "--no-confirm"]
    short = [*launch, "--seeds=1", "--set=epochs=1"]
    rounds = [(first_step(stamps(OURS, *short)), first_step(stamps(BARE, "it.py"))) for _ in range(ROUNDS)]
    print("first step: ours {:.1f} s, bare Tune {:.1f} s".format(*map(median, zip(*rounds, strict=True))))
    events = stamps(OURS, *launch, "--seeds=12", "--set=epochs=8")
    begun, ended = ([moment for event, _, moment in events if event == kind] for kind in ("begun", "ended"))
    busy, workers = sum(ended) - sum(begun), len({pid for _, pid, _ in events})
    print(f"workers busy: {busy / workers / (max(ended) - min(begun)):.1%}, on trials of {busy / len(ended):.1f} s")


if __name__ == "__main__":
    main()
