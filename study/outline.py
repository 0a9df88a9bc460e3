"""The plan in words: a launch's first lines, and all of a dry run."""

from typing import Any

from study.machine import Machine
from study.schedule import Schedule
from study.space import label


def outline(schedule: Schedule, machine: Machine) -> str:
    plan = schedule.plan
    sizes = "{train_size:,} train / {val_size:,} val / {test_size:,} test".format(**plan.data.sizes)
    configurations = schedule.search_trials // schedule.seeds
    trials = f"{schedule.search_trials} search (configurations: {configurations}, seeds: {schedule.seeds})"
    trials += f" + {schedule.confirm_trials} confirm" if schedule.confirm_seeds else ", no confirm stage"
    if schedule.ledger.records:
        trials += f"; up to {schedule.left} left to run" if schedule.left else "; none left to run"
    lines = {
        "study": f"{plan.name}, {plan.scale} scale",
        "data": f"{plan.data.name}, {sizes}",
        "trials": trials,
        "hardware": machine.description,
        "axis": label(plan.varied(plan.axis)),
        "nuisance": label(plan.varied(plan.nuisance)) or "none",
        "baselines": plan.definition["baselines"],
        "fixed": label({key: value for key, value in plan.constants.items() if key not in plan.data.sizes}),
    }
    return "\n".join([plan.sweep.question, *(f"  {name:<10} {text}" for name, text in lines.items())])


def sizes(schedule: Schedule) -> dict[str, Any]:
    """What `--dry-run --json` prints."""
    return {
        "study": schedule.plan.name,
        "definition": schedule.plan.definition,
        "configurations": list(schedule.configurations),
        "configurations_to_sample": len(schedule.proposals),
        "search_trials": schedule.search_trials,
        "confirm_trials": schedule.confirm_trials,
        "trials_left": schedule.left,
    }
