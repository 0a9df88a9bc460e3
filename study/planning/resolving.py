"""Each parameter's values in each arm, from the sweep, `--set`, a stored study, a checkpoint and the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optuna.distributions import CategoricalDistribution

from search_spaces import Arm, Sweep
from search_spaces.sweep import Setting
from study.base.text import label, split_key
from study.planning import settings
from study.planning.arm_settings import (
    apart_from_axis,
    by_arm_names,
    refuse_namesakes,
    shared,
    with_own_settings,
)
from study.planning.arms import CHOICES, checked_arm, choose_names, keys_with, read_space
from study.planning.distributions import Space, contains, has_range, listed_values
from study.planning.inputs import folder_name, load_inputs
from study.planning.radii import radii_for, radii_in_words
from study.planning.search_space import SearchSpace
from study.planning.stored import Kept, kept_values
from study.planning.warm_start import WarmStart, read_warm_start
from study.storage.history import History
from trainables.config import Params, Role, declarations
from trainables.data.named import DataSource
from trainables.data.splits import Data
from trainables.errors import BadInput, unknown
from trainables.method import Method
from trainables.threat_model import NORMS, Linf


@dataclass(frozen=True)
class Resolved:
    space: SearchSpace
    data: Data
    warm_start: WarmStart | None
    weights_folder: Path | None
    stated: list[str]
    """The keys that the user gave, with `--set` or in a sweep file."""
    radii_in_words: str


def resolve(
    sweep: Sweep, scale: str, asked: Mapping[str, str], source: DataSource, stored: History | None, is_built_in: bool
) -> Resolved:
    preset = sweep.scales[scale]
    arms, declared = [checked_arm(arm) for arm in sweep.members], [checked_arm(arm) for arm in sweep.baselines]
    if strangers := preset.arms.keys() - {arm.name for arm in (*arms, *declared)}:
        raise unknown(f"arm in the scale {scale}:", min(strangers), [arm.name for arm in (*arms, *declared)])
    checked_in = by_arm_names(sweep.settings_at(scale), arms, declared, sweep.axis)
    stated = [*asked] if is_built_in else [*checked_in, *(key for key in asked if key not in checked_in)]
    chosen = choose_names("baseline", asked.get("baselines"), [baseline.name for baseline in declared], "none")
    baselines = [baseline for baseline in declared if baseline.name in chosen]
    methods = [arm.method for arm in (*arms, *baselines)]
    _refuse_shared_names(methods)
    kept = kept_values(stored, {method.name: method for method in methods}, stated) if stored else Kept()
    # A study of the first release goes on sharing the unrelated namesakes that it began with.
    shares_namesakes = stored is not None and stored.first_format == 1

    axis: Space = {}
    if len(arms) > 1 or (isinstance(sweep.method, Sequence) and not sweep.axis):
        axis["method"] = CategoricalDistribution(choose_names("method", asked.get("method"), [a.name for a in arms]))
    typed = {key: text for key, text in shared(asked).items() if key not in (*CHOICES, *axis)}
    if not shares_namesakes:
        refuse_namesakes([key for key in (*typed, *shared(checked_in)) if key not in sweep.axis], [*arms, *baselines])
    own, recipe = _read(typed, sweep, arms, baselines), _read(shared(checked_in), sweep, arms, declared)
    space = {key: choice for key, choice in recipe.items() if key not in kept.keys} | shared(kept.tuned) | own
    axis |= _take_axis(space, sweep, arms, methods)
    if not axis:
        raise BadInput("the sweep has no axis; give it one, such as axis={'rho': [0.9, 0.99]}, or several methods")
    to_fit = [key for key in (sweep.fit.space if sweep.fit else {}) if key in space and not space[key].single()]
    fitted = {key: space.pop(key) for key in to_fit}
    _check_fit(sweep, axis, fitted)

    single: Params = {key: listed_values(choice)[0] for key, choice in space.items() if choice.single()}
    init, only_finetunes = single.pop("init", "none"), (kept.shared | single).get("protocol", "probe") != "probe"
    borrows = any(method.borrows_encoder for method in methods)
    warm_start = None if init == "none" else read_warm_start(init, own | axis, only_finetunes and not borrows)
    inherited = warm_start.params if warm_start else {}
    nuisance = {key: choice for key, choice in space.items() if not choice.single() and key not in inherited}
    scoring = _scoring(methods, kept.shared | single | inherited)
    norm = _norm(scoring, shares_namesakes)

    sizes = {key: scoring[key] for key in keys_with(methods, Role.SIZE)}
    data, named = load_inputs(source, sizes, asked, single | scoring)
    if warm_start and (shape := warm_start.source.description.shape) != data.shape:
        raise BadInput(f"init={init} is for images of shape {shape}, and {data.name} has {data.shape}")
    if warm_start and borrows:
        data = replace(data, borrowed=warm_start.source)
    weights = single.get("backbone_weights", "hub")
    folder = None if weights in ("hub", "none") else Path(weights).expanduser()
    if folder:
        named["backbone_weights"] = folder_name(folder)
    radii = radii_for(data, norm, methods, stated=[*stated, *axis, *nuisance, *fitted, *inherited, *kept.keys])

    defaults: dict[str, Setting] = {}
    for name, values in preset.arms.items():
        # A built-in recipe's radii are for digits under L∞, and yield as its shared ones do.
        defaults |= {f"{name}.{key}": value for key, value in values.items() if not (is_built_in and key in radii)}
    defaults |= checked_in
    of_arms: dict[str, Setting] = dict(kept.tuned) if is_built_in else {}
    of_arms |= {key: setting for key, setting in checked_in.items() if split_key(key)[1] in axis}
    for baseline in baselines if not shares_namesakes else ():
        apart = apart_from_axis(baseline, sweep.axis, arms[0].method)
        of_arms |= {key: defaults.get(key, default) for key, default in apart.items() if key not in of_arms}
    pinned, tuned = with_own_settings([*arms, *baselines], defaults, of_arms | dict(asked), {*own, *inherited, *axis})
    nuisance |= tuned

    def fixed_of(method: type[Method]) -> Params:
        values = kept.fixed.get(method.name, {}) | single | (warm_start.params_for(method) if warm_start else {})
        if method.name in kept.without_init:
            values["init"] = "none"
        spelled = settings.value(method.parameters_by_name()["norm"], norm)
        return values | scoring | radii | data.sizes | named | {"norm": spelled}

    resolved = SearchSpace(
        arms=pinned[: len(arms)],
        baselines=pinned[len(arms) :],
        axis=axis,
        nuisance={key: nuisance[key] for key in sorted(nuisance, key=lambda key: split_key(key)[::-1])},
        fitted=fitted,
        fitted_where=sweep.fit.where if sweep.fit else {},
        fit_budget=preset.fit_budget,
        fixed={method.name: fixed_of(method) for method in methods},
    )
    return Resolved(
        resolved, data, warm_start, folder, stated, radii_in_words(scoring["eps"], norm, radii, asked, kept.keys)
    )


def _refuse_shared_names(methods: list[type[Method]]) -> None:
    for method in methods:
        if any(other.name == method.name and other is not method for other in methods):
            raise BadInput(f"two methods of the sweep have the name '{method.name}'; rename your class")


def _read(given: Mapping[str, Setting], sweep: Sweep, arms: list[Arm], baselines: list[Arm]) -> Space:
    """A key on the axis is its methods' own, whatever a baseline means by that name."""
    on_axis = {key: setting for key, setting in given.items() if key in sweep.axis}
    others = {key: setting for key, setting in given.items() if key not in sweep.axis}
    methods = [arm.method for arm in arms]
    return read_space(on_axis, methods) | read_space(others, [*methods, *(arm.method for arm in baselines)])


def _norm(scoring: Params, is_of_first_release: bool) -> str:
    """A user's own `norm` is the study's. The first release scored under L∞, whatever such a parameter said."""
    norm = str(scoring["norm"]).lower()
    if norm not in ([Linf.norm] if is_of_first_release else NORMS):
        raise BadInput(
            f"norm={scoring['norm']} cannot be this study's threat model, which is what norm names; "
            "if it is a parameter of your own, rename it, and if the study is stored, choose another --name"
        )
    return norm


def _scoring(methods: list[type[Method]], fixed: Params) -> Params:
    """Every arm is scored alike, whatever defaults its own config has."""
    scoring: Params = {}
    for method in methods:
        for key in method.keys_with(Role.SCORING):
            scoring.setdefault(key, fixed.get(key, method.parameters_by_name()[key].default))
    for method in methods:
        for key in method.keys_with(Role.PROTOCOL):
            lacking = [other.name for other in methods if key not in other.parameters_by_name()]
            if lacking and scoring[key] != declarations(method.Config, key)[-1].default:
                setting = f"{key}={scoring[key]}"
                raise BadInput(f"{setting} is for methods like {method.name}, so {lacking[0]} would not compare")
    return scoring


def _take_axis(space: Space, sweep: Sweep, arms: list[Arm], methods: list[type[Method]]) -> Space:
    for role, why in ((Role.SCORING, "defines the score"), (Role.FILE, "names a file")):
        for key in keys_with(methods, role):
            if key in sweep.axis or (key in space and not space[key].single()):
                raise BadInput(f"{key} {why}, so it takes one value; give each value its own --name")
    for arm in arms:
        read_space({key: space[key] for key in sweep.axis}, [arm.method])  # Each must have the axis's keys.
        if pinned := arm.pins.keys() & sweep.axis.keys():
            raise BadInput(f"{arm.name} is on the axis, so it may not pin {pinned.pop()}")
    return {key: space.pop(key) for key in sweep.axis}


def _check_fit(sweep: Sweep, axis: Space, fitted: Space) -> None:
    if not (sweep.fit and fitted):
        return
    if strangers := [key for key in sweep.fit.where if key not in axis]:
        raise unknown("axis key", strangers[0], axis)
    if several := [key for key, value in sweep.fit.where.items() if isinstance(value, list | tuple | range)]:
        raise BadInput(f"Fit has several values for {several[0]}, and it names the cells to fit by one")
    if has_range(axis) and contains({key: axis[key] for key in sweep.fit.where}, sweep.fit.where):
        raise BadInput(
            f"{label(sweep.fit.where)} is fitted in each cell of a grid; list the axis values, or leave it out"
        )
