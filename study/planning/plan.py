"""What a launch is to run, fully resolved."""

import math
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from search_spaces.catalogue import BUILT_IN
from study.analysis.definition import ArmDefinition, Definition
from study.base.text import label, split_key
from study.planning.distributions import as_dimensions
from study.planning.search_space import SearchSpace
from study.planning.user_code import method_digest
from study.storage.records import Configuration, Request
from trainables.config import Params
from trainables.data.spectrum import eigenvalues
from trainables.data.splits import Data
from trainables.data_description import DataDescription
from trainables.method import Method
from trainables.networks.library import IMAGENET_SHAPE
from trainables.networks.pretrained import Weights, pretrained_weights
from trainables.objective import ELBO, Objective
from trainables.training.compiling import program_params

COMPILE_SHARED, COMPILE_ALONE = 500, 10_000
"""The steps from which a trial is compiled, where trials share their program and where each may need its own.

Building one takes as long as it saves in about 10,000 steps.
"""


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How the user wants trials to run."""

    prune: bool = False
    pack: int | None = None
    """The most trials that a worker trains at once."""
    compiling: str = "auto"
    gpus: float | None = None
    """The share of a GPU that a worker takes."""
    step_timeout: float | None = None
    """The seconds that a trial may go without a step."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """How the launch was asked for, and how that was understood."""

    options: dict[str, Any]
    """The flags that were typed, from which the verdict writes commands."""
    stated: list[str]
    """The keys that the user gave, with `--set` or in a sweep file."""
    defaults: dict[str, int]
    """The scale's own `confirm_seeds` and `audit_size`."""
    notes: dict[str, str]
    """Lines for the outline, by their names."""

    @property
    def sweep_file(self) -> str | None:
        return None if self.options["sweep"] in BUILT_IN else str(Path(self.options["sweep"]).expanduser().resolve())


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    question: str
    objective: Objective
    scale: str
    data: Data
    init: bytes | None
    """The checkpoint that the parameter `init` stands for."""
    weights_folder: Path | None
    """Where pretrained backbones are, if not on the hub."""
    space: SearchSpace
    request: Request
    confirm_all: bool
    audit_size: int
    """It is 0 for no audit."""
    references: bool
    """Whether raw pixels and the commonest class are scored too."""
    execution: Execution
    origin: Origin

    @property
    def methods(self) -> dict[str, type[Method]]:
        return self.space.methods

    @property
    def loadable_methods(self) -> dict[str, type[Method]]:
        """Those that its checkpoints hold, which includes any whose encoder is borrowed."""
        methods, borrowed = dict(self.methods), self.data.borrowed
        while borrowed:
            methods.setdefault(borrowed.method.name, borrowed.method)
            borrowed = borrowed.description.borrowed
        return methods

    @cached_property
    def pretrained(self) -> dict[tuple[str, str], Weights]:
        """By a parameter and the model that it names, that model's weights. Reading this may download them."""
        wanted: set[tuple[str, str]] = set()
        for configuration, arm in self.space.surveyed:
            wanted.update(arm.method.pretrained_backbones(self._config(configuration)).items())
        return {
            (key, name): pretrained_weights(
                name, self.data.shape if key == "backbone" else IMAGENET_SHAPE, self.weights_folder
            )
            for key, name in sorted(wanted)
        }

    @property
    def own_methods(self) -> list[str]:
        """The names of those that the user wrote."""
        return [name for name, method in self.methods.items() if not method.is_built_in()]

    @cached_property
    def gpu_share(self) -> float:
        """What its largest model needs."""
        return max(arm.method.gpu_share(self._config(configuration)) for configuration, arm in self.space.surveyed)

    @property
    def length_keys(self) -> dict[str, str]:
        surveyed = [(found, arm) for found, arm in self.space.surveyed if not found.baseline]
        return {arm.name: arm.method.length_key(self._config(configuration)) for configuration, arm in surveyed}

    @property
    def idle(self) -> dict[str, str]:
        """Each key that the user set or the sweep varies and that changes no trial, with what switches it off."""
        keys = {*self.origin.options["settings"], *self.space.axis}
        reasons: dict[str, set[str]] = defaultdict(set)
        acting = set()
        for configuration, arm in self.space.surveyed:
            params = configuration.params
            switches = self._config(configuration).idle() if arm.method.is_built_in() else {}
            own = {name for owner, name in map(split_key, keys) if owner == arm.name}
            for key in (keys & (params.keys() - arm.pins.keys())) | own:
                if key in switches:
                    reasons[key].add(label({switches[key]: params[switches[key]]}))
                else:
                    acting.add(key)
        return {key: " or ".join(sorted(reasons[key])) for key in sorted(reasons.keys() - acting)}

    def weightless_method(self, configuration: Configuration) -> Method | None:
        """Build it on tensors that take no memory. Return None where a user's method cannot be built that way."""
        try:
            with torch.device("meta"), redirect_stdout(sys.stderr):
                method = self.methods[configuration.method]
                return method.create_for(configuration.params, DataDescription.of(self.data), 0)
        except Exception, SystemExit:
            return None

    def compile_from(self, configuration: Configuration, on_gpu: bool) -> float:
        """Compiled steps round differently, so this depends neither on the cache nor on what a relaunch can change."""
        if self.execution.compiling != "auto":
            return 0 if self.execution.compiling == "always" else math.inf
        # No compiled program has run on a GPU.
        if on_gpu or not self.methods[configuration.method].gains_from_compiling(self._config(configuration)):
            return math.inf
        varied = {split_key(key)[1] for key in self.space.varied}
        reshaping = any(varied & program_params(m, m.parameters_by_name()).keys() for m in self.methods.values())
        return COMPILE_ALONE if reshaping else COMPILE_SHARED

    @cached_property
    def definition(self) -> Definition:
        space = self.space
        fixed: dict[str, Params] = {}
        for name, method in self.methods.items():
            fixed[name] = {k: value for k, value in space.with_defaults(method, {}).items() if k not in space.varied}
        return Definition(
            arms=[ArmDefinition(arm.name, arm.method.name, dict(arm.pins)) for arm in space.arms],
            baselines=[ArmDefinition(arm.name, arm.method.name, dict(arm.pins)) for arm in space.baselines],
            axis=list(space.axis),
            objective=self.objective,
            scale=self.scale,
            data=self.data.name,
            data_fingerprint=self.data.fingerprint(),
            source=method_digest(self.loadable_methods.values()),
            fixed=fixed,
            tuned=as_dimensions(space.nuisance | space.fitted),
        )

    @cached_property
    def eigenvalues(self) -> list[float]:
        """Those of the training data, where they predict the answer: in a study of σ² that is ranked by the ELBO."""
        if self.objective.terms != ELBO.terms or "sigma2" not in self.space.axis:
            return []
        return eigenvalues(self.data, self.definition.value("preprocessing"))

    def _config(self, configuration: Configuration) -> Any:
        return self.methods[configuration.method].Config(**configuration.params)
