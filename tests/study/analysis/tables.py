"""Made-up results tables."""

from dataclasses import replace

from study.analysis.definition import ArmDefinition, Definition, Dimension
from study.analysis.table import About, Table
from trainables.objective import ROBUST_ACCURACY

SCORING = {"eps": 0.1, "attack_steps": 20, "preprocessing": "logit"}
DEFINITION = Definition(
    arms=[ArmDefinition("avae", "avae", {})],
    baselines=[],
    axis=["rho"],
    objective=ROBUST_ACCURACY,
    scale="quick",
    data="digits",
    data_fingerprint="0",
    source=None,
    fixed={"avae": SCORING | {"train_size": 4000, "val_size": 500, "test_size": 500}},
    tuned={},
)
CLASSES = {str(digit): [400, 50, 50] for digit in range(10)}


def rows(arm, scores, round=0):
    """A score is a robust accuracy, `"chance"` for a constant model, or the state of a seed that has none."""
    for seed, score in enumerate(scores):
        state = score if score in ("diverged", "failed", "unfinished") else "complete"
        baseline, stage = not arm.startswith("rho="), "confirm" if round else "search"
        yield {
            **{"trial": seed, "stage": stage, "round": round, "seed": seed, "counted": True},
            "varied": [] if baseline else ["rho"],
            **{"arm": arm, "configuration": arm, "baseline": baseline, "rho": None if baseline else float(arm[4:])},
            **{"state": state, "error": None if state == "complete" else "cause", "at_chance": score == "chance"},
            **{"precision": "bf16", "code_version": "a", "checkpoint": "somewhere", "alias": "avae", "epochs": 8},
            **(accuracies(score, stage) if state == "complete" else {}),
        }


def accuracies(score, stage):
    """The score is on the split that its stage is judged on. The others differ, so that reading a wrong one shows."""
    if score == "chance":
        return {f"{split}/{kind}_accuracy": 0.1 for split in ("val", "test") for kind in ("clean", "robust")}
    if stage == "search":
        return {"val/robust_accuracy": score, "val/clean_accuracy": 0.95}
    on_validation = {"val/robust_accuracy": score / 2, "val/clean_accuracy": 0.96}
    return on_validation | {"test/robust_accuracy": score, "test/clean_accuracy": 0.97}


def table(search, confirm=None, objective=ROBUST_ACCURACY, axis=("rho",), **changes):
    """By default the ends of the axis are the method's limits, so that nothing lies beyond them."""
    confirm, values = confirm or {}, sorted(float(arm[4:]) for arm in search if arm.startswith("rho="))
    about = About(
        study="s",
        question="Which?",
        space={"rho": Dimension(values=values, low=values[0], high=values[-1], least=values[0], most=values[-1])},
        sampled=False,
        fitted=[],
        search_trials=sum(map(len, search.values())),
        confirm_seeds=max(map(len, confirm.values()), default=0),
        confirm_all=False,
        eigenvalues=[],
        rounds=[list(confirm)] if confirm else [],
        audits=[],
        classes=CLASSES,
        definition=replace(DEFINITION, objective=objective, axis=list(axis)),
        length_keys={"avae": "epochs"},
        commands=[],
        options={"sweep": "my sweep.py", "settings": {"lr": "0.1"}},
        sweep_file="/home/my sweep.py",
        versions={},
    )
    stages = [(search, 0), (confirm, 1)]
    made = [row for arms, n in stages for arm, scores in arms.items() for row in rows(arm, scores, n)]
    return Table(replace(about, **changes), made)
