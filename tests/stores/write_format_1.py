"""Wrote `format-1/`, with the code of release 0.1.0 (commit 0acbe17). It is kept as a pattern for the next format.

    PYTHONPATH=RELEASE tools/offline python -P tests/stores/write_format_1.py EMPTY_FOLDER [STUDY...]

Each archive holds one study of the store `results`, and the files that its launch names.
"""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image

import study
import trainables

ARCHIVES = Path(__file__).resolve().parent / "format-1"
DIGIT, PHOTO = (1, 28, 28), (3, 12, 12)
COLOURS = {"brick": (205, 50, 45), "grass": (45, 200, 55), "sky": (50, 60, 210)}

OWN_SWEEP = '''"""An AVAE with a heavier KL term."""

from search_spaces import Scale, Sweep
from trainables.losses.gaussian import kl_to_prior
from trainables.methods import AVAE

RHOS = [0.5, 0.9]
EXTRA_WEIGHT = 0.5


class KLSweep(AVAE):
    def extra_terms(self, batch, q, decoded):
        return super().extra_terms(batch, q, decoded) | {"extra_kl": EXTRA_WEIGHT * kl_to_prior(q).mean()}


sweep = Sweep(
    question="Which coupling suits a heavier KL term?",
    method=KLSweep,
    axis={"rho": RHOS},
    scales={"smoke": Scale(seeds=1, trials=1, settings={"sigma2": 0.1, "attack_steps": 5})},
)
'''


def settings(**values):
    return [word for key, value in values.items() for word in ("--set", f"{key}={value}")]


SIZES = settings(train_size=300, val_size=100, test_size=100, eps=0.01)
LINEAR = settings(encoder="none", decoder="none", latent=4, lr=0.01)
ALONE = ["--no-confirm", *settings(baselines="none")]
SMALL = [*SIZES, *LINEAR, *settings(epochs=8)]
LONG = settings(rho="0.5,0.9", epochs=80, batch_size=4)
CONFIRMED = ["--confirm-seeds", "2", "--audit-size", "10"]
OWN_DATA = ["sweep_rho", *ALONE, *LINEAR, *settings(rho="0.5,0.9", epochs=8)]

LAUNCHES = {
    "finished": [["sweep_rho", *CONFIRMED, *SMALL, *settings(rho=0.9)]],
    "own-method": [["kl.py", *ALONE, *SMALL]],
    "photos": [[*OWN_DATA, "--data", "photos"]],
    "misread": [[*OWN_DATA, "--data", "unlabelled.parquet", *settings(eps=0.01)]],
    "interrupted": [["sweep_rho", "--compile", "never", *ALONE, *SIZES, *LINEAR, *LONG]],
    "extended": [["sweep_rho", *ALONE, *SMALL, *settings(rho=rhos)] for rhos in ("0.5", "0.5,0.9")],
    "range": [["sweep_rho", "--trials", "3", *ALONE, *SMALL, *settings(rho="0.5:0.99")]],
    "contrastive": [["sweep_gamma", *ALONE, *SIZES, *settings(encoder="4x8x8", head=8, latent=8, lr=0.01)]],
    "elbo": [["sweep_sigma2", *ALONE, *SMALL]],
}
INPUTS = {"own-method": "kl.py", "photos": "photos", "misread": "unlabelled.parquet"}


def write_inputs():
    Path("kl.py").write_text(OWN_SWEEP)
    random, rows = np.random.default_rng(0), []
    for label, (name, colour) in enumerate(COLOURS.items()):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        for number in range(50):
            pixels = np.array(colour) + random.integers(-20, 20, 3) + random.integers(-15, 15, (12, 12, 1))
            encoded = io.BytesIO()
            Image.fromarray(pixels.astype(np.uint8)).save(encoded, "PNG")
            Path("photos", name, f"{number}.png").write_bytes(encoded.getvalue())
            # The release took -1, which marks an unlabelled row, for a fourth class.
            rows.append({"image": encoded.getvalue(), "label": label if number % 6 else -1})
    pq.write_table(pa.Table.from_pylist(rows), "unlabelled.parquet")


def a_later_trial_is_under_way(log):
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return any(event["event"] == "update" and event["trial"] == 1 for event in map(json.loads, lines))


def launch(name, arguments):
    one_worker = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    with subprocess.Popen([sys.executable, "-m", "study.launch", *arguments], env=one_worker) as process:
        if name == "interrupted":
            while process.poll() is None and not a_later_trial_is_under_way(Path("results", name, "log.jsonl")):
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
    assert process.returncode == (130 if name == "interrupted" else 0)


def facts_of(name, arguments):
    opened = study.open_study(name, "results")
    shape = PHOTO if "--data" in arguments else DIGIT
    image = torch.linspace(0, 1, int(np.prod(shape))).view(1, *shape)
    complete = opened.table[opened.table.state == "complete"]
    return {
        "arguments": arguments,
        "states": list(opened.table.state),
        "best": opened.verdict.best["trial"],
        "scores": opened.verdict.scores,
        "margins": [vars(margin) for margin in opened.verdict.margins],
        "image_shape": shape,
        "logits": [trainables.load(file)(image)[0].tolist() for file in complete.checkpoint],
    }


def archive(name):
    """Only `finished` keeps what can be rebuilt from the log and the checkpoints."""
    roots = [Path("results", name, "log.jsonl"), Path("results", name, "checkpoints")]
    if name == "finished":
        roots = [Path("results")]  # It is launched first, so MLflow holds no other study yet.
    if name in INPUTS:
        roots.append(Path(INPUTS[name]))
    with ZipFile(ARCHIVES / f"{name}.zip", "w", ZIP_DEFLATED, compresslevel=9) as zipped:
        for root in roots:
            for file in filter(Path.is_file, [root, *sorted(root.rglob("*"))]):
                zipped.write(file)


def main(folder, *names):
    os.chdir(folder)
    write_inputs()
    ARCHIVES.mkdir(exist_ok=True)
    file = ARCHIVES / "expected.json"
    expected = json.loads(file.read_text()) if file.exists() else {}
    for name in names or LAUNCHES:
        for words in LAUNCHES[name]:
            arguments = [*words, "--scale", "smoke", "--name", name]
            launch(name, arguments)
        if name == "own-method":
            from search_spaces.catalogue import find_sweep

            find_sweep("kl.py")  # Its checkpoints load only once the class is defined.
        expected[name] = facts_of(name, arguments)
        archive(name)
        lines = [f"{json.dumps(key)}: {json.dumps(facts)}" for key, facts in expected.items()]
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
