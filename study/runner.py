"""One launch, from taking the ledger to the published answer."""

import sys
import traceback
from functools import cache, partial
from importlib import import_module
from typing import Any

from optuna.distributions import distribution_to_json

from study.analysis.verdict import judge
from study.audit import Auditor, is_due
from study.cli import say
from study.cluster.nodes import cluster_address, find_workers
from study.code import commit
from study.estimates import disk_bytes, training_hours
from study.interrupt import Interrupt
from study.ledger import Ledger
from study.outline import outline, sizes
from study.plan import Plan
from study.promotion import discard_export, export_winner
from study.publish import Answer, publish, unpublished
from study.results import results_table
from study.schedule import Schedule
from study.store import FULL, Store, cannot_write, unwritable
from study.tracking import Tracker
from study.workers import Workers
from trainables.versions import code_version, versions


def rehearse(plan: Plan, store: Store) -> tuple[str, dict[str, Any]]:
    """The plan in words and in figures. Writes nothing."""
    ledger = Ledger(store.folder(plan.name))
    store.require_writable()
    ledger.require_definition(plan.definition)
    schedule, address = Schedule(plan, ledger), cluster_address()
    estimates: dict[str, float | None] = {"disk_bytes": disk_bytes(schedule), "core_hours": None, "gpu_hours": None}
    if address:
        hardware = f"the Ray cluster at {address}"
    else:
        workers = Workers([], plan.gpu_share, plan.gpus)
        hardware = workers.describe()
        estimates["gpu_hours" if workers.gpus else "core_hours"] = training_hours(schedule, bool(workers.gpus))
    return outline(schedule, hardware, **estimates), sizes(schedule) | estimates


def run_study(plan: Plan, store: Store, tracker: Tracker) -> tuple[Answer, int]:
    """The answer so far, and the exit status."""
    store.require_writable()
    ledger, interrupt = Ledger(store.folder(plan.name)), Interrupt()
    with find_workers(plan.methods.values(), plan.gpu_share, plan.gpus) as workers, ledger.writing(plan.definition):
        schedule, hardware = Schedule(plan, ledger), workers.describe()
        interrupt.listen()
        workers.limit_to(schedule.left or sys.maxsize)  # with no trial left there may still be an audit
        say(outline(schedule, hardware))
        try:
            record_launch(schedule, hardware)
        except OSError as error:
            raise unwritable(ledger.folder, error) from error

        with tracker:  # It must end before another launch can take the ledger.
            tracker.follow(store, ledger, interrupt)
            _work(schedule, workers, interrupt)
            try:
                answer = publish(store, ledger, tracker.finish)
            except OSError as error:
                interrupt.halt(cannot_write(error))
                answer = unpublished(store, ledger)

    if interrupt.stopping:
        say(interrupt.reason or "Interrupted. Launch again to go on from here.")
    if interrupt.signal:
        return answer, 128 + interrupt.signal
    return answer, 1 if interrupt.reason or answer.verdict.best is None else 0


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
        versions=versions("torch", "ray", "optuna", "mlflow"),
    )


def _work(schedule: Schedule, workers: Workers, interrupt: Interrupt) -> None:
    try:
        with workers:
            schedule.sampler.rebuild(schedule.seeds)
            if schedule.ready():
                scratch = workers.start("study.training")
                import_module("study.training").train(schedule, workers, interrupt, scratch)
            if not interrupt.stopping:
                _audit(schedule.plan, schedule.ledger, workers, interrupt)
    except Exception as error:
        broke = f"{traceback.format_exc()}The run broke; launch again to go on from here."
        interrupt.halt(cannot_write(error) if isinstance(error, OSError) and error.errno in FULL else broke)


def _audit(plan: Plan, ledger: Ledger, workers: Workers, interrupt: Interrupt) -> None:
    verdict = judge(results_table(ledger))
    if not verdict.best:
        return
    trial = verdict.best["trial"]
    export = cache(partial(export_winner, ledger, trial, plan.methods))
    if is_due(plan, verdict):
        auditor = Auditor(plan, ledger, verdict)
        say(f"Auditing trial {trial} on {len(auditor.images):,} test images")
        if auditor.attacker.missing:
            workers.start("study.export")
            auditor.attacker.run(plan.methods, workers, interrupt, meanwhile=export)
        if interrupt.stopping:
            return
        auditor.record()
    if trial in ledger.audits and ledger.audits[trial].passed:
        export()
    else:
        discard_export(ledger, trial)
