"""`--cluster`: a launch or an evaluation as a Ray job on the head, followed from here."""

import os
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import trainables.methods  # noqa: F401  (registers the built-in methods)
from search_spaces.catalogue import BUILT_IN, sweep_file
from study.base.console import Unreachable, say
from study.base.interrupt import Interrupt
from study.base.ports import HOST, RAY_JOBS_PORT, free_port
from study.base.source import staged_code
from study.base.text import arguments
from study.cluster.head import Head
from study.planning.arms import keys_with
from study.planning.neighbours import staged_sweep
from study.planning.settings import split_settings
from study.storage.store import CLUSTER_VARIABLE
from trainables.config import Role
from trainables.data.label_tables import TABLE_SUFFIXES
from trainables.data.layouts import list_path
from trainables.data.named import SETS
from trainables.method import METHODS

ANSWER_FOLLOWS = "-- the answer --"
"""A job has one log, so its standard output is held back and comes after this line."""
FILE_KEYS = keys_with(METHODS.values(), Role.FILE)
POLL_SECONDS = 1.0

Sender = Callable[[str | None], str | None]
"""It turns a path here into the one that the command is given."""


def submit_launch(file: str, typed: Sequence[str], options: dict[str, Any]) -> int:
    sweep = options.get("sweep")
    if sweep and sweep not in BUILT_IN and not sweep.endswith(".py"):  # a file may be the head's own
        sweep_file(sweep)
    settings = split_settings(typed, files=FILE_KEYS)

    def words(sent: Sender) -> list[str]:
        files = {key: sent(text) if key in FILE_KEYS else text for key, text in settings.items()}
        return arguments(options | {"sweep": sent(sweep), "data": sent(options.get("data")), "settings": files})

    return _submit(file, "launch", words)


def submit_evaluation(file: str, target: str, sweep: str | None, options: dict[str, Any]) -> int:
    def words(sent: Sender) -> list[str]:
        model = sent(target) if Path(target).expanduser().is_file() else target
        flags = arguments(options | {"data": sent(options["data"])})
        return [str(model), *flags, *(["--sweep", str(sent(sweep))] if sweep else [])]

    return _submit(file, "evaluate", words)


def _submit(file: str, command: str, words: Callable[[Sender], list[str]]) -> int:
    """Run a command on the head, or attach to the same one if it is running. Returns its exit status."""
    head = Head(file)
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.pop("RAY_ADDRESS", None)  # it would override the tunnel
    from ray.job_submission import JobSubmissionClient

    with head.tunnel(port := free_port([0]), RAY_JOBS_PORT):
        try:
            client = JobSubmissionClient(f"http://{HOST}:{port}")
            identity = {command: shlex.join(words(lambda path: path))}
            running = [job for job in client.list_jobs() if job.metadata == identity and not job.status.is_terminal()]
            if running:
                say("This launch is running already; attaching to it.")
            job = (
                str(running[0].submission_id)
                if running
                else _start(client, head, [f"study.{command}", *words(partial(_sent, head))], identity)
            )
            say("Ctrl-C stops the study. Closing this terminal does not, and the same command attaches again.")
            return _follow(client, job)
        except (OSError, RuntimeError) as error:
            lost = " ".join(str(error).split())[:300]
            raise Unreachable(f"no answer from Ray on {head.login} ({lost}); a running study goes on") from error


def _sent(head: Head, value: str | None) -> str | None:
    """A path that exists here is copied to the head. Any other is taken to be the head's own."""
    if not value or value in BUILT_IN or value.lower() in SETS or not (path := Path(value).expanduser()).exists():
        return value
    say(f"Sending {value} to the head")
    path = path.resolve()
    there = f"robust-study/inputs/{sha256(bytes(path)).hexdigest()[:12]}"
    if path.suffix != ".py" and path.suffix.lower() not in TABLE_SUFFIXES:
        return head.upload(path, there)
    with staged_sweep(path) if path.suffix == ".py" else _staged_table(path) as folder:
        return f"{head.upload(folder, there)}/{path.name}"


@contextmanager
def _staged_table(table: Path) -> Iterator[Path]:
    """Yield a folder of links to a table of labels and to its images, and to nothing else of what lies beside it."""
    listings = list_path(table).splits.values()
    images = [image for listing in listings for image in listing.reader.files(list(range(len(listing.labels))))]
    with tempfile.TemporaryDirectory() as scratch:
        for file in (table, *images):
            link = Path(scratch, "data", file.relative_to(table.parent))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
        yield Path(scratch, "data")


def _start(client: Any, head: Head, module_and_words: list[str], identity: dict[str, str]) -> str:
    command = shlex.join(["python", "-m", *module_and_words])
    # The shell must outlive the signal that stops the launch, to pass on what it has printed.
    script = f'trap : TERM; answer=$({command}); status=$?; echo "{ANSWER_FOLLOWS}"; echo "$answer"; exit $status'
    with staged_code() as code:
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": "120", CLUSTER_VARIABLE: head.file}
        environment = {"working_dir": str(code), "env_vars": variables}
        return client.submit_job(entrypoint=script, runtime_env=environment, metadata=identity)


def _follow(client: Any, job: str) -> int:
    interrupt, shown, stopping = Interrupt(), 0, False
    signal.signal(signal.SIGINT, interrupt.receive)
    while True:
        if interrupt.signal and not stopping:
            stopping = client.stop_job(job)
        info, log = client.get_job_info(job), client.get_job_logs(job)
        # Ray's own lines come first, and end by quoting the command.
        progress, _, answer = log.partition("exit $status\n")[2].partition(f"{ANSWER_FOLLOWS}\n")
        print(progress[shown:], end="", file=sys.stderr, flush=True)
        shown = max(shown, len(progress))
        if info.status.is_terminal():
            break
        time.sleep(POLL_SECONDS)
    if answer.strip():
        print(answer, end="")
    elif not progress:
        say(f"error: {info.message}")
    if stopping:
        return 130
    if info.status == "SUCCEEDED":
        return 0
    return 2 if info.driver_exit_code == 2 else 1
