"""One configuration and one seed, from first step to final checkpoint."""

import math
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property

from safetensors import SafetensorError
from torch import Tensor

from trainables import checkpoint
from trainables.chance import is_at_chance
from trainables.data.splits import Data
from trainables.data_description import DataDescription
from trainables.evaluation.scores import Scored, all_scores, objective_score, score_alone, scores_by_test_image
from trainables.hardware import training_precision
from trainables.method import Method
from trainables.per_image import to_text
from trainables.randomness import seed_globals
from trainables.training.activity import doing
from trainables.training.loop import Loop
from trainables.training.messages import Assignment, Point, Update, now_ms
from trainables.training.rungs import rung_epochs
from trainables.training.tracebacks import describe_error

Pretrained = Mapping[tuple[str, str], Mapping[str, Tensor]]
"""By a parameter and the model that it names, that model's weights."""
BEST = "best/"


class Trial:
    def __init__(
        self,
        assignment: Assignment,
        methods: Mapping[str, type[Method]],
        data: Data,
        resume: bytes | None = None,
        init: bytes | None = None,
        pretrained: Pretrained | None = None,
    ) -> None:
        """`resume` is this trial's saved state. `init` is the checkpoint that a parameter of that name stands for."""
        self.assignment = assignment
        self.method_class = methods[assignment.method]
        self.data = data
        self.resume, self.init, self.pretrained = resume, init, pretrained or {}
        self.precision = training_precision(data.device)
        self.splits = ["val", "test"] if assignment.score_test else ["val"]
        self.best_score = -math.inf
        self.best_state: dict[str, Tensor] = {}
        """The weights that had that score, where the trial is to end on them."""
        self.reported = 0
        """The last epoch that has its point."""

    @cached_property
    @doing("starting")
    def loop(self) -> Loop:
        # Built on first use, inside `advance`, so that a method which cannot be built fails as a trial.
        seed = self.assignment.seed
        if not self.method_class.is_built_in():
            seed_globals(self.data.device, seed, "build")
        method = self.method_class.create_for(self.assignment.params, DataDescription.of(self.data), seed)
        needed = method.pretrained_backbones(method.config)
        method.take_pretrained({key: self.pretrained[key, name] for key, name in needed.items()})
        loop = Loop(method, self.data, seed, self.precision, self.assignment.compile_from)
        saved = None
        with suppress(ValueError, SafetensorError):  # from a damaged state, the trial starts again and ends the same
            saved = checkpoint.from_bytes(self.resume) if self.resume else None
        if saved:
            tensors, values = saved
            loop.restore(tensors, values)
            self.best_state = {key.removeprefix(BEST): tensors[key] for key in tensors if key.startswith(BEST)}
            self.best_score, self.reported = values["best_score"], loop.epoch
        elif self.init is not None and method.config.init != "none":
            checkpoint.start_from(method, self.init)
        return loop

    @cached_property
    def rungs(self) -> dict[int, int]:
        return rung_epochs(self.loop.method) if self.assignment.prunable else {}

    def advance(self, seconds: float = math.inf, save: bool = False) -> Update:
        """Train for `seconds`, or to a rung or the end. Never raises: divergence and errors are results.

        With `save`, an unfinished trial's update carries the state to resume from.
        """
        update, deadline = self.new_update(), time.monotonic() + seconds
        with self.guarded(update):
            while update.state == "unfinished":
                if (means := self.loop.step()) is not None:
                    self.end_epoch(means, update)
                if update.rung or time.monotonic() >= deadline:
                    break
            self.close(update, save)
        return update

    def new_update(self) -> Update:
        return Update(trial=self.assignment.trial, precision=self.precision)

    def close(self, update: Update, save: bool) -> None:
        update.progress, update.seconds = self.loop.steps / self.loop.total_steps, self.loop.seconds
        update.compiled = self.loop.compiled
        update.notice, self.loop.notice = update.notice or self.loop.notice, None
        if save and update.state == "unfinished":
            tensors, values = self.loop.state()
            tensors |= {BEST + name: tensor for name, tensor in self.best_state.items()}
            update.checkpoint = checkpoint.to_bytes(tensors, values | {"best_score": self.best_score})

    @contextmanager
    def guarded(self, update: Update) -> Iterator[None]:
        """Turns divergence and errors into the update's state."""
        try:
            yield
        except FloatingPointError as error:
            update.state, update.error = "diverged", str(error)
            worst = self.assignment.objective.scores_of_a_lost_seed()
            scores = {f"{split}/{name}": value for split in self.splits for name, value in worst.items()}
            update.points.append(Point(self.reported + 1, now_ms(), scores))
        except BaseException as error:  # A worker gets no Ctrl-C, so any exit or interrupt is the method's own.
            update.state, update.error = "failed", describe_error(error, self.assignment.params)
            with suppress(OSError, ValueError):  # a full disk, or a stream that the user has closed
                traceback.print_exc()

    @property
    def splits_due(self) -> list[str]:
        """The splits to score now that an epoch has ended."""
        if self.loop.steps == self.loop.total_steps:
            return self.splits
        every = self.loop.method.config.eval_every or (1 if self._may_end_here else 0)
        return ["val"] if every and self.loop.epoch % every == 0 else []

    @property
    def _ends_on_its_best(self) -> bool:
        return self.loop.method.config.score_at == "best"

    @property
    def _may_end_here(self) -> bool:
        """Whether the trial may go back to this epoch. An earlier phase's model is not yet the method's."""
        return self._ends_on_its_best and self.loop.phase_starts[self.loop.method.phase + 1] == self.loop.total_steps

    @doing("scoring")
    def end_epoch(self, metrics: dict[str, float], update: Update, scored: Scored | None = None) -> None:
        """`scored` holds the probes and accuracies, where a pack has computed them."""
        epoch, objective = self.loop.epoch, self.assignment.objective
        with self.loop.as_scored():
            if self.loop.steps == self.loop.total_steps:
                # A curve's points are means over an epoch, but its last value is the finished model's own.
                metrics = metrics | self._finish(update, scored)
            elif self.splits_due:
                metrics = self._score_on_the_way(update, scored) | metrics
            if epoch in self.rungs:
                key = objective.key("val")
                value = (
                    metrics[key]
                    if key in metrics
                    else objective_score(self.loop.method, objective, self.assignment.seed)
                )
                # Under a name of its own, so that it never sorts among the scores of finished trials.
                update.rung, metrics[objective.key("rung")] = (self.rungs[epoch], value), value
        update.points.append(Point(epoch, now_ms(), metrics))
        self.reported = epoch

    def _score_on_the_way(self, update: Update, scored: Scored | None) -> dict[str, float]:
        method = self.loop.method
        scored, scores = self._score(["val"], scored)
        if self._may_end_here and self._is_best(scores, update):
            self.best_state = {name: tensor.to("cpu", copy=True) for name, tensor in method.state_dict().items()}
        elif not self._ends_on_its_best and self._is_best(scores, update):
            update.best = checkpoint.scored_checkpoint(method, scored.classifiers, self.assignment.seed)
        return scores

    def _finish(self, update: Update, scored: Scored | None) -> dict[str, float]:
        method, seed, objective = self.loop.method, self.assignment.seed, self.assignment.objective
        last = {}
        if self.best_state:  # Validation alone decides whether to go back.
            scored, scores = self._score(["val"], None)
            last = {f"last/{name}": scores[f"val/{name}"] for name in objective.stated if f"val/{name}" in scores}
            if not self._is_best(scores, update):
                method.load_state_dict({name: self.best_state[name] for name in method.state_dict()})
                scored = None
            elif "test" in self.splits:
                scored = None
        scored, scores = self._score(self.splits, scored)
        if not self.best_state and self._is_best(scores, update):
            update.best = None
        if "test" in self.splits:
            by_image = scores_by_test_image(method, scored, objective, seed)
            update.per_image = {key: to_text(values.cpu().numpy()) for key, values in by_image.items()}
        update.checkpoint, update.state = checkpoint.scored_checkpoint(method, scored.classifiers, seed), "complete"
        return scores | last

    def _score(self, splits: list[str], scored: Scored | None) -> tuple[Scored, dict[str, float]]:
        method, seed, objective = self.loop.method, self.assignment.seed, self.assignment.objective
        scored = scored or score_alone(method, self.data, splits, seed, objective)
        return scored, all_scores(method, scored, splits, seed, objective)

    def _is_best(self, scores: dict[str, float], update: Update) -> bool:
        """Note the epoch if none has scored higher. A model at chance or under a floor beats no other."""
        objective, images = self.assignment.objective, len(self.data.val)
        commonest = round(self.data.val.commonest_share * images)
        is_constant = objective.attacked and is_at_chance(scores["val/clean_accuracy"], images, commonest)
        is_out = is_constant or objective.missed_floors(scores)
        merit = -math.inf if is_out else objective.merit(scores[objective.key("val")])
        if merit < self.best_score:
            return False
        self.best_score, update.best_epoch = merit, self.loop.epoch
        return True
