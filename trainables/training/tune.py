"""The Ray Tune trainable. One class wraps every method, because Ray cannot reuse a worker across classes."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainables.startup import collector_paused

with collector_paused():
    import psutil
    import ray
    import torch
    from ray import tune

    from trainables.data.image_cache import with_mapped_images
    from trainables.data.splits import Data
    from trainables.hardware import best_device, tune_worker
    from trainables.method import Method
    from trainables.training.activity import doing
    from trainables.training.messages import STEP_SECONDS
    from trainables.training.pack import Pack
    from trainables.training.recorder import Recorder
    from trainables.training.trial import Pretrained, Trial
    from trainables.versions import training_software

IDLE_SECONDS = 0.2
CHECKPOINT_SECONDS = 30.0
BLOAT_BYTES = 500_000_000


class PackTrainable(tune.Trainable):
    """Trains a pack: `config["pack"]` refers to a list of (assignment, state to resume from or None).

    The first result holds the `recording`, by which the driver can watch the worker before any of a user's code runs.
    Each later one holds the `output`, and `updates`, a reference to one `Update` per live trial. Checkpoints ride in
    those, so workers need no shared disk. An empty pack only keeps its worker warm, until the driver pauses it.
    """

    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        methods: Mapping[str, type[Method]],
        data: Data,
        read_file: Callable[[Path, int, int], bytes],
        init: bytes | None,
        pretrained: Pretrained,
        software: dict[str, str],
    ) -> None:
        tune_worker()
        self.methods, self.init, self.pretrained = methods, init, pretrained
        self.mismatches = [
            f"the node {ray.util.get_node_ip_address()} has {name} {ours} and the launcher has {software[name]}"
            for name, ours in training_software().items()
            if ours != software[name]
        ]
        self.data = with_mapped_images(data, read_file).to(best_device())
        self.recorder: Recorder | None = None
        self.reused = False
        self.first_bytes = _bytes_held()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        pack = ray.get(new_config["pack"])
        trials = [Trial(given, self.methods, self.data, resume, self.init, self.pretrained) for given, resume in pack]
        self.pack = Pack(trials)
        self.saved_at = time.monotonic()
        self.pausing = False
        return True

    def cleanup(self) -> None:
        if self.recorder:
            self.recorder.close()
            self.recorder, self.reused = None, True

    def pause(self) -> None:
        """Make the next step save every trial's state and end the pack."""
        self.pausing = True

    def drop(self, trials: list[int]) -> None:
        """End these, which the driver has pruned."""
        self.pack.drop(trials)
        self.pausing |= not self.pack.trials

    def step(self) -> dict[str, Any]:
        if self.mismatches:
            return {"mismatch": f"{self.mismatches[0]}; install the same on both", "done": True}
        if not self.pack.trials:
            time.sleep(0 if self.pausing else IDLE_SECONDS)
            return {"done": self.pausing}
        if self.recorder is None:
            self.recorder = Recorder(Path(self.logdir, ".recording"), ray.get_runtime_context().get_node_id())
            return {"recording": self.recorder.recording, "reused": self.reused, "done": False}
        if save := self.pausing or time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
            self.saved_at = time.monotonic()
        with self.recorder.capturing(), doing("training"):
            updates = self.pack.advance(0 if self.pausing else STEP_SECONDS, save)
        failed = any(update.state == "failed" for update in updates)
        return {
            "updates": ray.put(updates),
            "output": self.recorder.recording.take_output(),
            # What this trial or an earlier one has leaked may be why it failed, and would fail the next one too.
            "bloated": failed and _bytes_held() - self.first_bytes > BLOAT_BYTES,
            "done": self.pausing or not self.pack.trials,
        }


def _bytes_held() -> int:
    return psutil.Process().memory_info().rss + torch.cuda.memory_allocated()
