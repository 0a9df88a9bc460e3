"""The default limits on silence, on a simulated clock."""

import pytest

from study.execution import watchdog
from study.execution.deaths import diagnose
from study.execution.watchdog import Watch
from trainables.training.recorder import Look, Recording, Remains

MINUTE, HOUR = 60, 3600


class Simulated(Watch):
    """Watches a worker that is told what to do."""

    def __init__(self, monkeypatch, timeout=None):
        self.now, self.signals, self.warnings = 0.0, [], []
        self.seen = Look(0, "waiting", True, 0.0, b"")
        monkeypatch.setattr(watchdog, "time", self)
        super().__init__(None, timeout)

    def monotonic(self):
        return self.now

    def _ask(self, question, *arguments):
        if question is Recording.end_worker:
            self.signals += arguments
        answer = watchdog.Future()
        answer.set_result(self.seen)
        return answer

    def work(self, activity, seconds, share=1.0):
        """Returns the seconds after which the worker was ended, if it was."""
        self.seen = self.seen._replace(changes=self.seen.changes + 1, activity=activity, asleep=share < 0.5)
        for second in range(seconds):
            self.now += 1
            self.seen = self.seen._replace(cpu_seconds=self.seen.cpu_seconds + share)
            self.tick()
            if warning := self.take_warning():
                self.warnings.append((self.now, warning))
            if self.signals:
                return second
        return None


@pytest.mark.parametrize("activity", ["starting", "training", "scoring", "between epochs"])
def test_a_sleeping_trial_is_named_after_a_minute_and_ended_after_three(monkeypatch, activity):
    watch = Simulated(monkeypatch)
    assert 3 * MINUTE <= watch.work(activity, HOUR, share=0.01) < 3.5 * MINUTE
    ((when, warning),) = watch.warnings
    assert when == MINUTE and activity in warning and "3 minutes" in warning
    assert "no use of the processor for 3 minutes" in watch.hang


@pytest.mark.parametrize(("activity", "limit"), [("training", 10 * MINUTE), ("scoring", 2 * HOUR)])
def test_a_busy_loop_is_ended_too(monkeypatch, activity, limit):
    assert limit <= Simulated(monkeypatch).work(activity, 3 * HOUR) < limit + 20


def test_honest_slow_work_is_left_alone(monkeypatch):
    watch = Simulated(monkeypatch)
    watch.work("waiting", 3 * HOUR, share=0)
    watch.work("between epochs", 30 * MINUTE)
    watch.work("compiling", 30 * MINUTE, share=0)
    for minutes in (1, 8, 30):
        watch.work("training", minutes * MINUTE)
    watch.work("scoring", 5 * HOUR)
    watch.work("starting", 30 * MINUTE, share=0.1)
    assert not watch.signals


def test_time_that_a_laptop_slept_does_not_count(monkeypatch):
    watch = Simulated(monkeypatch)
    watch.work("training", 20)
    watch.now += 8 * HOUR
    watch.tick()
    assert not watch.signals and not watch.take_warning()


def test_the_users_limit_replaces_ours_except_for_compiling(monkeypatch):
    assert Simulated(monkeypatch, timeout=HOUR).work("training", 59 * MINUTE, share=0) is None
    assert Simulated(monkeypatch, timeout=10).work("compiling", 10 * MINUTE) is None
    assert 10 <= Simulated(monkeypatch, timeout=10).work("scoring", MINUTE) < 20


def test_a_kill_reads_as_lack_of_memory_only_with_evidence():
    guess = "The worker died. Some common causes: (1) it was killed by the OOM killer due to high memory usage"
    assert diagnose(guess, Remains(b"", "", kernel_killed=False), None).kind == "unknown"
    assert diagnose(guess, Remains(b"", "", kernel_killed=True), None).kind == "memory"
    crashed = Remains(b"", "Fatal Python error: Bus error\n", kernel_killed=True)
    assert diagnose(guess, crashed, None).kind == "crash"
