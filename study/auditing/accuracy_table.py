"""`study.evaluate`'s table of accuracies: running the attacks that it lacks, and printing it."""

import re
from dataclasses import asdict
from functools import cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from study.analysis.audits import Audit, standing_alone_in_words
from study.analysis.masking import above_chance
from study.auditing import arms_by_radii
from study.auditing.accuracy_lines import CLEAN, Line, TargetResults
from study.auditing.accuracy_logging import log_lines
from study.auditing.attack_choice import AttackChoice
from study.auditing.attacker import Attacker
from study.auditing.suite import Suite
from study.auditing.targets import Target, Targets
from study.base.console import say
from study.base.interrupt import Interrupt
from study.base.text import label
from study.execution.nodes import find_workers
from study.storage.store import unwritable
from trainables.attacks.job import Outcome
from trainables.files import write_atomically


class Evaluation:
    def __init__(self, targets: Targets, choice: AttackChoice, audit: bool) -> None:
        """With `audit`, only the first of the targets is attacked."""
        self.targets, self.choice = targets, choice
        self.members = targets.members[:1] if audit else targets.members
        self.seeds = targets.seeds if choice.in_worst_case and not audit else []
        self.choices = {member: choice.within_threats for seeds in self.seeds for member in seeds.members}
        self.choices |= dict.fromkeys(self.members, choice)
        self.jobs = {member: own.jobs(member) for member, own in self.choices.items()}
        self.suite = Suite(choice.threats[0], targets.images) if audit else None
        self.audit_jobs = self.suite.jobs(self.members[0].model, None) if self.suite else {}
        for job in self.jobs[self.members[0]] if audit else ():
            if job.name in choice.in_worst_case:  # What the user has added counts in the worst case.
                self.audit_jobs[job.name] = job
        folder = targets.ledger.attacks if targets.ledger else targets.store.root / ".attacks"
        self.attacker = Attacker([*chain(*self.jobs.values()), *self.audit_jobs.values()], targets.images, folder)

    def attack(self) -> int | None:
        """Do what is not yet done, and return the signal that cut it short, if one did."""
        if not (missing := len(self.attacker.missing)):
            return None
        self.targets.store.require_writable()
        interrupt, methods = Interrupt(), self.targets.methods
        with find_workers(methods.values(), self.targets.gpu_share) as workers:
            interrupt.listen()
            workers.limit_to(missing)
            hardware = workers.describe().removesuffix(", bf16")  # attacks are always float32
            say(f"{missing} of {len(self.attacker.slices)} slices to attack, on {hardware}")
            workers.start("study.auditing.attacker")
            try:
                self.attacker.run(workers, interrupt)
            except OSError as error:
                raise unwritable(self.attacker.folder, error) from error
        return interrupt.signal

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        return self.attacker.outcomes()

    @cached_property
    def _lines_by_member(self) -> dict[Target, list[Line]]:
        outcomes, classes = iter(self._outcomes), next(iter(self.targets.data.classes.values()))
        return {
            member: list(
                TargetResults(member, classes, [(job, next(outcomes)) for job in jobs]).lines(self.choices[member])
            )
            for member, jobs in self.jobs.items()
        }

    @property
    def lines(self) -> list[Line]:
        return [line for member in self.members for line in self._lines_by_member[member]]

    @property
    def table(self) -> list[list[arms_by_radii.Cell]]:
        return arms_by_radii.rows_of(self.seeds, self._lines_by_member, self.choice)

    @cached_property
    def audit(self) -> Audit | None:
        if self.suite is None:
            return None
        outcomes = dict(zip(self.audit_jobs, self._outcomes[-len(self.audit_jobs) :], strict=True))
        images, member = self.targets.images, self.members[0]
        chance = above_chance(fmean(outcomes["pgd"].clean), len(images), images.commonest_share)
        return self.suite.audit(outcomes, member.trial or 0, chance, {member.name: self.suite.curve(outcomes)})

    @cached_property
    def report(self) -> Path | None:
        """The audit's page, which is written when this is first read."""
        if self.audit is None:
            return None
        from study.analysis.page import render_audit  # late, since it brings the drawing libraries

        name, data = self.members[0].name, self.targets.data
        stem = re.sub(r"\W+", "-", Path(name).stem)[:50]
        digest = sha256(" ".join(file.stem for file in self.attacker.slices).encode()).hexdigest()[:8]
        path = self.targets.store.root / f"audit-{stem}-{digest}.html"
        try:
            write_atomically(path, render_audit(name, data.name, list(data.class_sizes), self.audit).encode())
        except OSError as error:
            raise unwritable(path.parent, error) from error
        return path

    def as_json(self) -> dict[str, Any]:
        ledger, audit = self.targets.ledger, self.audit
        return {
            "study": ledger.folder.name if ledger else None,
            "data": self.targets.data.name,
            "tracking_uri": self.targets.store.tracking_uri,
            "results": list(map(asdict, self.lines)),
            "table": [asdict(cell) for row in self.table for cell in row],
            "audit": audit and audit.to_json() | {"trial": self.members[0].trial},
            "verdict": list(standing_alone_in_words(self.members[0].name, audit)) if audit else [],
            "report": self.report and str(self.report),
        }

    def as_text(self) -> str:
        ledger, text = self.targets.ledger, []
        scale = f", {ledger.definition.scale} scale" if ledger else ""
        for line in self.lines:
            if line.attack == CLEAN:
                trial = "" if line.trial is None else f" (trial {line.trial})"
                text += ["", f"{line.arm}{trial} on the test split of {self.targets.data.name}{scale}"]
                text.append(f"  {'attack':<18}{'radius':<14}{'accuracy':<10}{'95% interval':<16}{'images':<8}details")
            radius = "" if line.eps is None else f"{line.norm} {line.eps:.4g}"
            interval = f"{line.low:.3f} to {line.high:.3f}"
            figures = f"{line.accuracy:<10.3f}{interval:<16}{line.images:<8,}"
            text.append(f"  {line.attack:<18}{radius:<14}{figures}{label(line.details)}".rstrip())
        if self.seeds:
            text += ["", *arms_by_radii.as_text(self.table, self.targets, self.choice)]
        if self.audit:
            text += ["", *standing_alone_in_words(self.members[0].name, self.audit), "", f"  report     {self.report}"]
        return "\n".join(text[1:])

    def log_to_mlflow(self) -> None:
        log_lines(self.lines, self.targets, self.choice)
