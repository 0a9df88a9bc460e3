"""The trials that one worker trains together."""

import math
import time
from collections import defaultdict
from contextlib import suppress

import torch

from trainables.config import Params
from trainables.evaluation.stacked import score_together
from trainables.method import Method
from trainables.training.activity import doing
from trainables.training.messages import Update
from trainables.training.stack import Stack
from trainables.training.trial import Trial

COPIES = 12
"""A guess at how many copies of a member's weights and batch a step holds. A wrong guess only costs one step."""


def pack_key(method: type[Method], params: Params) -> object | None:
    """Return a value that is equal for trials that can share a stack, or None for a trial that can share none."""
    if not method.is_traceable() or params.get("weight_average") or params.get("score_at") == "best":
        return None
    return method.name, tuple(sorted((key, value) for key, value in params.items() if key not in method.stackable))


class Pack:
    """Its trials have one `pack_key`. Those at the same step share a stack, of at most `width` members."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials, self.width = trials, 0
        self.stacks: dict[tuple[Trial, ...], Stack] = {}

    def drop(self, numbers: list[int]) -> None:
        self.trials = [trial for trial in self.trials if trial.assignment.trial not in numbers]

    def advance(self, seconds: float = math.inf, save: bool = False) -> list[Update]:
        """Do what `Trial.advance` does, for each trial that has not ended."""
        updates = {trial: trial.new_update() for trial in self.trials}
        for trial, update in updates.items():
            with trial.guarded(update):
                if not self.width:
                    self.width = _widest(trial) if len(updates) > 1 else 1
                trial.loop  # noqa: B018  (builds it)
        groups = self._groups([trial for trial, update in updates.items() if update.state == "unfinished"])
        for members in self.stacks.keys() - groups:
            self.stacks.pop(members).release()
        for members in groups:
            if len(members) > 1:
                self._advance_together(members, updates, seconds / len(groups), save)
            else:
                updates[members[0]] = members[0].advance(seconds / len(groups), save)
        self.drop([update.trial for update in updates.values() if update.state != "unfinished"])
        return list(updates.values())

    def _groups(self, trials: list[Trial]) -> list[tuple[Trial, ...]]:
        alike = defaultdict(list)
        for trial in trials:
            alike[trial.loop.steps, trial.assignment.score_test].append(trial)
        groups = []
        for same in alike.values():
            for first in range(0, len(same), self.width):
                groups.append(tuple(same[first : first + self.width]))
        return groups

    def _advance_together(
        self, members: tuple[Trial, ...], updates: dict[Trial, Update], seconds: float, save: bool
    ) -> None:
        deadline, ours = time.monotonic() + seconds, [updates[trial] for trial in members]
        while all(update.state == "unfinished" and not update.rung for update in ours):
            try:
                if members not in self.stacks:
                    self.stacks[members] = Stack([trial.loop for trial in members])
                results = self.stacks[members].step()
            except Exception as error:
                # Most often memory. Any other error comes again, and is reported, once a member trains alone.
                self.width = min(self.width, len(members) // 2)
                ours[0].notice = f"A pack has shrunk to {self.width} trials at a time, after {error!r:.200}"
                break
            if self.stacks[members].ended:
                self.stacks.pop(members).release()
            self._end_epochs(members, results, updates)
            if time.monotonic() >= deadline:
                break
        for trial, update in zip(members, ours, strict=True):
            with trial.guarded(update):
                trial.close(update, save)

    @staticmethod
    def _end_epochs(members: tuple[Trial, ...], results: list, updates: dict[Trial, Update]) -> None:
        due = [t for t, means in zip(members, results, strict=True) if isinstance(means, dict) and t.splits_due]
        scored = {}
        if len(due) > 1:
            # After a broken encoder, or a lack of memory, each scores alone.
            with doing("scoring"), suppress(FloatingPointError, RuntimeError):
                methods, seeds = [trial.loop.method for trial in due], [trial.assignment.seed for trial in due]
                together = score_together(methods, seeds, due[0].splits_due, due[0].assignment.objective)
                scored = dict(zip(due, together, strict=True))
        for trial, result in zip(members, results, strict=True):
            if result is not None:
                with trial.guarded(updates[trial]):
                    if isinstance(result, FloatingPointError):
                        raise result
                    trial.end_epoch(result, updates[trial], scored.get(trial))


def _widest(trial: Trial) -> int:
    """Return how many members like this trial fit into half of a GPU's free memory."""
    if trial.data.device.type != "cuda":
        return 2**16
    method = trial.loop.method
    batch = 4 * method.config.batch_size * math.prod(method.shape)
    member = COPIES * (sum(tensor.nbytes for tensor in method.state_dict().values()) + batch)
    return max(1, torch.cuda.mem_get_info(trial.data.device)[0] // 2 // member)
