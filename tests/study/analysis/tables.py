"""Made-up results tables."""

from dataclasses import replace

from study.analysis.table import About, Dimension, Table

DEFINITION = {"eps": "0.1", "attack_steps": "20", "preprocessing": "logit"}
DEFINITION |= {"train_size": "4000", "val_size": "500", "test_size": "500"}


def rows(arm, scores, round=0):
    """A score is an accuracy, or the state of a seed that has none."""
    for seed, score in enumerate(scores):
        complete, baseline = not isinstance(score, str), not arm.startswith("rho=")
        yield {
            **{"trial": seed, "stage": "confirm" if round else "search", "round": round, "seed": seed},
            **{"arm": arm, "configuration": arm, "baseline": baseline, "rho": None if baseline else float(arm[4:])},
            **{"state": "complete" if complete else score, "error": None if complete else "cause"},
            **{"precision": "bf16", "code_version": "a", "checkpoint": "somewhere", "alias": "avae", "epochs": 8},
            **{f"{split}/{kind}_accuracy": score for split in ("val", "test") for kind in ("clean", "robust")},
        }


def table(search, confirm=None, **changes):
    """By default the ends of the axis are the method's limits, so that nothing lies beyond them."""
    confirm, values = confirm or {}, sorted(float(arm[4:]) for arm in search if arm.startswith("rho="))
    about = About(
        study="s",
        question="Which?",
        scale="quick",
        data="digits",
        objective="robust_accuracy",
        axis=["rho"],
        space={"rho": Dimension(values=values, low=values[0], high=values[-1], least=values[0], most=values[-1])},
        sampled=False,
        fitted=[],
        search_trials=sum(map(len, search.values())),
        confirm_seeds=max(map(len, confirm.values()), default=0),
        confirm_all=False,
        eigenvalues=[],
        rounds=[list(confirm)] if confirm else [],
        audits=[],
        classes={},
        definition=DEFINITION,
        commands=[],
        options={"sweep": "my sweep.py", "settings": {"lr": "0.1"}},
        sweep_file="/home/my sweep.py",
        versions={},
    )
    stages = [(search, 0), (confirm, 1)]
    made = [row for arms, n in stages for arm, scores in arms.items() for row in rows(arm, scores, n)]
    return Table(replace(about, **changes), made)
