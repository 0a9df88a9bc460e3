"""python -m study.launch: run a sweep, or list them."""

import json
import os
import sys
from contextlib import redirect_stdout

import click
from click.core import ParameterSource

from search_spaces.catalogue import find_sweep, questions
from study.analysis.looks import MAX_SEEDS
from study.base.console import Unreachable, say
from study.cli import only_one, run_command, store_option
from study.storage.store import CLUSTER_VARIABLE, Store
from study.tracking.tracker import Tracker
from trainables.errors import BadInput
from trainables.startup import collector_paused

SEED_COUNT = click.IntRange(1, MAX_SEEDS)


@click.command()
@click.argument("sweep", required=False)
@click.option("--scale", envvar="STUDY_SCALE", default="quick", help="smoke, quick or paper: $STUDY_SCALE, else quick.")
@click.option(
    "--data",
    multiple=True,
    callback=only_one,
    help="A named set (digits, mnist, cifar10, ...), or the path of class folders or Parquet.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Fix a value (epochs=10), list values (rho=0.9,0.95) or give a range (lr=1e-4:1e-2:log).",
)
@click.option(
    "--seeds",
    type=SEED_COUNT,
    metavar="N",
    help="Seeds per configuration of an even grid; on a race, for each arm's best.",
)
@click.option(
    "--trials", type=click.IntRange(1), metavar="N", help="Nuisance points per arm; for an axis range, configurations."
)
@click.option(
    "--budget", metavar="N|TIME", help="The most trials or time (8h) for a race. By default, its even grid's size."
)
@click.option("--confirm-seeds", type=SEED_COUNT, metavar="N", help="Fresh seeds for the winner and its rivals.")
@click.option("--no-confirm", is_flag=True, help="Stop after the search, and score no test data.")
@click.option(
    "--audit-size", type=click.IntRange(0), metavar="N", help="Test images for the winner's audit; 0 for none."
)
@click.option("--prune", is_flag=True, help="End an even grid's hopeless configurations early.")
@click.option("--name", help="The study to start, resume or extend.")
@store_option
@click.option("--cluster", metavar="FILE", help="Run it on the cluster that `ray up FILE` made.")
@click.option("--gpus", type=click.FloatRange(0, 1), metavar="SHARE", help="Of a GPU for each worker; 0 for CPUs only.")
@click.option(
    "--pack", type=click.IntRange(1), metavar="N", help="Trials that a worker trains at once: 64 on a GPU, else 1."
)
@click.option(
    "--compile",
    type=click.Choice(["auto", "always", "never"], case_sensitive=False),
    default="auto",
    help="Compile the VAE family's steps. auto does so on CPUs, where it pays back.",
)
@click.option(
    "--step-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Fail a trial that goes this long without a step. By default 3 minutes if it is idle, and longer if busy.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan and its size, and train nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
def launch(
    sweep: str | None,
    scale: str,
    data: str | None,
    settings: tuple[str, ...],
    seeds: int | None,
    trials: int | None,
    budget: str | None,
    confirm_seeds: int | None,
    no_confirm: bool,
    audit_size: int | None,
    prune: bool,
    name: str | None,
    store: Store,
    cluster: str | None,
    gpus: float | None,
    pack: int | None,
    compile: str,
    step_timeout: float | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Run SWEEP, a built-in sweep or a Python file, and print its answer. Without SWEEP, list the built-in ones.

    A new study is a race, unless --seeds or --trials asks for an even grid.
    The same command resumes the study; with more seeds, trials, budget or axis values, it extends it.
    """
    if sweep is None:
        listing = "\n".join(f"{name:<20} {question}" for name, question in questions().items())
        print(json.dumps(questions()) if as_json else listing)
        return 0
    if no_confirm and confirm_seeds:
        raise BadInput("--confirm-seeds and --no-confirm contradict each other; drop one")
    if cluster:
        from study.cluster.submit import submit

        options = _typed_options() | {"dry_run": dry_run, "json": as_json}
        try:
            return submit(cluster, settings, options)
        except Unreachable:
            if as_json:
                print(json.dumps(dict.fromkeys(["study", "results", "report", "tracking_uri", "best"])))
            raise
    tracker = None if dry_run else click.get_current_context().with_resource(Tracker())
    with collector_paused(), redirect_stdout(sys.stderr):  # a user's file may print
        found = find_sweep(sweep)
        # Imported late: they bring torch, which listing sweeps and refusing an unknown one do without.
        from study.planning.planner import make_plan
        from study.runner import describe_plan, run_study

    plan = make_plan(
        *found,
        scale=scale.strip().lower(),
        data=data,
        typed=settings,
        seeds=seeds,
        trials=trials,
        budget=budget,
        confirm_seeds=0 if no_confirm else confirm_seeds,
        audit_size=audit_size,
        name=name,
        store=store,
        prune=prune,
        pack=pack,
        compiling=compile,
        gpus=gpus,
        step_timeout=step_timeout,
        options=_typed_options() | {"cluster": os.environ.get(CLUSTER_VARIABLE)},
    )
    if tracker is None:
        text, sizes = describe_plan(plan, store)
        print(json.dumps(sizes) if as_json else text)
        return 0
    answer, exit_status = run_study(plan, store, tracker)
    if as_json:
        say(answer.as_text())
    print(json.dumps(answer.as_json()) if as_json else answer.as_text())
    return exit_status


def _typed_options() -> dict[str, object]:
    """What it takes to launch this study again. A scale from the environment counts, but not a store."""
    context = click.get_current_context()
    options = context.params | {"store": context.params["store"].typed}
    given = [key for key in options if context.get_parameter_source(key) != ParameterSource.DEFAULT]
    if context.get_parameter_source("store") == ParameterSource.ENVIRONMENT:
        given.remove("store")
    return {key: options[key] for key in given if key not in ("settings", "cluster", "dry_run", "as_json")}


if __name__ == "__main__":
    run_command(launch)
