"""A study's splits from the pools of a user's own images: evenly spread, and with no image in two that we cut."""

from dataclasses import replace

import torch
from torch import Tensor

from trainables.data.copies import Decoder, Sieve
from trainables.data.cutting import Choice, Wanted, choose
from trainables.data.encoded import Encoded
from trainables.data.phrases import counted
from trainables.data.source import TASK
from trainables.data.spreading import is_uneven, staggered
from trainables.errors import BadInput

FEWEST_IMAGES = 10


def choose_evenly(pools: dict[str, Encoded], wanted: Wanted) -> tuple[dict[str, Encoded], dict[str, Choice]]:
    """The pools, in another order where theirs would leave a split without many classes, and each split's rows."""
    reordered = dict(pools)
    for split, choice in _choose(pools, wanted).items():
        origin = split if split in pools else "train"
        pool = pools[origin]
        if is_uneven(choice.among, pool.rows, pool.labels[TASK]):
            reordered[origin] = replace(pool, rows=staggered(pool.rows, pool.labels[TASK]))
    return reordered, _choose(reordered, wanted)


def cut_without_copies(
    decoder: Decoder, choices: dict[str, Choice], wanted: Wanted, cuts_test: bool
) -> tuple[dict[str, Tensor], list[str]]:
    """The rows of the splits that share the training pool, and what was left out of them.

    Training and validation never depend on the test size, so a larger test split is still unseen by a stored model.
    """
    rows = {"train": choices["train"].taken, "val": choices["val"].taken}
    for taken in rows.values():
        decoder.identities(taken)  # one by one, so that each split is decoded into a file of its own
    together = torch.cat(list(rows.values()))
    sieve = Sieve(decoder)
    sieve.take(together, len(together))
    if sieve.copies or sieve.disputed:
        sieve = Sieve(decoder)
        rows = _cut_again(sieve, len(together), wanted, cuts_test)
    elif cuts_test:
        taken, among = choices["test"]
        rows["test"], _ = sieve.take(torch.cat([taken, among[~torch.isin(among, taken)]]), len(taken))
    if not all(map(len, rows.values())):
        raise _too_few(wanted.name, sieve)
    if cuts_test:
        wanted.fit("test_size", len(rows["test"]))  # refuses a required size that the copies put out of reach
    return rows, _held_back(sieve)


def _cut_again(sieve: Sieve, train_and_val: int, wanted: Wanted, cuts_test: bool) -> dict[str, Tensor]:
    """Gather just enough different images, and deal those out."""
    labels = sieve.decoder.labels
    # The test split's fifth is gathered too, or training could take a copy of every image that there is.
    reserve = train_and_val // 4 if cuts_test else 0
    distinct, unseen = sieve.take(sieve.decoder.pool.rows, train_and_val + reserve)
    total = len(distinct) + len(unseen)
    if total < FEWEST_IMAGES or len(labels[distinct].unique()) < 2:
        raise _too_few(wanted.name, sieve)
    test_pool = total // 5 if cuts_test else 0
    train_size, val_size = wanted.share(total - test_pool)
    order = staggered(distinct, labels)
    rows = {"train": order[:train_size], "val": order[train_size : train_size + val_size]}
    if cuts_test:
        test_size = wanted.fit("test_size", test_pool)
        gathered = order[train_size + val_size :][:test_size]
        rows["test"] = torch.cat([gathered, sieve.take(unseen, test_size - len(gathered))[0]])
    return rows


def _choose(pools: dict[str, Encoded], wanted: Wanted) -> dict[str, Choice]:
    train = pools["train"].rows
    if "test" in pools:
        return choose(wanted, train, pools["val"].rows if "val" in pools else None, pools["test"].rows)
    kept = len(train) - len(train) // 5
    return choose(wanted, train[:kept], None, train[kept:])


def _held_back(sieve: Sieve) -> list[str]:
    notes = []
    if sieve.copies:
        notes.append("1 copy of an image" if sieve.copies == 1 else f"{sieve.copies:,} copies of images")
    if sieve.disputed:
        notes.append(f"{counted(sieve.disputed, 'image')} with a copy in another class")
    return notes


def _too_few(name: str, sieve: Sieve) -> BadInput:
    return BadInput(
        f"{name} has too few images to split after leaving out {' and '.join(_held_back(sieve))}; "
        f"it needs at least {FEWEST_IMAGES} different ones, each in one of two or more classes"
    )
