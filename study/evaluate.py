"""python -m study.evaluate: attack a study's finalists, or one checkpoint."""

import json
import sys
from contextlib import redirect_stdout

import click

from study.base.console import say
from study.cli import only_one, run_command, store_option
from study.storage.store import Store
from trainables.attacks.catalogue import ATTACKS
from trainables.errors import unknown
from trainables.startup import collector_paused

CHOICES = [name for name in ATTACKS if name != "transfer"]  # that needs a second model
DEFAULT_ATTACKS = ("fgsm", "pgd", "pgd-strong", "cw-linf")


@click.command()
@click.argument("target", metavar="NAME|CHECKPOINT")
@click.option("--attack", "attacks", multiple=True, metavar="NAME", help=f"Repeat it, or list: {', '.join(CHOICES)}.")
@click.option("--eps", "radii", multiple=True, metavar="E", help="A radius, such as 8/255; the study's by default.")
@click.option("--data", multiple=True, callback=only_one, help="Another named set or path, with the same classes.")
@click.option("--images", type=click.IntRange(1), default=1000, metavar="N", help="The most test images; 1,000.")
@click.option("--pixels", type=click.IntRange(1, 100), default=1, metavar="K", help="How many one-pixel changes.")
@click.option("--sweep", metavar="FILE", help="The file that defines your own method, if it has moved.")
@store_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
def evaluate(
    target: str,
    attacks: tuple[str, ...],
    radii: tuple[str, ...],
    data: str | None,
    images: int,
    pixels: int,
    sweep: str | None,
    store: Store,
    as_json: bool,
) -> int:
    """Attack the finalists of the study NAME, or one CHECKPOINT, on test images.

    The default attacks are fgsm, pgd, pgd-strong and cw-linf. The same command goes on after an interrupt.
    """
    names = [name.strip().lower().replace("_", "-") for typed in attacks for name in typed.split(",")]
    if strangers := [name for name in names if name not in CHOICES]:
        raise unknown("attack", strangers[0], CHOICES)
    with collector_paused(), redirect_stdout(sys.stderr):  # late, so that --help is quick; a user's file may print
        from study.auditing.accuracy_table import Evaluation
        from study.auditing.targets import find_targets

        targets = find_targets(target, store, data, images, sweep)
    evaluation = Evaluation(targets, list(dict.fromkeys(names or DEFAULT_ATTACKS)), radii, pixels)
    if signal := evaluation.attack():
        say("Interrupted. Run it again to go on from here.")
        return 128 + signal
    print(json.dumps(evaluation.as_json()) if as_json else evaluation.as_text(), flush=True)
    evaluation.log_to_mlflow()
    return 0


if __name__ == "__main__":
    run_command(evaluate)
