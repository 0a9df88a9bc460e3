"""One launch, from taking the ledger to the published answer."""

import sys
import traceback
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from typing import Any

from study.analysis.doubts import damage_in_words
from study.analysis.verdict import best_trials, judge
from study.auditing.audit import Auditor, trials_to_audit
from study.base.console import say
from study.base.interrupt import Interrupt
from study.base.source import commit
from study.base.text import command, label
from study.execution.in_process import first_configuration, train_here
from study.execution.nodes import cluster_address, find_workers
from study.execution.workers import Workers
from study.planning.limits import legal_ranges
from study.planning.plan import Plan
from study.planning.stored import require_same_study, trials_of_changed_code
from study.reporting.publish import Answer, publish, unpublished
from study.scheduling.estimates import disk_bytes, require_memory, training_hours
from study.scheduling.outline import outline, sizes
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from study.storage.records import Launch
from study.storage.results import options_here, results_table
from study.storage.store import FULL, Store, cannot_write, unwritable
from study.tracking.promotion import discard_export, export_winner
from study.tracking.tracker import Tracker
from trainables.evaluation.references import score_references
from trainables.training.messages import Point
from trainables.versions import code_version, versions


def describe_plan(plan: Plan, store: Store) -> tuple[str, dict[str, Any]]:
    """The plan in words and in figures. Writes nothing."""
    ledger = Ledger(store.folder(plan.name))
    store.require_writable()
    schedule, address = _checked_schedule(plan, ledger), cluster_address()
    estimates: dict[str, float | None] = {"disk_bytes": disk_bytes(schedule), "core_hours": None, "gpu_hours": None}
    if address:
        hardware = f"the Ray cluster at {address}"
    else:
        workers = Workers([], plan.gpu_share, plan.execution.gpus)
        hardware = workers.describe()
        require_memory(schedule)
        estimates["gpu_hours" if workers.gpus else "core_hours"] = training_hours(schedule, bool(workers.gpus))
    return "\n".join([outline(schedule, hardware, **estimates), *_notices(schedule)]), sizes(schedule) | estimates


def debug_trial(plan: Plan) -> dict[str, float]:
    """Train one trial here, and return its metrics."""

    def show(point: Point) -> None:
        shown = {key: f"{value:.4g}" for key, value in point.metrics.items() if not key.startswith("frontier/")}
        print(f"epoch {point.epoch}: {label(shown)}", flush=True)

    configuration = first_configuration(plan)
    say(f"Debugging {configuration.name} ({configuration.method}), seed 0, on {plan.data.name}")
    return train_here(plan, configuration, 0, show).metrics


def run_study(plan: Plan, store: Store, tracker: Tracker) -> tuple[Answer, int]:
    """The answer so far, and the exit status."""
    store.require_writable()
    ledger, interrupt = Ledger(store.folder(plan.name)), Interrupt()
    schedule, lines_seen = _checked_schedule(plan, ledger), ledger.lines  # A refusal then leaves nothing behind.
    if schedule.left:
        plan.pretrained  # noqa: B018  (fetches them)
    with find_workers(plan.loadable_methods.values(), plan.gpu_share, plan.execution.gpus) as workers, ledger.writing():
        if ledger.lines != lines_seen:
            schedule = _checked_schedule(plan, ledger)
        hardware = workers.describe()
        try:
            if mended := trials_of_changed_code(plan, ledger):
                for record in mended:
                    ledger.discard(record.trial)
                schedule = Schedule(plan, ledger)
        except OSError as error:
            raise unwritable(ledger.folder, error) from error
        interrupt.listen()
        workers.limit_to(schedule.left or sys.maxsize)  # with no trial left there may still be an audit
        say("\n".join([outline(schedule, hardware), *_notices(schedule)]))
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


def _checked_schedule(plan: Plan, ledger: Ledger) -> Schedule:
    require_same_study(plan, ledger)
    return Schedule(plan, ledger)


def _notices(schedule: Schedule) -> Iterator[str]:
    """What the launch does about the state in which it found the study."""
    ledger = schedule.ledger
    if ledger.damaged_lines:
        yield f"{damage_in_words(ledger.damaged_lines)} This launch trains what is missing."
    if not ledger.launches:
        return
    last = ledger.outcomes[-1]
    if not last.is_complete and (
        schedule.search.trials < last.launch.search_trials
        or schedule.confirm.seeds < last.launch.request.confirm_seeds
        or not schedule.withdrawn <= last.launch.withdrawn
    ):
        yield "The last launch did not finish, and what only it asked for is withdrawn. To go on with that instead:"
        yield f"    {command(options_here(ledger, last.launch))}"


def record_launch(schedule: Schedule, hardware: str) -> None:
    plan = schedule.plan
    launch = Launch(
        request=plan.request,
        requests=schedule.search.requests,
        search_trials=schedule.search.trials,
        budget=schedule.search.budget,
        looks=schedule.confirm.asked,
        withdrawn=schedule.withdrawn,
        study=schedule.ledger.folder.name,
        question=plan.question,
        options=plan.origin.options,
        stated=plan.origin.stated,
        defaults=plan.origin.defaults,
        confirm_all=plan.confirm_all,
        limits=legal_ranges(plan),
        length_keys=plan.length_keys,
        eigenvalues=plan.eigenvalues,
        sweep_file=plan.origin.sweep_file,
        data_path=plan.data.path,
        test_fingerprint=plan.data.test.fingerprint(),
        classes=plan.data.class_sizes,
        hardware=hardware,
        code_version=code_version(),
        commit=commit(),
        versions=versions("torch", "ray", "optuna", "mlflow"),
    )
    schedule.ledger.define(plan.definition)
    schedule.ledger.append("launch", **launch.to_json())


def _work(schedule: Schedule, workers: Workers, interrupt: Interrupt) -> None:
    try:
        with workers:
            _train(schedule, workers, interrupt)
            while not interrupt.stopping and _discard_lost_finalists(schedule):
                schedule = Schedule(schedule.plan, schedule.ledger)
                _train(schedule, workers, interrupt)
            if not interrupt.stopping:
                schedule.ledger.note_mended()
                _score_references(schedule.plan, schedule.ledger)
                _audit(schedule.plan, schedule.ledger, workers, interrupt)
    except Exception as error:
        broke = f"{traceback.format_exc()}The run broke; launch again to go on from here."
        interrupt.halt(cannot_write(error) if isinstance(error, OSError) and error.errno in FULL else broke)


def _train(schedule: Schedule, workers: Workers, interrupt: Interrupt) -> None:
    schedule.search.begin(workers.expected, schedule.pack_limit(bool(workers.gpus)))
    schedule.advance()
    if schedule.startable:
        scratch = workers.start("study.execution.training")
        import_module("study.execution.training").train(schedule, workers, interrupt, scratch)


def _discard_lost_finalists(schedule: Schedule) -> bool:
    """Return whether any finalist's best trial has lost its checkpoint. The others' may be deleted to free space."""
    ledger = schedule.ledger
    records = [ledger.records[row["trial"]] for row in best_trials(results_table(ledger))]
    lost = [
        record
        for record in records
        if not ledger.holds_own_checkpoint(record) and (record.slot.stage == "search" or schedule.confirm.seeds)
    ]
    for record in lost:
        say(f"The checkpoint of trial {record.trial} is missing or damaged, so it is trained again.")
        ledger.discard(record.trial)
    return bool(lost)


def _score_references(plan: Plan, ledger: Ledger) -> None:
    """The test split stays closed until a confirm round has opened it."""
    splits = ["val", "test"] if ledger.rounds else ["val"]
    is_scored = f"{splits[-1]}/clean_accuracy" in ledger.references.get("pixels", {})
    if plan.references and not is_scored and any(record.state == "complete" for record in ledger.records):
        params = plan.space.surveyed[0][0].params
        ledger.append("references", references=score_references(plan.data, params, plan.objective, splits))


def _audit(plan: Plan, ledger: Ledger, workers: Workers, interrupt: Interrupt) -> None:
    verdict = judge(results_table(ledger))
    if not (verdict.best and verdict.best["checkpoint"]):
        return
    trial = verdict.best["trial"]
    export = cache(partial(export_winner, ledger, trial, plan.loadable_methods))
    if due := trials_to_audit(plan, ledger, verdict):
        auditor = Auditor(plan, ledger, verdict, due)
        named = ", ".join(f"trial {row['trial']} ({row['arm']})" for row in due)
        say(f"Auditing {named} on {len(auditor.images):,} test images")
        if auditor.attacker.missing:
            workers.start("study.tracking.mlflow_model")
            auditor.attacker.run(workers, interrupt, meanwhile=export)
        if interrupt.stopping:
            return
        auditor.record()
    if trial in ledger.audits and ledger.audits[trial].passed:
        export()
    else:
        discard_export(ledger, trial)
