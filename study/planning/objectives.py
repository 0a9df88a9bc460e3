"""Reading `--objective` and `--at-least`, and a sweep's own."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from study.planning.settings import split_list
from trainables.errors import BadInput, unknown
from trainables.objective import ACCURACIES, ELBOS, LOWERED, PROBE_ACCURACY, Objective

WORST_CASE = "worst_case_accuracy"


def read_objective(terms: str | Sequence[str], floors: Mapping[str, float], typed_floors: Sequence[str]) -> Objective:
    """A typed floor takes the place of the sweep's on the same metric."""
    items = split_list(_plain(terms if isinstance(terms, str) else ",".join(terms)))
    if not items:
        raise BadInput("the objective names no metric; write, for example, --objective robust_accuracy")
    signed = {(LOWERED if item.startswith(LOWERED) else "") + _metric(item.lstrip("+- ")) for item in items}
    typed = [_floor(item) for text in typed_floors for item in re.split(r"[,;](?=[^,;]*=)", _plain(text))]
    if len(dict(typed)) < len(set(typed)):
        raise BadInput(f"--at-least gives one metric two floors ({', '.join(typed_floors)}); keep one")
    least = dict(_floor(f"{name}={floor}") for name, floor in floors.items()) | dict(typed)
    objective = Objective(tuple(sorted(signed, key=lambda term: term.lstrip(LOWERED))), dict(sorted(least.items())))
    if len(objective.signs) < len(objective.terms):
        raise BadInput(f"the objective {','.join(items)} both raises and lowers one metric; keep one")
    return objective


def require_logged(objective: Objective, method: str, logged: Collection[str]) -> None:
    """`logged` has the keys of all that a trial of this method scores."""
    names = sorted(key.removeprefix("val/") for key in logged if key.startswith("val/"))
    for name in objective.named:
        if name in names:
            continue
        if name == "loss" or f"train/{name}" in logged:
            raise _of_training(name)
        raise unknown(f"metric of {method}:", name, names)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("≥", "=").strip("'\" ")


def _metric(typed: str) -> str:
    name = typed.strip().removeprefix("val/")
    usual = re.sub(r"[ -]+", "_", name.lower())
    if usual in (*ACCURACIES, *ELBOS, "balanced_accuracy", "balanced_robust_accuracy", WORST_CASE):
        name = usual
    if name.startswith("train/"):
        raise _of_training(name)
    if name.startswith("test/") or name == WORST_CASE:
        raise BadInput(f"{name} is scored on the test split, which never chooses the winner; name a metric of val/")
    return name


def _of_training(name: str) -> BadInput:
    return BadInput(f"{name} comes from training, and only a metric of the validation split compares across arms")


def _floor(text: str) -> tuple[str, float]:
    name, _, number = (part.strip() for part in text.replace(">=", "=").partition("="))
    try:
        floor = float(number.removesuffix("%"))
    except ValueError:
        floor = math.nan
    if not name or name.startswith(LOWERED) or name.endswith("<") or not math.isfinite(floor):
        raise BadInput(f"--at-least {text} is not METRIC=NUMBER; write, for example, --at-least clean_accuracy=0.9")
    name = _metric(name)
    if PROBE_ACCURACY.fullmatch(name):
        floor = round(floor / 100, 12) if number.endswith("%") else floor
        if not 0 <= floor <= 1:
            raise BadInput(f"{name} lies in 0..1, so a floor of {number} is out of range; for 90%, write {name}=0.9")
    return name, floor
