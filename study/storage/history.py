"""What a study's log says, built up one event at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from study.analysis.audits import Audit
from study.analysis.definition import Definition
from study.analysis.looks import Spending
from study.analysis.race import Estimate, RaceResult
from study.storage.records import Configuration, Launch, Record, Slot
from study.storage.upgrade import upgrade_configuration, upgrade_definition, upgrade_launch
from trainables.errors import BadInput
from trainables.training.messages import Point

FORMAT = 2
UNKNOWN = Configuration(
    "unknown", "unknown", "unknown", "unknown", {}, baseline=False, sampled=False, from_range=False, varied=[]
)
"""Stands in for the configuration of a trial whose first line in the log is damaged."""


@dataclass(frozen=True)
class Outcome:
    """How far a study had come when one launch ended, or has come while it runs."""

    launch: Launch
    trials: int
    """How many had started, in this launch or before."""
    rounds: int
    ended_search_trials: int
    round_seeds: int
    """The seeds at the last round's latest look, or at the first one while that has not ended."""
    round_has_ended: bool
    """Whether there was a confirm round, with all those seeds."""
    next_look: int | None
    """The seeds at the look that the launch plans after that one."""
    spending: Spending
    race: RaceResult | None
    """How its race ended, if it ran one to the end."""

    @property
    def search_trials(self) -> int:
        return self.race.trials if self.race else self.launch.search_trials

    @property
    def search_has_ended(self) -> bool:
        if self.launch.request.budget and not self.race:
            return False
        return self.ended_search_trials >= self.search_trials

    @property
    def is_complete(self) -> bool:
        """Whether every trial that the launch asked for has ended, but for looks that only a result calls for."""
        confirming = self.launch.request.confirm_seeds and self.rounds and not self.round_has_ended
        return self.search_has_ended and not confirming

    def counts(self, record: Record) -> bool:
        """Whether the trial was part of the study then. One of a look that has not ended is not yet."""
        if self.rounds and record.slot.round == self.rounds and record.slot.seed_number >= self.round_seeds:
            return False
        return record.trial < self.trials and _is_wanted(record, self.launch.withdrawn)


class History:
    definition: Definition

    def __init__(self) -> None:
        self.id = ""
        """It is empty until the study has been created."""
        self.created_ms = 0
        self.format = FORMAT
        """That of the latest events. A launch raises it to today's before it appends any."""
        self.first_format = FORMAT
        self.launches: list[Launch] = []
        self.rounds: list[list[str]] = []
        """The configurations that each round confirms, the winner first."""
        self.records: list[Record] = []
        self.by_key: dict[tuple[str, int, int], Record] = {}
        self.configurations: dict[str, Configuration] = {}
        self.audits: dict[int, Audit] = {}
        """The last of each audited trial, the latest last."""
        self.references: dict[str, dict[str, float]] = {}
        """Each reference's metrics, by its name."""
        self.val_images = self.val_commonest = 0
        """How many validation images there are, and how many of them the commonest class has."""
        self.last_race: RaceResult | None = None
        self.search_seconds = 0.0
        """The time from each launch's start to its last search result, summed."""
        self._timed_until_ms = 0
        self._race_of_launch: RaceResult | None = None
        self._launch_is_of_format_1 = False
        self._earlier_outcomes: list[Outcome] = []

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each launch."""
        return [*self._earlier_outcomes, self._outcome()] if self.launches else []

    @property
    def spending(self) -> Spending:
        return self._outcome().spending if self.launches else Spending()

    def counts(self, record: Record) -> bool:
        """Whether the last launch asks for this trial."""
        return _is_wanted(record, self.launches[-1].withdrawn if self.launches else ())

    def _outcome(self) -> Outcome:
        launch, last_round = self.launches[-1], len(self.rounds)
        ended = [record.slot for record in self.records if record.state != "unfinished" and self.counts(record)]
        spending = self._earlier_outcomes[-1].spending if self._earlier_outcomes else Spending()
        looks = spending.looks_in_force(last_round, launch.looks, launch.request.plans_looks)
        taken = [seeds for seeds in looks if self._has_ended(seeds, ended)]
        if taken:
            spending = spending.after(last_round, taken[-1], looks, self._launch_is_of_format_1)
        round_seeds = max(taken or looks[:1], default=0)
        return Outcome(
            launch=launch,
            trials=len(self.records),
            rounds=last_round,
            ended_search_trials=sum(slot.stage == "search" for slot in ended),
            round_seeds=round_seeds,
            round_has_ended=bool(taken),
            next_look=next((seeds for seeds in looks if seeds > round_seeds), None),
            spending=spending,
            race=self._race_of_launch,
        )

    def _has_ended(self, seeds: int, ended: list[Slot]) -> bool:
        """Whether every finalist of the last round has its first `seeds` seeds among these trials."""
        wanted = len(self.rounds[-1]) * seeds if self.rounds else 0
        return 0 < wanted <= sum(slot.round == len(self.rounds) and slot.seed_number < seeds for slot in ended)

    def apply(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "study":
                if event["format"] > FORMAT:
                    raise BadInput("it was written by a newer release; upgrade to open it")
                self._apply_study(event)
            case "launch":
                self._apply_launch(event)
            case "race":
                self._apply_race(event)
            case "round":
                self.rounds.append(event["configurations"])
            case "trial":
                self._apply_trial(event)
            case "attempt":
                self._apply_attempt(self._record(event["trial"], event["time_ms"]))
            case "update":
                self._apply_update(self._record(event["trial"], event["time_ms"]), event)
            case "discard":
                old = self._record(event["trial"], event["time_ms"])
                fresh = Record(old.trial, old.slot, old.started_ms, attempts=old.attempts)
                self.records[old.trial] = self.by_key[old.slot.key] = fresh
                self.audits.pop(old.trial, None)
            case "references":
                self.references = event["references"]
            case "audit":
                self._apply_audit(Audit(**event["audit"]), event["time_ms"])

    def _record(self, trial: int, time_ms: int) -> Record:
        """Trials are numbered in the order of their first lines, so a gap is a line that was damaged."""
        if trial > len(self.records) + 10_000:
            raise ValueError(f"there is no trial {trial}")
        while len(self.records) <= trial:
            self.records.append(Record(len(self.records), Slot(UNKNOWN, 0, len(self.records)), time_ms))
        return self.records[trial]

    def _apply_study(self, event: dict[str, Any]) -> None:
        """The first such event creates the study. A later one raises its format, or follows a mended method."""
        read = upgrade_definition if event["format"] == 1 else Definition.from_json
        self.definition, self.format = read(event["definition"]), event["format"]
        if not self.id:
            self.id, self.created_ms, self.first_format = event["id"], event["time_ms"], event["format"]

    def _apply_launch(self, event: dict[str, Any]) -> None:
        launch = (
            Launch.from_json(event) if "request" in event else upgrade_launch(event, self.launches, self.definition)
        )
        val_sizes = [val for _, val, _ in launch.classes.values()]
        self.val_images, self.val_commonest = sum(val_sizes), max(val_sizes)
        if self.launches:
            self._earlier_outcomes.append(self._outcome())
        self.launches.append(launch)
        self._launch_is_of_format_1 = "request" not in event
        self._race_of_launch, self._timed_until_ms = None, event["time_ms"]

    def _apply_race(self, event: dict[str, Any]) -> None:
        stored = {key: event[key] for key in RaceResult.__dataclass_fields__}
        for key in ("estimates", "arm_estimates"):
            stored[key] = {name: Estimate(*estimate) for name, estimate in event[key].items()}
        self.last_race = self._race_of_launch = RaceResult(**stored)

    def _apply_trial(self, event: dict[str, Any]) -> None:
        stored = event["configuration"]
        if stored["name"] not in self.configurations:
            found = Configuration(**stored) if "varied" in stored else upgrade_configuration(stored, self.definition)
            self.configurations[found.name] = found
        configuration = self.configurations[stored["name"]]
        slot = Slot(configuration, event["round"], event["seed"])
        record = self._record(event["trial"], event["time_ms"])
        record.slot, self.by_key[slot.key] = slot, record
        # Where a round's own line is damaged, its trials tell what it said, since the winner's start first.
        self.rounds += [[] for _ in range(slot.round - len(self.rounds))]
        if slot.round and configuration.name not in self.rounds[slot.round - 1]:
            self.rounds[slot.round - 1].append(configuration.name)

    def _apply_attempt(self, record: Record) -> None:
        record.attempts, record.launch = record.attempts + 1, len(self.launches) - 1
        record.state, record.error, record.ended_ms = "unfinished", None, None
        if self.launches:
            record.code_versions.add(self.launches[-1].code_version)

    def _apply_update(self, record: Record, event: dict[str, Any]) -> None:
        points = [Point(*point) for point in event["points"]]
        # A resumed trial repeats the epochs after its checkpoint; the first report of each stands.
        logged = record.curve[-1].epoch if record.curve else 0
        record.curve += [point for point in points if point.epoch > logged]
        record.state, record.error, record.seconds = event["state"], event["error"], event["seconds"]
        record.best_epoch = event["best_epoch"] or record.best_epoch
        if event["precision"]:
            record.precisions.add(event["precision"])
        record.compiled |= event.get("compiled", False)
        if "digest" not in event:
            record.has_unknown_checkpoints = True
        elif event["digest"]:
            record.digests.append(event["digest"])
        if record.slot.stage == "search":
            self.search_seconds += max(0, event["time_ms"] - self._timed_until_ms) / 1000
            self._timed_until_ms = event["time_ms"]
        if record.state != "unfinished":
            record.ended_ms = event["time_ms"]
        if event.get("rung"):
            record.rungs.setdefault(*event["rung"])
        if record.settled and record.state != "pruned":
            record.metrics, record.per_image = points[-1].metrics, event.get("per_image", {})
            if points[-1].epoch <= logged:
                record.curve.append(points[-1]._replace(epoch=logged + 1))

    def _apply_audit(self, audit: Audit, time_ms: int) -> None:
        record, scores = self.records[audit.trial], {"test/worst_case_accuracy": audit.worst_case}
        if record.state != "complete" or record.slot.configuration == UNKNOWN:
            return  # A line of that trial's is damaged, so it will be trained and audited again.
        self.audits.pop(audit.trial, None)
        self.audits[audit.trial] = audit
        record.metrics = record.metrics | scores
        record.curve.append(Point(record.curve[-1].epoch, time_ms, scores))


def _is_wanted(record: Record, withdrawn: Collection[int]) -> bool:
    return record.trial not in withdrawn and record.slot.configuration is not UNKNOWN
