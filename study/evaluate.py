"""python -m study.evaluate: attack a study's finalists, one checkpoint, or somebody else's model."""

import json
import sys
from contextlib import redirect_stdout

import click

from study.base.console import say
from study.cli import only_one, run_command, store_option
from study.storage.store import Store
from trainables.attacks.catalogue import ATTACKS
from trainables.config import MAX_SIDE
from trainables.errors import BadInput, unknown
from trainables.startup import collector_paused
from trainables.threat_model import NORMS

CHOICES = [name for name in ATTACKS if name != "transfer"]  # that needs a second model


@click.command()
@click.argument("target", metavar="NAME|CHECKPOINT|MODEL.pt2")
@click.option("--attack", "attacks", multiple=True, metavar="NAME", help=f"Repeat it, or list: {', '.join(CHOICES)}.")
@click.option("--eps", "radii", multiple=True, metavar="E", help="A radius, such as 8/255; the study's by default.")
@click.option("--norm", type=click.Choice(list(NORMS), case_sensitive=False), help="The study's, or linf, by default.")
@click.option("--audit", is_flag=True, help="Run every attack and masking check, and write a report.")
@click.option("--data", multiple=True, callback=only_one, help="Another named set or path, with the same classes.")
@click.option("--images", type=click.IntRange(1), default=1000, metavar="N", help="The most test images; 1,000.")
@click.option("--image-size", type=click.IntRange(1, MAX_SIDE), metavar="N", help="The side of a .pt2 model's images.")
@click.option("--pixels", type=click.IntRange(1, 100), default=1, metavar="K", help="How many one-pixel changes.")
@click.option("--sweep", metavar="FILE", help="The file that defines your own method, if it has moved.")
@store_option
@click.option("--cluster", metavar="FILE", help="Run it on the cluster that `ray up FILE` made.")
@click.option("--handover", is_flag=True, hidden=True, help="Read the model from `study.audit`, on standard input.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
def evaluate(
    target: str,
    attacks: tuple[str, ...],
    radii: tuple[str, ...],
    norm: str | None,
    audit: bool,
    data: str | None,
    images: int,
    image_size: int | None,
    pixels: int,
    sweep: str | None,
    store: Store,
    cluster: str | None,
    handover: bool,
    as_json: bool,
) -> int:
    """Attack the finalists of the study NAME, one CHECKPOINT, or a torch.export MODEL, on test images.

    The default attacks are fgsm, pgd, pgd-strong and PGD on the margin. The same command goes on after an interrupt.
    """
    names = [name.strip().lower().replace("_", "-") for typed in attacks for name in typed.split(",")]
    if strangers := [name for name in names if name not in CHOICES]:
        raise unknown("attack", strangers[0], CHOICES)
    if cluster:
        from study.cluster.submit import submit_evaluation

        options = {"attack": names, "eps": radii, "norm": norm, "audit": audit, "data": data, "images": images}
        options |= {"image_size": image_size, "pixels": pixels, "json": as_json}
        return submit_evaluation(cluster, target, sweep, options)

    with collector_paused(), redirect_stdout(sys.stderr):  # late, so that --help is quick; a user's file may print
        from study.auditing.accuracy_table import Evaluation
        from study.auditing.attack_choice import choose_attacks
        from study.auditing.foreign import exported_targets, handed_over_targets, is_foreign
        from study.auditing.targets import find_targets

        if handover:
            targets = handed_over_targets(sys.stdin.buffer.read(), store, images, image_size or 0)
        elif is_foreign(target, store):
            targets = exported_targets(target, store, data, images, image_size or 0)
        elif image_size:
            raise BadInput("--image-size is for a .pt2 model; a checkpoint has the size that it was trained at")
        else:
            targets = find_targets(target, store, data, images, sweep)
    evaluation = Evaluation(targets, choose_attacks(targets, names, radii, norm, pixels, audit), audit)
    if signal := evaluation.attack():
        say("Interrupted. Run it again to go on from here.")
        return 128 + signal
    print(json.dumps(evaluation.as_json()) if as_json else evaluation.as_text(), flush=True)
    evaluation.log_to_mlflow()
    return 0


if __name__ == "__main__":
    run_command(evaluate)
