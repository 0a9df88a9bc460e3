"""What `study.evaluate` is to attack: which checkpoints, on which images."""

from dataclasses import dataclass
from pathlib import Path

from search_spaces.catalogue import find_sweep
from study.analysis.suggestions import with_confirm_stage
from study.analysis.verdict import best_trials
from study.base.text import command
from study.planning.stored import stored_digest
from study.planning.user_code import method_digest
from study.storage.ledger import Ledger, launched_ledger
from study.storage.results import results_table
from study.storage.store import LOG, Store
from trainables.checkpoint import load_classifier, read_description
from trainables.config import Role
from trainables.data.named import SETS, load_data
from trainables.data.splits import Data, Split
from trainables.errors import BadInput
from trainables.method import METHODS, Method
from trainables.threat_model import ThreatModel, scoring_threat


@dataclass(frozen=True)
class Target:
    name: str
    checkpoint: Path
    trial: int | None


@dataclass(frozen=True)
class Targets:
    members: list[Target]
    methods: dict[str, type[Method]]
    data: Data
    images: Split
    threat: ThreatModel
    """The one that the checkpoints were scored under."""
    gpu_share: float
    store: Store
    ledger: Ledger | None
    """None for a checkpoint that lies outside every study."""


def find_targets(target: str, store: Store, data: str | None, images: int, sweep: str | None) -> Targets:
    ledger, members = _resolve(target, store)
    launch = ledger.launches[-1] if ledger else None
    if sweep:
        find_sweep(sweep)  # This registers the user's methods.
    elif launch and launch.sweep_file and Path(launch.sweep_file).is_file():
        find_sweep(launch.sweep_file)
    models = [load_classifier(member.checkpoint) for member in members]
    description = read_description(members[0].checkpoint)
    source = data or (launch and launch.data_path) or description["data"]
    if not (data or ledger or source in SETS):
        raise BadInput(f"{target} was trained on your own data, {source}; give its path with --data")
    # The study's own sizes give its own test split. Another set has no such split, so all of its test images count.
    method = models[0].method
    sizes = {key: getattr(method.config, key) for key in method.keys_with(Role.SIZE)}
    loaded = load_data(source, sizes | ({"test_size": images} if data else {}))
    if launch and not data and loaded.test.fingerprint() != launch.test_fingerprint:
        raise BadInput(f"{source} has changed since the study ran; name it with --data to use it as it is now")
    if data or not ledger:
        _check_fit(loaded, description, len(models[0].bias))
    methods = {model.method.name: type(model.method) for model in models}
    if ledger:
        _require_same_code(ledger, methods)
    home = Store(ledger.folder.parent) if ledger else store
    threat, gpu_share = scoring_threat(method.config), method.gpu_share(method.config)
    return Targets(members, methods, loaded, loaded.test.spread(images), threat, gpu_share, home, ledger)


def _resolve(target: str, store: Store) -> tuple[Ledger | None, list[Target]]:
    """`target` is a study's name or folder, or a checkpoint inside or outside a study."""
    path = Path(target).expanduser().resolve()
    looks_like_a_file = path.exists() or "/" in target.rstrip("/") or path.suffix == ".safetensors"
    if target.rstrip("/") in store.studies() or not looks_like_a_file:
        path = store.existing_folder(target)
    if (path / LOG).is_file():
        return (ledger := launched_ledger(path)), _finalists(ledger)
    read_description(path)
    if not (path.parent.parent / LOG).is_file():
        return None, [Target(path.name, path, None)]
    ledger = launched_ledger(path.parent.parent)
    named = [record for record in ledger.records if path == ledger.checkpoint(record.trial)]
    trial = named[0].trial if named and ledger.holds_own_checkpoint(named[0]) else None
    return ledger, [Target(path.name, path, trial)]


def _finalists(ledger: Ledger) -> list[Target]:
    """Return the best trial of each finalist, the winner's first."""
    table = results_table(ledger)
    if not (rows := best_trials(table)):
        raise BadInput(f"the study '{ledger.folder.name}' has no finalists; name one of its checkpoints instead")
    if lost := [row["trial"] for row in rows if not ledger.holds_own_checkpoint(ledger.records[row["trial"]])]:
        again = with_confirm_stage(table.about) if rows[0]["stage"] == "confirm" else command(table.about.options)
        raise BadInput(f"the checkpoint of trial {lost[0]} is missing or damaged; to train it again: {again}")
    return [Target(row["arm"], Path(row["checkpoint"]), row["trial"]) for row in rows]


def _require_same_code(ledger: Ledger, methods: dict[str, type[Method]]) -> None:
    """Weights mean nothing under another `encode` than they were trained with."""
    if all(method.is_built_in() for method in methods.values()):
        return
    defined = [METHODS[name] for name in ledger.definition.fixed if name in METHODS]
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
