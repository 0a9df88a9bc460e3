"""The plan in words: a launch's first lines, and all of a dry run."""

from typing import Any

from rich.filesize import decimal

from study.analysis.race import tolerance_in_words
from study.analysis.theory import predicted_collapse
from study.base.text import label
from study.planning.distributions import grid_size, has_range, points, varied
from study.planning.plan import Plan
from study.scheduling.race import RaceSearch
from study.scheduling.schedule import Schedule
from study.scheduling.search import GridSearch
from trainables.data.cutting import CUT
from trainables.data.phrases import a_few
from trainables.data.splits import Data

SHOWN_POINTS = 7
SHOWN_CLASSES = 10


def outline(schedule: Schedule, hardware: str, **estimates: float | None) -> str:
    plan, confirm = schedule.plan, schedule.confirm
    sizes = "{train_size:,} train / {val_size:,} val / {test_size:,} test".format(**plan.data.sizes)
    trials = _search_in_words(schedule)
    if confirm.fewest_trials < confirm.trials:
        trials += f" + {confirm.fewest_trials} to {confirm.trials} confirm"
    else:
        trials += f" + {confirm.trials} confirm" if confirm.seeds else ", no confirm stage"
    if confirm.seeds and plan.audit_size and plan.objective.attacked:
        trials += f", then an audit on {min(plan.audit_size, len(plan.data.test)):,} images"
    if schedule.ledger.records and not schedule.is_timed:
        trials += f"; up to {schedule.left} left to run" if schedule.left else "; none left to run"
    unsaid = [*plan.data.sizes] if plan.objective.attacked else [*plan.data.sizes, "eps", "attack_steps"]
    lines = {
        "study": f"{plan.name}, {plan.scale} scale",
        "data": f"{plan.data.name}, {sizes}",
        "trials": trials,
        "hardware": hardware,
        **_data_lines(plan.data),
        "axis": label(varied(plan.space.axis)),
        "nuisance": label(varied(plan.space.nuisance)) or "none",
        "baselines": plan.definition.in_words()["baselines"],
        "fixed": label({key: value for key, value in plan.definition.fixed_in_words().items() if key not in unsaid}),
    }
    if idle := plan.idle:
        lines["no effect"] = "; ".join(f"{key} while {reason}" for key, reason in idle.items())
    if plan.execution.prune and not schedule.search.prunes:
        lines["pruning"] = f"cannot fire: {schedule.search.obstacle_to_pruning}"
    lines |= plan.origin.notes
    if disk := estimates.get("disk_bytes"):
        lines["disk"] = f"about {decimal(round(disk))} when finished"
    for unit, key in (("core", "core_hours"), ("GPU", "gpu_hours")):
        if hours := estimates.get(key):
            amount, span = (hours, "hours") if hours >= 1 else (60 * hours, "minutes")
            lines["time"] = (
                f"about {float(f'{amount:.2g}'):,.12g} {unit}-{span} of uncompiled steps, from timing a few here"
            )
    if plan.space.fitted and plan.request.is_race:
        lines["fitted"] = f"{label(varied(plan.space.fitted))} where {label(plan.space.fitted_where)}"
    elif plan.space.fitted:
        space, usual = plan.space, plan.request.trials
        budget = f"{usual * space.fit_budget} configurations to another arm's {usual}"
        lines["fitted"] = f"{label(varied(space.fitted))} where {label(space.fitted_where)}, with {budget}"
    if plan.eigenvalues:
        shares = ", ".join(f"{percent:.0f}% at {point}" for point, percent in _predictions(plan).items())
        lines["collapse"] = f"linear theory predicts {shares}"
    return "\n".join([plan.question, *(f"  {name:<10} {text}" for name, text in lines.items())])


def _search_in_words(schedule: Schedule) -> str:
    search = schedule.search
    if isinstance(search, RaceSearch):
        within = tolerance_in_words(schedule.plan.objective)
        return (
            f"a race among {len(search.configurations):,} configurations, "
            f"until settled to {within}, for {search.budget.in_words()} at most"
        )
    return f"{search.trials} search (configurations: {search.trials // search.seeds}, seeds: {search.seeds})"


def sizes(schedule: Schedule) -> dict[str, Any]:
    """What `--dry-run --json` prints."""
    return {
        "study": schedule.plan.name,
        "definition": schedule.plan.definition.in_words(),
        "data": _data_figures(schedule.plan.data),
        "configurations": list(schedule.search.configurations),
        "configurations_to_sample": len(schedule.search.to_sample) if isinstance(schedule.search, GridSearch) else 0,
        "search_trials": None if schedule.is_timed else schedule.search.trials,
        "confirm_trials": schedule.confirm.fewest_trials,
        "most_confirm_trials": schedule.confirm.trials,
        "trials_left": None if schedule.is_timed else schedule.left,
        "predicted_collapse_percent": _predictions(schedule.plan) if schedule.plan.eigenvalues else None,
    }


def _data_lines(data: Data) -> dict[str, str]:
    """What was understood of the data, so that a misreading shows before anything trains."""
    channels, height, width = data.shape
    names = list(data.class_sizes)
    sources = []
    for split, origin in data.origins.items():
        sources.append(f"{data.sizes[f'{split}_size']:,} {split} {origin if origin == CUT else f'from {origin}'}")
    lines = {
        "images": f"{height}×{width} pixels (height × width), {'grey' if channels == 1 else 'colour'}",
        "classes": (
            f"{len(names):,} ({a_few(names, SHOWN_CLASSES)}); "
            f"the commonest has {data.train.commonest_share:.1%} of the training images"
        ),
        "splits": "; ".join(sources),
    }
    if shared := [f"{count:,} of the {split} images" for split, count in data.overlap.items() if count]:
        lines["overlap"] = f"an earlier split also holds {' and '.join(shared)}"
    if data.pretraining:
        lines["pretraining"] = f"{len(data.pretraining.train):,} images of {data.pretraining.name}, without labels"
    if data.left_out:
        lines["left out"] = "; ".join(data.left_out)
    return lines


def _data_figures(data: Data) -> dict[str, Any]:
    return {
        "shape": list(data.shape),
        "classes": list(data.class_sizes),
        "train": len(data.train),
        "val": len(data.val),
        "test": len(data.test),
        "commonest_share": data.train.commonest_share,
        "sources": data.origins,
        "overlap": data.overlap,
        "left_out": data.left_out,
    }


def _predictions(plan: Plan) -> dict[str, float]:
    """Return the predicted collapse for each σ² on the axis, or for a spread of those in its range."""
    space = plan.space.axis | plan.space.nuisance
    deciding = {key: choice for key, choice in space.items() if key in ("sigma2", "latent", "learn_sigma2")}
    others = points(space, 1)[0]
    found = points(deciding, SHOWN_POINTS if has_range(deciding) else grid_size(deciding))
    return {
        label(point): predicted_collapse(plan.eigenvalues, plan.space.configuration(others | point).params)
        for point in sorted(found, key=lambda point: point["sigma2"])
    }
