"""python -m study.launch: run a sweep, or list them."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

from search_spaces.catalogue import find_sweep, questions
from study.cli import DEFAULT_STORE, StoreOption, run_command, say
from study.store import Store
from trainables.errors import BadInput
from trainables.startup import collector_paused

MAX_SEEDS = 10_000


def launch(
    sweep: Annotated[str | None, Argument(help="A built-in sweep, or a Python file that defines one.")] = None,
    scale: Annotated[str, Option(envvar="STUDY_SCALE", help="smoke, quick or paper.")] = "quick",
    data: Annotated[str | None, Option(help="digits, mnist, fashion-mnist, or color- before one of them.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Fix (epochs=10), list (rho=0.9,0.95) or range (lr=1e-4:1e-2:log)."),
    ] = None,
    seeds: Annotated[int | None, Option(min=1, max=MAX_SEEDS, help="Seeds per configuration.")] = None,
    trials: Annotated[
        int | None, Option(min=1, help="Nuisance points per arm; with a range on the axis, configurations.")
    ] = None,
    confirm_seeds: Annotated[int | None, Option(min=1, max=MAX_SEEDS, help="Fresh seeds for the finalists.")] = None,
    no_confirm: Annotated[bool, Option("--no-confirm", help="Stop after the search; read no test data.")] = False,
    name: Annotated[str | None, Option(help="The study to start, resume or extend.")] = None,
    store: StoreOption = DEFAULT_STORE,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its size, and train nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object on standard output.")] = False,
) -> int:
    """Run SWEEP and print its answer. The same command resumes or extends the study. Without SWEEP, list them."""
    if sweep is None:
        listing = "\n".join(f"{name:<12} {question}" for name, question in questions().items())
        print(json.dumps(questions()) if as_json else listing)
        return 0
    if no_confirm and confirm_seeds:
        raise BadInput("--confirm-seeds and --no-confirm contradict each other; drop one")
    with collector_paused(), redirect_stdout(sys.stderr):  # a user's file may print
        found = find_sweep(sweep)
        # Imported late: they bring torch, which listing sweeps and refusing an unknown one do without.
        from study.plan import make_plan
        from study.runner import rehearse, run_study

    plan = make_plan(
        *found,
        scale=scale.strip().lower(),
        data=data,
        typed=settings or [],
        seeds=seeds,
        trials=trials,
        confirm_seeds=0 if no_confirm else confirm_seeds,
        name=name,
    )
    if dry_run:
        text, sizes = rehearse(plan, Store(store))
        print(json.dumps(sizes) if as_json else text)
        return 0
    answer, exit_status = run_study(plan, Store(store))
    if as_json:
        say(answer.as_text())
    print(json.dumps(answer.as_json()) if as_json else answer.as_text())
    return exit_status


if __name__ == "__main__":
    run_command("launch", launch)
