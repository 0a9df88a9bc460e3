"""A failed trial's error as the ledger keeps it: a traceback of bounded length, whose message is easy to find."""

import textwrap
import traceback
from collections.abc import Iterable
from itertools import dropwhile

import torch

from trainables.config import Params
from trainables.training.messages import out_of_memory

MOST_FRAMES, MOST_CHARACTERS = 60, 1500


def describe_error(error: BaseException, params: Params) -> str:
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in _message(error):
        message = out_of_memory(params)
    else:
        message = _message(error)
    described = as_traceback(traceback.extract_tb(error.__traceback__), message)
    if earlier := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        first = as_traceback(traceback.extract_tb(earlier.__traceback__), _message(earlier))
        return f"{first}\nThat led to:\n\n{described}"
    return described


def as_traceback(frames: Iterable[traceback.FrameSummary], message: str) -> str:
    """The message's later lines are indented, so that a traceback which it quotes is not taken for this one."""
    if len(message) > MOST_CHARACTERS:
        message = f"{message[:MOST_CHARACTERS]}..."
    head, _, rest = message.partition("\n")
    text = f"{head}\n{textwrap.indent(rest, '    ')}".rstrip() + "\n"
    entries = traceback.format_list(list(frames))
    if len(entries) > MOST_FRAMES:
        entries = [*entries[: MOST_FRAMES // 2], "  ...\n", *entries[-MOST_FRAMES // 2 :]]
    return "".join(["Traceback (most recent call last):\n", *entries, text]) if entries else text


def _message(error: BaseException) -> str:
    """With the type. A syntax error's quoted source, which comes first, is left out."""
    parts = traceback.format_exception_only(error)
    return "".join(dropwhile(lambda part: part.startswith(" "), parts)).strip()
