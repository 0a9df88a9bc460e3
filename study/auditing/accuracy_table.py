"""`study.evaluate`'s table of accuracies: running the attacks that it lacks, and printing it."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from typing import Any

from study.auditing.accuracy_lines import CLEAN, Line, TargetResults
from study.auditing.accuracy_logging import log_lines
from study.auditing.attack_choice import choose_attacks
from study.auditing.attacker import Attacker
from study.auditing.targets import Targets
from study.base.console import say
from study.base.interrupt import Interrupt
from study.base.text import label
from study.execution.nodes import find_workers
from study.storage.store import unwritable


class Evaluation:
    def __init__(self, targets: Targets, names: Sequence[str], typed_radii: Sequence[str], pixels: int) -> None:
        self.targets = targets
        self.choice = choose_attacks(targets, names, typed_radii, pixels)
        self.jobs = {member: self.choice.jobs(member) for member in targets.members}
        folder = targets.ledger.attacks if targets.ledger else targets.store.root / ".attacks"
        self.attacker = Attacker(chain(*self.jobs.values()), targets.methods, targets.images, folder)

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
    def lines(self) -> list[Line]:
        outcomes, classes = self.attacker.outcomes(), next(iter(self.targets.data.classes.values()))
        lines: list[Line] = []
        for member, jobs in self.jobs.items():
            own, outcomes = outcomes[: len(jobs)], outcomes[len(jobs) :]
            lines += TargetResults(member, classes, list(zip(jobs, own, strict=True))).lines(self.choice)
        return lines

    def as_json(self) -> dict[str, Any]:
        ledger = self.targets.ledger
        about = {"study": ledger.folder.name if ledger else None, "data": self.targets.data.name}
        return about | {"tracking_uri": self.targets.store.tracking_uri, "results": list(map(asdict, self.lines))}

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
        return "\n".join(text[1:])

    def log_to_mlflow(self) -> None:
        log_lines(self.lines, self.targets, self.choice)
