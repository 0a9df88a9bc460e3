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
from study.local_ray import configure_ray, local_ray
from study.machine import code_version, this_machine, versions
from study.outline import outline, sizes
from study.plan import Plan
from study.publish import Answer, publish
from study.schedule import Schedule
from study.store import Store
from study.tracking import Tracker


def rehearse(plan: Plan, store: Store) -> tuple[str, dict[str, Any]]:
    """The plan in words and in figures. Writes nothing."""
    ledger = Ledger(store.folder(plan.name))
    ledger.require_definition(plan.definition)
    schedule = Schedule(plan, ledger)
    return outline(schedule, this_machine(schedule.left)), sizes(schedule)


def run_study(plan: Plan, store: Store) -> tuple[Answer, int]:
    """The answer so far, and the exit status."""
    ledger = Ledger(store.folder(plan.name))
    interrupt = Interrupt()
    with ledger.writing(plan.definition), ThreadPoolExecutor(1) as background:
        schedule = Schedule(plan, ledger)
        interrupt.listen()
        machine = this_machine(schedule.left)
        say(outline(schedule, machine))
        ledger.append(
            "launch",
            **schedule.request.to_json(),
            question=plan.sweep.question,
            search_trials=schedule.search_trials,
            command=shlex.join(["python", "-m", "study.launch", *sys.argv[1:]]),
            hardware=machine.description,
            code_version=code_version(),
            versions=versions(),
        )

        broke = False
        with Tracker(store, ledger, interrupt) as tracker:
            with ExitStack() as ray_running:
                try:
                    schedule.sampler.rebuild(schedule.seeds)
                    if schedule.ready():
                        configure_ray()
                        import_module("ray")
                        # Starting Ray is mostly waiting, and so is stopping it: other work overlaps both.
                        training = background.submit(import_module, "study.training")
                        scratch = ray_running.enter_context(local_ray(machine))
                        training.result().train(schedule, machine, interrupt, scratch)
                except Exception:
                    broke = not interrupt.signal  # a signal to the whole process group takes Ray down too
                    if broke:
                        say(f"{traceback.format_exc()}The run broke; launch again to go on from here.")
                publishing = background.submit(publish, store, ledger, tracker.finish)
            answer = publishing.result()

    if interrupt.signal:
        say("Interrupted. Launch again to go on from here.")
        return answer, 128 + interrupt.signal
    return answer, 1 if broke or answer.verdict.best is None else 0
