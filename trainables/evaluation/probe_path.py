"""A trial's probes along a path of penalties, of which validation chooses one."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from trainables.chance import is_at_chance
from trainables.config import penalty_values
from trainables.data.splits import Data, Split
from trainables.evaluation.encoders import Encoders, require_finite
from trainables.evaluation.probe import Probe, fit_probes
from trainables.evaluation.robustness import CLEAN, ROBUST, Flags, ScoringAttack, by_image, is_right
from trainables.networks.modes import evaluating
from trainables.objective import Objective, is_under
from trainables.randomness import stream

CLEAN_ALLOWANCE = 0.05
"""The clean accuracy that a probe may give up for robustness, below the best on its path."""


class ProbePath:
    """One task's probes. Tensors have a first axis for the probes, and in a stack a second for its members."""

    def __init__(
        self,
        encoders: Encoders,
        features: Callable[[], Tensor],
        data: Data,
        task: str,
        seeds: Sequence[int],
        objective: Objective,
    ) -> None:
        """Fit the probes to the clean training `features`, and choose. A method's trained probe is the only choice."""
        config = encoders.methods[0].config
        self.encoders, self.data, self.task, self.seeds = encoders, data, task, seeds
        self.attack = ScoringAttack.from_config(config) if objective.attacked else None
        self.is_first_task = task == next(iter(data.classes))
        trained = encoders.trained_probe() if self.is_first_task else None
        self.penalties = [] if trained else penalty_values(config.probe_penalty)
        labels = data.train.labels[task]
        self.probes = [trained] if trained else fit_probes(features(), labels, data.classes[task], self.penalties)
        clean = self._clean_flags("val")
        self.allowed = allowed_probes(clean, data.val.labels[task])
        self.flags = {"val": self._with_robust_flags("val", clean, self.allowed)}
        self.chosen = self._choose(objective)

    def _choose(self, objective: Objective) -> Tensor:
        """Take the best for the objective among those that meet its floors, or else the nearest to meeting them."""
        flags = self.flags["val"]
        values = self.by_image(flags, "val")
        shortfall = torch.zeros_like(self.allowed, dtype=torch.float64)
        for name in values.keys() & objective.floors.keys():
            floor, share = objective.floors[name], values[name].mean(-1)
            shortfall += (floor - share) * is_under(share, floor)
        shortfall = shortfall.where(self.allowed, math.inf)
        # A further task that the objective does not name is judged as the first one is.
        if not values.keys() & objective.signs.keys():
            values = by_image(flags, self.data.val.labels[self.task], None)
        terms = [sign * values[name] for name, sign in objective.signs.items() if name in values]
        goal = torch.stack(terms).sum(0) if terms else flags[CLEAN]
        return best_probe(goal, flags[CLEAN], shortfall == shortfall.amin(0))

    def by_image(self, flags: Flags, split: str) -> dict[str, Tensor]:
        return by_image(flags, self._split(split).labels[self.task], None if self.is_first_task else self.task)

    def chosen_probe(self) -> Probe:
        weights, biases = zip(*self.probes, strict=True)
        return self._of_the_chosen(torch.stack(weights)), self._of_the_chosen(torch.stack(biases))

    def chosen_flags(self, split: str) -> Flags:
        return {name: self._of_the_chosen(flags) for name, flags in self._flags_on(split).items()}

    def metrics_of(self, member: int, split: str) -> dict[str, float]:
        """Return the chosen penalty, and the frontier: both accuracies at each penalty that was attacked."""
        if len(self.penalties) < 2:
            return {}
        metrics = {"val/probe_penalty": self.penalties[int(self.chosen.view(-1)[member])]}
        if self.attack:
            flags, members = self._flags_on(split), (len(self.probes), len(self.seeds), -1)
            cleans, robusts = (flags[name].view(members)[:, member].double().mean(-1) for name in (CLEAN, ROBUST))
            attacked = self._to_attack(split).view(members)[:, member, 0].tolist()
            for penalty, is_attacked, clean, robust in zip(
                self.penalties, attacked, cleans.tolist(), robusts.tolist(), strict=True
            ):
                if is_attacked:
                    metrics[f"frontier/{split}/{penalty:g}/clean"] = clean
                    metrics[f"frontier/{split}/{penalty:g}/robust"] = robust
        return metrics

    def _flags_on(self, split: str) -> Flags:
        if split not in self.flags:
            self.flags[split] = self._with_robust_flags(split, self._clean_flags(split), self._to_attack(split))
        return self.flags[split]

    def _to_attack(self, split: str) -> Tensor:
        """Validation needs the probes that may be chosen. On the test split, the first task's frontier needs all."""
        if split == "val":
            return self.allowed
        if self.is_first_task:
            return torch.ones_like(self.allowed)
        return torch.stack([self.chosen == number for number in range(len(self.probes))])

    @torch.no_grad()
    def _clean_flags(self, split: str) -> Tensor:
        held_out, parts = self._split(split), []
        with evaluating(self.encoders.methods[0]):
            for rows in held_out.chunks():
                features = require_finite(self.encoders.encode(self.encoders.share(held_out.floats(rows))))
                labels = self.encoders.share(held_out.labels[self.task][rows])
                parts.append(torch.stack([is_right(self.encoders.head(p), features, labels) for p in self.probes]))
        return torch.cat(parts, -1)

    @torch.no_grad()
    def _with_robust_flags(self, split: str, clean: Tensor, to_attack: Tensor) -> Flags:
        """A probe that is not attacked has no robust image."""
        if self.attack is None:
            return {CLEAN: clean}
        held_out, robust = self._split(split), torch.zeros_like(clean)
        with evaluating(self.encoders.methods[0]):
            for rows in held_out.chunks():
                images = held_out.floats(rows)
                generators = [stream(images.device, seed, "attack", split, rows.start) for seed in self.seeds]
                offset = self.encoders.join([self.attack.threat.random_offset(images, each) for each in generators])
                x, labels = self.encoders.share(images), self.encoders.share(held_out.labels[self.task][rows])
                for number, probe in enumerate(self.probes):
                    if to_attack[number].any():
                        model, standing = self.encoders.with_probe(probe), clean[number, ..., rows]
                        robust[number, ..., rows] = self.attack.survivors(model, x, labels, offset, standing)
        return {CLEAN: clean, ROBUST: robust}

    def _split(self, name: str) -> Split:
        return getattr(self.data, name)

    def _of_the_chosen(self, along_path: Tensor) -> Tensor:
        further_axes = along_path.dim() - self.chosen.dim() - 1
        return along_path.take_along_dim(self.chosen.view(1, *self.chosen.shape, *[1] * further_axes), 0)[0]


def allowed_probes(clean: Tensor, labels: Tensor) -> Tensor:
    """Flag the probes that may be chosen, from the `[probes, ..., n]` flags of the images that they get right.

    A probe at chance is left out. Where classes are uneven it can be within the allowance, and no attack moves it.
    """
    right, images, commonest = clean.sum(-1), len(labels), int(labels.bincount().max())
    best = right.amax(0)
    at_chance = [is_at_chance(count / images, images, commonest) for count in right.flatten().tolist()]
    has_learned = ~torch.tensor(at_chance, device=right.device).view_as(right)
    is_near_the_best = best - right <= int(CLEAN_ALLOWANCE * images)
    return (is_near_the_best & has_learned) | (right == best)


def best_probe(goal: Tensor, clean: Tensor, allowed: Tensor) -> Tensor:
    """Return the number of the allowed probe with the largest sum of `goal`. Clean accuracy breaks ties."""
    images = clean.shape[-1]
    merit = (images + 1) * goal.sum(-1) + clean.sum(-1)
    return merit.double().where(allowed, -math.inf).argmax(0)
