"""One launch, from taking the ledger to the published answer."""

import shlex
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from study.cli import say
from study.interrupt import Interrupt
from study.ledger import Ledger
from study.local_ray import import_ray, local_ray
from study.machine import Machine, code_version, this_machine, versions
from study.outline import outline, sizes
from study.plan import Plan
from study.publish import Answer, publish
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
    return outline(schedule, this_machine(schedule.left)), sizes(schedule)


def run_study(plan: Plan, store: Store) -> tuple[Answer, int]:
    """The answer so far, and the exit status."""
    store.require_writable()
    ledger = Ledger(store.folder(plan.name))
    interrupt = Interrupt()
    with ledger.writing(plan.definition):
        schedule = Schedule(plan, ledger)
        interrupt.listen()
        machine = this_machine(schedule.left)
        say(outline(schedule, machine))
        record_launch(schedule, machine.description)

        broke = False
        with Tracker(store, ledger, interrupt) as tracker:
            try:
                schedule.sampler.rebuild(schedule.seeds)
                if schedule.ready():
                    _train_on_ray(schedule, machine, interrupt)
            except Exception:
                broke = True
                say(f"{traceback.format_exc()}The run broke; launch again to go on from here.")
            answer = publish(store, ledger, tracker.finish)

    if interrupt.signal:
        say("Interrupted. Launch again to go on from here.")
        return answer, 128 + interrupt.signal
    return answer, 1 if broke or answer.verdict.best is None else 0


def record_launch(schedule: Schedule, hardware: str) -> None:
    schedule.ledger.append(
        "launch",
        **schedule.request.to_json(),
        question=schedule.plan.sweep.question,
        confirm_all=schedule.plan.confirm_all,
        eigenvalues=schedule.plan.eigenvalues,
        search_trials=schedule.search_trials,
        command=shlex.join(["python", "-m", "study.launch", *sys.argv[1:]]),
        hardware=hardware,
        code_version=code_version(),
        versions=versions(),
    )


def _train_on_ray(schedule: Schedule, machine: Machine, interrupt: Interrupt) -> None:
    with ExitStack() as stack:
        # Starting Ray is mostly waiting, so Tune is imported meanwhile. Nothing may overlap stopping it: a
        # collection in another thread can touch Ray's half-closed core, which ends the process.
        with collector_paused(), ThreadPoolExecutor(1) as background:
            import_ray()
            training = background.submit(import_module, "study.training")
            scratch = stack.enter_context(local_ray(machine))
        training.result().train(schedule, machine, interrupt, scratch)
