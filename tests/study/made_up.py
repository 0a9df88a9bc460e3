"""Launches in which scores are made up, so that nothing trains."""

import shlex
from itertools import product

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from safetensors.numpy import save

from search_spaces.catalogue import find_sweep
from search_spaces.sweep_rho import sweep_rho
from study.analysis.verdict import judge
from study.launch import launch
from study.planning.planner import make_plan
from study.planning.stored import require_same_study
from study.runner import record_launch
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from study.storage.results import results_table
from study.storage.store import Store
from trainables.training.messages import Point, Update

CHECKPOINT = save({"weight": np.zeros(1)})


def peak_at_09(slot):
    return 0.8 - abs(slot.configuration.params.get("rho", 0.2) - 0.9) + 0.01 * (slot.seed % 3)


class Launcher:
    """Calling it launches the study `s` as an even grid at smoke scale, and returns the slots that ran."""

    def __init__(self, store, update=None):
        """`update` turns a trial's number and what `score` returns into its update."""
        self.store, self.folder, self.update = store, store / "s", update or ending

    def __call__(self, *typed, stop_after=None, score=peak_at_09, sweep=("s", sweep_rho), **flags):
        plan = make_plan(*sweep, scale="smoke", typed=typed, options=flags, **{"seeds": 1} | flags)
        return self.run(plan, self.folder, score, stop_after)

    def command(self, line, score, stop_after=None):
        """Launch as a command line says."""
        given = launch.make_context("launch", shlex.split(line.removeprefix("python -m study.launch"))).params
        flags = {
            key: given[key] for key in ("scale", "data", "seeds", "trials", "budget", "audit_size", "name", "prune")
        } | {key: given[key] for key in ("objective", "at_least")}
        options = flags | {key: given[key] for key in ("sweep", "confirm_seeds", "no_confirm")}
        flags["confirm_seeds"] = 0 if given["no_confirm"] else given["confirm_seeds"]
        plan = make_plan(
            *find_sweep(given["sweep"]), typed=given["settings"], options=options, store=Store(self.store), **flags
        )
        self.folder = self.store / plan.name
        return self.run(plan, self.folder, score, stop_after)

    def run(self, plan, folder, score, stop_after=None):
        ledger, ran = Ledger(folder), []
        with ledger.writing():
            require_same_study(plan, ledger)
            schedule = Schedule(plan, ledger)
            predicted = schedule.left
            record_launch(schedule, "no hardware")
            schedule.search.begin(workers=1, pack=1)
            while len(ran) != stop_after:
                schedule.advance()
                if not schedule.startable:
                    break
                record = schedule.take()
                update = self.update(record.trial, score(record.slot))
                for point, split in product(update.points, ("val", "test")):
                    point.metrics.update(plan.objective.with_mean(point.metrics, split))
                ledger.update(update)
                schedule.release(record)
                ran.append(record.slot)
        assert len(ran) <= predicted
        return ran

    def judged(self):
        return judge(results_table(Ledger(self.folder)))

    def verdict(self):
        return " ".join(self.judged().sentences)

    def optuna(self, name):
        storage = JournalStorage(JournalFileBackend(str(self.folder / "optuna.journal")))
        return optuna.load_study(study_name=name, storage=storage).trials


def ending(trial, score):
    """Two epochs over which the loss falls. A score of None is a crash."""
    if score is None:
        return Update(trial=trial, state="failed", error="RuntimeError: planted")
    scores = {"val/robust_accuracy": score, "val/clean_accuracy": 0.95, "train/loss": 1}
    scores |= {"test/robust_accuracy": score - 0.001, "test/clean_accuracy": 0.96}
    scores |= {f"{split}/elbo": 100 * (score - 1) for split in ("val", "test")}
    points = [Point(1, 0, {"train/loss": 2}), Point(2, 0, scores)]
    return Update(trial=trial, state="complete", points=points, checkpoint=CHECKPOINT)
