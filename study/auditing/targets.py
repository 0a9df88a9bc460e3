"""What `study.evaluate` is to attack: which models, on which images."""

from dataclasses import dataclass, field
from pathlib import Path

from search_spaces.catalogue import find_sweep
from study.analysis.ranking import Standing
from study.analysis.suggestions import with_confirm_stage
from study.analysis.verdict import best_trials, finalist_trials
from study.auditing.models import Checkpoints, Model
from study.base.text import command
from study.planning.stored import stored_digest
from study.planning.user_code import method_digest
from study.storage.ledger import Ledger, launched_ledger
from study.storage.results import results_table
from study.storage.store import LOG, Store
from trainables.checkpoint import load_classifier, read_description
from trainables.config import Role
from trainables.data.named import SETS, DataSource, load_data
from trainables.data.splits import Data, Split
from trainables.errors import BadInput
from trainables.method import METHODS, Method
from trainables.threat_model import ThreatModel, scoring_threat

Named = tuple[str, Path, int | None]
"""A checkpoint's name, its path and its trial."""


@dataclass(frozen=True)
class Target:
    name: str
    checkpoint: Path
    trial: int | None
    model: Model


@dataclass(frozen=True)
class Seeds:
    """One finalist's trials."""

    arm: str
    members: list[Target]
    diverged: int
    missing: int
    """How many failed, or have lost their checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Targets:
    members: list[Target]
    """The one model that was named, or the best trial of each of a study's finalists."""
    seeds: list[Seeds] = field(default_factory=list)
    stage: str = "confirm"
    """The stage that `seeds` are from."""
    methods: dict[str, type[Method]] = field(default_factory=dict)
    """It is empty for somebody else's model, which has no encoder to attack."""
    data: Data
    images: Split
    threat: ThreatModel
    """The one that the checkpoints were scored under."""
    gpu_share: float = 1.0
    store: Store
    ledger: Ledger | None = None
    """None for a model that lies outside every study."""


def find_targets(target: str, store: Store, data: str | None, images: int, sweep: str | None) -> Targets:
    ledger, best, finalists = _resolve(target, store)
    launch = ledger.launches[-1] if ledger else None
    if not sweep and launch and launch.sweep_file and Path(launch.sweep_file).is_file():
        sweep = launch.sweep_file
    scales = find_sweep(sweep)[1].scales if sweep else {}  # This also registers the user's methods.
    models = [load_classifier(path) for _, path, _ in best]
    description = read_description(best[0][1])

    source: DataSource = data or (launch and launch.data_path) or description["data"]
    if not (data or (launch and launch.data_path) or source in SETS):
        datasets: list[DataSource] = [scale.data for scale in scales.values() if not isinstance(scale.data, str | Path)]
        if ledger and ledger.definition.scale in scales:
            datasets = [scales[ledger.definition.scale].data]
        if not datasets:
            raise BadInput(f"{target} was trained on your own data, {source}; give its path with --data, or --sweep")
        source = datasets[0]
    # The study's own sizes give its own test split. Another set has no such split, so all of its test images count.
    method = models[0].method
    sizes = {key: getattr(method.config, key) for key in method.keys_with(Role.SIZE)}
    loaded = load_data(source, sizes | ({"test_size": images} if data else {}), side=method.config.image_size)
    if launch and not data and loaded.test.fingerprint() != launch.test_fingerprint:
        name = loaded.path or loaded.name
        raise BadInput(f"{name} has changed since the study ran; name it with --data to use it as it is now")
    if data or not ledger:
        _check_fit(loaded, description, len(models[0].bias))

    parts = [part for model in models for part in model.method.modules() if isinstance(part, Method)]
    methods = {part.name: type(part) for part in parts}
    if ledger:
        _require_same_code(ledger, methods)
    checkpoints = Checkpoints(methods)
    return Targets(
        members=[Target(name, path, trial, checkpoints.at(path)) for name, path, trial in best],
        seeds=[_seeds(finalist, ledger, checkpoints) for finalist in finalists if ledger],
        stage=finalists[0].rows[0]["stage"] if finalists else "confirm",
        methods=methods,
        data=loaded,
        images=loaded.test.spread(images),
        threat=scoring_threat(method.config),
        gpu_share=method.gpu_share(method.config),
        store=Store(ledger.folder.parent) if ledger else store,
        ledger=ledger,
    )


def _seeds(finalist: Standing, ledger: Ledger, checkpoints: Checkpoints) -> Seeds:
    rows = [row for row in finalist.complete if ledger.holds_own_checkpoint(ledger.records[row["trial"]])]
    members = [
        Target(row["arm"], Path(row["checkpoint"]), row["trial"], checkpoints.at(row["checkpoint"])) for row in rows
    ]
    diverged = finalist.seeds_in("diverged")
    return Seeds(finalist.arm, members, diverged, missing=len(finalist.rows) - len(members) - diverged)


def _resolve(target: str, store: Store) -> tuple[Ledger | None, list[Named], list[Standing]]:
    """`target` is a study's name or folder, or a checkpoint inside or outside a study."""
    path = Path(target).expanduser().resolve()
    looks_like_a_file = path.exists() or "/" in target.rstrip("/") or path.suffix == ".safetensors"
    if target.rstrip("/") in store.studies() or not looks_like_a_file:
        path = store.existing_folder(target)
    if (path / LOG).is_file():
        return (ledger := launched_ledger(path)), *_finalists(ledger)
    read_description(path)
    if not (path.parent.parent / LOG).is_file():
        return None, [(path.name, path, None)], []
    ledger = launched_ledger(path.parent.parent)
    named = [record for record in ledger.records if path == ledger.checkpoint(record.trial)]
    trial = named[0].trial if named and ledger.holds_own_checkpoint(named[0]) else None
    return ledger, [(path.name, path, trial)], []


def _finalists(ledger: Ledger) -> tuple[list[Named], list[Standing]]:
    """Return the best trial of each finalist, the winner's first, and all their trials."""
    table = results_table(ledger)
    if not (rows := best_trials(table)):
        raise BadInput(f"the study '{ledger.folder.name}' has no finalists; name one of its checkpoints instead")
    if lost := [row["trial"] for row in rows if not ledger.holds_own_checkpoint(ledger.records[row["trial"]])]:
        again = with_confirm_stage(table.about) if rows[0]["stage"] == "confirm" else command(table.about.options)
        raise BadInput(f"the checkpoint of trial {lost[0]} is missing or damaged; to train it again: {again}")
    return [(row["arm"], Path(row["checkpoint"]), row["trial"]) for row in rows], finalist_trials(table)


def _require_same_code(ledger: Ledger, methods: dict[str, type[Method]]) -> None:
    """Weights mean nothing under another `encode` than they were trained with."""
    if all(method.is_built_in() for method in methods.values()):
        return
    defined = [METHODS[name] for name in ledger.definition.fixed | methods if name in METHODS]
    if stored_digest(ledger, defined) != method_digest(defined):
        raise BadInput(
            f"the code of your method has changed since the study '{ledger.folder.name}' trained it; "
            "restore it, or name a copy of the original with --sweep"
        )


def _check_fit(data: Data, description: dict, classes: int) -> None:
    shape, found = tuple(description["shape"]), next(iter(data.classes.values()))
    if (shape, classes) != (data.shape, found):
        takes, has = f"{shape} in {classes} classes", f"{data.shape} in {found}"
        raise BadInput(f"the checkpoint takes images of shape {takes}, and {data.name} has {has}")
    for ours, theirs in zip(description["class_names"] or [], data.class_names or [], strict=False):
        if ours != theirs:
            raise BadInput(f"the checkpoint has the class {ours!r} where {data.name} has {theirs!r}")
