"""One launch, from taking the ledger to the published answer."""

import shutil
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from optuna.distributions import distribution_to_json

from study.analysis.verdict import judge
from study.audit import Auditor, is_due
from study.cli import say
from study.disk import disk_bytes
from study.export import export_model
from study.interrupt import Interrupt
from study.ledger import Ledger
from study.local_ray import import_ray, local_ray, send_by_value
from study.machine import Machine, code_version, commit, this_machine, versions
from study.outline import outline, sizes
from study.plan import Plan
from study.publish import Answer, publish
from study.results import results_table
from study.schedule import Schedule
from study.store import Store
from study.tracking import Tracker
from trainables.startup import collector_paused


def rehearse(plan: Plan, store: Store) -> tuple[str, dict[str, Any]]:
    """The plan in words and in figures. Writes nothing."""
    ledger = Ledger(store.folder(plan.name))
    store.require_writable()
    ledger.require_definition(plan.definition)
    schedule = Schedule(plan, ledger)
    disk = disk_bytes(schedule)
    return outline(schedule, this_machine(schedule.left), disk), sizes(schedule) | {"disk_bytes": disk}


def run_study(plan: Plan, store: Store) -> tuple[Answer, int]:
    """The answer so far, and the exit status."""
    store.require_writable()
    ledger = Ledger(store.folder(plan.name))
    interrupt = Interrupt()
    with ledger.writing(plan.definition):
        schedule = Schedule(plan, ledger)
        interrupt.listen()
        machine = this_machine(schedule.left or sys.maxsize)  # with no trial left there may still be an audit
        say(outline(schedule, machine))
        record_launch(schedule, machine.description)

        broke = False
        with Tracker(store, ledger, interrupt) as tracker:
            try:
                schedule.sampler.rebuild(schedule.seeds)
                with Workers(plan, machine) as workers:
                    if schedule.ready():
                        scratch = workers.start("study.training")
                        import_module("study.training").train(schedule, machine, interrupt, scratch)
                    if not interrupt.signal:
                        _audit(plan, ledger, workers, interrupt)
            except Exception:
                broke = True
                say(f"{traceback.format_exc()}The run broke; launch again to go on from here.")
            answer = publish(store, ledger, tracker.finish)

    if interrupt.signal:
        say("Interrupted. Launch again to go on from here.")
        return answer, 128 + interrupt.signal
    return answer, 1 if broke or answer.verdict.best is None else 0


def record_launch(schedule: Schedule, hardware: str) -> None:
    plan = schedule.plan
    schedule.ledger.append(
        "launch",
        **schedule.request.to_json(),
        nuisance={key: distribution_to_json(choice) for key, choice in (plan.nuisance | plan.fitted).items()},
        limits=plan.limits,
        question=plan.sweep.question,
        confirm_all=plan.confirm_all,
        eigenvalues=plan.eigenvalues,
        search_trials=schedule.search_trials,
        options=plan.options,
        sweep_file=plan.sweep_file,
        data_path=plan.data.path,
        test_fingerprint=plan.data.test.fingerprint(),
        classes=plan.data.class_sizes,
        hardware=hardware,
        code_version=code_version(),
        commit=commit(),
        versions=versions(),
    )


class Workers(ExitStack):
    """Ray, from when it is first needed."""

    def __init__(self, plan: Plan, machine: Machine) -> None:
        super().__init__()
        self.plan, self.machine = plan, machine
        self.scratch: Path | None = None

    def start(self, module: str) -> Path:
        """Starting Ray is mostly waiting, so `module` is imported meanwhile."""
        if self.scratch is None:
            # Nothing may overlap stopping Ray: a collection in another thread can touch its half-closed core,
            # which ends the process.
            with collector_paused(), ThreadPoolExecutor(1) as background:
                import_ray()
                background.submit(import_module, module)
                self.scratch = self.enter_context(local_ray(self.machine))
            send_by_value(self.plan.methods.values())
        return self.scratch


def _audit(plan: Plan, ledger: Ledger, workers: Workers, interrupt: Interrupt) -> None:
    verdict = judge(results_table(ledger))
    if not verdict.best:
        return
    trial = verdict.best["trial"]

    @cache
    def export() -> None:
        try:
            if not ledger.model(trial).exists():
                export_model(ledger.checkpoint(trial), plan.methods, ledger.model(trial))
        except Exception as error:
            say(f"The winner cannot be traced into an MLflow model, so it is not registered: {error!r:.500}")

    if is_due(plan, verdict):
        auditor = Auditor(plan, ledger, verdict)
        say(f"Auditing trial {trial} on {len(auditor.images):,} test images")
        if auditor.attacker.missing:
            workers.start("study.export")
            auditor.attacker.run(plan.methods, workers.machine, interrupt, meanwhile=export)
        if interrupt.signal:
            return
        auditor.record()
    if trial in ledger.audits and ledger.audits[trial].passed:
        export()
    else:
        shutil.rmtree(ledger.model(trial), ignore_errors=True)
