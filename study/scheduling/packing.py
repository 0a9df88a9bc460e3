"""Which trials share a worker, and which go first so that programs are compiled side by side."""

import math
from collections.abc import Iterable
from itertools import islice

from study.planning.plan import Plan
from study.storage.records import Slot
from trainables.training.compiling import program_params
from trainables.training.pack import pack_key

MOST_PACKED = 64


def pack_limit(plan: Plan, prunes: bool, on_gpu: bool) -> int:
    """Pruning needs some trials to finish before others start."""
    return plan.execution.pack or (MOST_PACKED if on_gpu and not prunes else 1)


def pack_mates(plan: Plan, first: Slot, waiting: Iterable[Slot], most: int) -> list[Slot]:
    """Return the first `most` waiting trials that can share a stack with `first`."""

    def key_of(slot: Slot) -> object | None:
        return pack_key(plan.methods[slot.configuration.method], slot.configuration.params)

    if most < 1 or (key := key_of(first)) is None:
        return []
    return list(islice((slot for slot in waiting if key_of(slot) == key), most))


def builders_first(plan: Plan, slots: list[Slot]) -> list[Slot]:
    """Put one trial of each compiled program in front."""
    builders: dict[str, Slot] = {}
    for slot in slots:
        method, params = plan.methods[slot.configuration.method], slot.configuration.params
        if slot.seed == 0 and method.is_traceable():
            steps = params["epochs"] * math.ceil(len(plan.data.train) / params["batch_size"])
            if steps >= plan.compile_from(slot.configuration, on_gpu=False):
                builders.setdefault(repr((method.name, program_params(method, params))), slot)
    leading = {slot.key for slot in builders.values()}
    return sorted(slots, key=lambda slot: slot.key not in leading)
