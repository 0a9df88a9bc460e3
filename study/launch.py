"""python -m study.launch: run a sweep, or list them."""

import json
import os
import sys
import traceback
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from study.planning.plan import Plan

SEED_COUNT = click.IntRange(1, MAX_SEEDS)


@click.command()
@click.argument("sweep", required=False)
@click.option("--scale", envvar="STUDY_SCALE", default="quick", help="smoke, quick or paper: $STUDY_SCALE, else quick.")
@click.option(
    "--data",
    multiple=True,
    callback=only_one,
    help="A named set (mnist, cifar10, ...), or the path of class folders, images with a CSV, Parquet or an .npz.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="A value (epochs=10), a list (rho=0.9,0.95) or a range (lr=1e-4:1e-2:log). ARM.KEY is for one arm.",
)
@click.option(
    "--objective", metavar="NAME[,NAME]", help="The metrics to rank by. Several are averaged; -NAME is minimised."
)
@click.option(
    "--at-least", multiple=True, metavar="NAME=VALUE", help="A floor on validation, such as clean_accuracy=0.9."
)
@click.option(
    "--retrain", metavar="STUDY", help="Train that study's winner alone, changed by --set, --scale or --data."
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
@click.option(
    "--debug", is_flag=True, help="Train one trial in this process, for prints and breakpoints. Writes no study."
)
@click.option("--dry-run", is_flag=True, help="Show the plan and its size, and train nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
def launch(store: Store, cluster: str | None, debug: bool, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Run SWEEP, a built-in sweep or a Python file, and print its answer. Without SWEEP, list the built-in ones.

    A new study is a race, unless --seeds or --trials asks for an even grid.
    The same command resumes the study; with more seeds, trials, budget or axis values, it extends it.
    """
    if flags["sweep"] is None and flags["retrain"] is None:
        listing = "\n".join(f"{name:<20} {question}" for name, question in questions().items())
        print(json.dumps(questions()) if as_json else listing)
        return 0
    if flags["no_confirm"] and flags["confirm_seeds"]:
        raise BadInput("--confirm-seeds and --no-confirm contradict each other; drop one")
    options = _typed_options()
    if cluster:
        from study.cluster.submit import submit_launch

        try:
            return submit_launch(
                cluster, flags["settings"], options | {"debug": debug, "dry_run": dry_run, "json": as_json}
            )
        except Unreachable:
            if as_json:
                print(json.dumps(dict.fromkeys(["study", "results", "report", "tracking_uri", "best"])))
            raise

    tracker = None if dry_run or debug else click.get_current_context().with_resource(Tracker())
    try:
        with redirect_stdout(sys.stderr):  # a user's file may print
            plan = _plan(flags, options, store, debug)
    except BadInput as error:
        if debug and error.__cause__:
            traceback.print_exception(error.__cause__)
        raise
    from study.runner import debug_trial, describe_plan, run_study

    if debug and not dry_run:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            metrics = debug_trial(plan)
        print(json.dumps({"metrics": metrics}) if as_json else "No study was written.")
        return 0
    if tracker is None:
        text, sizes = describe_plan(plan, store)
        print(json.dumps(sizes) if as_json else text)
        return 0
    answer, exit_status = run_study(plan, store, tracker)
    if as_json:
        say(answer.as_text())
    print(json.dumps(answer.as_json()) if as_json else answer.as_text())
    return exit_status


def _plan(flags: dict[str, Any], options: dict[str, Any], store: Store, debug: bool) -> Plan:
    with collector_paused():
        if retrained := options.pop("retrain", None):
            from study.planning.retraining import retraining_options

            typed = options | {"settings": flags["settings"]}
            if click.get_current_context().get_parameter_source("scale") == ParameterSource.ENVIRONMENT:
                del typed["scale"]
            options = retraining_options(retrained, store, typed)
            flags = flags | options | {"settings": [f"{key}={text}" for key, text in options["settings"].items()]}
        found = find_sweep(flags["sweep"])
        # Imported late: they bring torch, which listing sweeps and refusing an unknown one do without.
        import study.runner  # noqa: F401
        from study.planning.planner import make_plan
    as_they_are = ["data", "objective", "at_least", "seeds", "trials", "budget", "audit_size", "name"]
    return make_plan(
        *found,
        **{key: flags[key] for key in (*as_they_are, "prune", "pack", "gpus", "step_timeout")},
        scale=flags["scale"].strip().lower(),
        typed=flags["settings"],
        confirm_seeds=0 if flags["no_confirm"] else flags["confirm_seeds"],
        store=None if debug else store,
        compiling=flags["compile"],
        rehearsed=not debug,
        options=options | {"cluster": os.environ.get(CLUSTER_VARIABLE)},
    )


def _typed_options() -> dict[str, Any]:
    """What it takes to launch this study again. A scale from the environment counts, but not a store."""
    context = click.get_current_context()
    options = context.params | {"store": context.params["store"].typed}
    given = [key for key in options if context.get_parameter_source(key) != ParameterSource.DEFAULT]
    if context.get_parameter_source("store") == ParameterSource.ENVIRONMENT:
        given.remove("store")
    return {key: options[key] for key in given if key not in ("settings", "cluster", "debug", "dry_run", "as_json")}


if __name__ == "__main__":
    run_command(launch)
