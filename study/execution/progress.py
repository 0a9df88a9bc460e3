"""The progress bar, or a line now and then where standard error is not a terminal."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich import progress as bars
from rich.console import Console

from study.analysis.failures import located_message
from study.analysis.ranking import finalists, standings
from study.base.console import LINE_SECONDS, say
from study.base.text import abridge
from study.scheduling.schedule import Schedule
from study.storage.records import Record
from study.storage.results import row
from trainables.training.messages import Update

BAR_SECONDS = 0.5
MOST_CAUSES = 20


class Progress:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.ended = 0
        self.partial: dict[int, float] = {}
        self.noticed: set[str] = set()
        self.causes: set[str] = set()
        self.first: tuple[float, float] | None = None
        """The time and the work done at the first update, so that start-up does not count towards the rate."""
        self.shown_at = 0.0
        console = Console(stderr=True)
        self.bar = bars.Progress(
            bars.BarColumn(bar_width=12),
            bars.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self.task = self.bar.add_task("starting workers", total=None)

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def name_silent(self, records: list[Record], warning: str) -> None:
        say(f"Trial {abridge([_named(record) for record in records])} {warning}")

    def name_failed(self, record: Record, output: Path) -> None:
        """Only the first trial to fail of each cause is named."""
        plan = self.schedule.plan
        cause = located_message(record.error or "", plan.origin.options["sweep"], plan.origin.sweep_file)
        if cause not in self.causes and len(self.causes) < MOST_CAUSES:
            self.causes.add(cause)
            say(f"Trial {_named(record)} failed: {cause}. See {output}")

    def update(self, update: Update) -> None:
        if update.notice and update.notice not in self.noticed:
            self.noticed.add(update.notice)
            say(update.notice)
        if update.state == "unfinished":
            self.partial[update.trial] = update.progress
        else:
            self.partial.pop(update.trial, None)
            self.ended += 1
        now, done = time.monotonic(), self.ended + sum(self.partial.values())
        if self.first is None:
            self.first = now, done
            self.shown_at = now - (LINE_SECONDS - 2 if self.bar.disable else BAR_SECONDS)
        if now - self.shown_at < (LINE_SECONDS if self.bar.disable else BAR_SECONDS):
            return
        self.shown_at = now

        records = self.schedule.ledger.records
        running = sum(records[trial].state == "unfinished" for trial in self.schedule.running)
        total = self.ended + running + self.schedule.left
        parts = [f"{self.ended}/{total} trials"]
        if self.schedule.is_timed:
            parts = [f"{self.ended} trials", f"{timedelta(seconds=round(self.schedule.ledger.search_seconds))} spent"]
        elif now - self.first[0] >= 2 and done > self.first[1]:
            seconds = (total - done) * (now - self.first[0]) / (done - self.first[1])
            parts.append(f"{timedelta(seconds=round(seconds))} left")
        text = ", ".join(parts + self._leader())
        self.shown_at += 50 * (time.monotonic() - now)  # ranking a large study must not hold up the workers
        if self.bar.disable:
            say(text)
        self.bar.update(self.task, completed=done, total=total, description=text)

    def _leader(self) -> list[str]:
        ledger, objective = self.schedule.ledger, self.schedule.plan.objective
        leaders = finalists(standings([row(ledger, record) for record in ledger.records], objective))
        return [f"leader {leader.arm} (val {objective.format(leader.score)})" for leader in leaders[:1]]


def _named(record: Record) -> str:
    return f"{record.trial} ({record.slot.configuration.name}, seed {record.slot.seed})"
