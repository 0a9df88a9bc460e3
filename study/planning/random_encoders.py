"""Refusing, before anything trains, a user's method whose `encode` draws random numbers."""

import multiprocessing
import os
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from study.planning.plan import Plan
from trainables.data_description import DataDescription
from trainables.errors import BadInput
from trainables.evaluation.scores import require_repeatable

MOST_SECONDS = 10.0
"""Scoring makes the same check, so one that is not reached here still keeps a trial from completing."""


def refuse_random_encoders(plan: Plan) -> None:
    """In a child process, since a method that hangs or crashes as it is built must fail only its own trials."""
    if not plan.own_methods:
        return
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_try_each, args=(plan, writer), daemon=True)
    child.start()
    writer.close()
    try:
        with reader, suppress(EOFError):
            if reader.poll(MOST_SECONDS):
                raise BadInput(reader.recv())
    finally:
        child.kill()
        child.join()


def _try_each(plan: Plan, refusals: Connection) -> None:
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(silence, stream)
    torch.set_num_threads(1)  # The parent's threads do not exist here.
    for configuration in {configuration.name: configuration for configuration, _ in plan.space.surveyed}.values():
        if configuration.method in plan.own_methods:
            with suppress(Exception, SystemExit):
                method = plan.methods[configuration.method].create_for(
                    configuration.params, DataDescription.of(plan.data), 0
                )
                try:
                    require_repeatable(method, plan.data.train)
                except BadInput as error:
                    refusals.send(str(error))
