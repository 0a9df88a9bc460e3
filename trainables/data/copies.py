"""Finding the same image twice, by the pixels that a study would see, whatever its file's name or format."""

from collections.abc import Iterable

import torch
from torch import Tensor

from trainables.data.encoded import Encoded
from trainables.data.source import TASK
from trainables.data.splits import Split

MOST_OVERLAP = 0.01
"""The share of scored images that may also be among those learned from."""


def identities(split: Split) -> list[int]:
    return [hash(image.tobytes()) for image in split.images.numpy()]


def count_overlap(scored: Iterable[int], seen: Iterable[int]) -> int:
    known = set(seen)
    return sum(identity in known for identity in scored)


def is_too_much(overlap: int, scored: int) -> bool:
    return overlap > MOST_OVERLAP * scored


class Decoder:
    """Decodes each row of a pool at most once, and remembers which image it is."""

    def __init__(self, pool: Encoded) -> None:
        self.pool = pool
        self.labels = pool.labels[TASK]
        self._batches: list[Split] = []
        self._places: dict[int, tuple[int, int]] = {}
        self._identities: dict[int, int] = {}

    def identities(self, rows: Tensor) -> list[int]:
        listed = rows.tolist()
        if new := [row for row in listed if row not in self._places]:
            batch = self.pool.at(new)
            self._places.update((row, (len(self._batches), place)) for place, row in enumerate(new))
            self._identities.update(zip(new, identities(batch), strict=True))
            self._batches.append(batch)
        return [self._identities[row] for row in listed]

    def split(self, rows: Tensor) -> Split:
        self.identities(rows)
        places = [self._places[row] for row in rows.tolist()]
        first = places[0][0]
        if places == [(first, place) for place in range(len(self._batches[first]))]:
            return self._batches[first]  # the usual case, which needs no second copy
        return self.pool.at(rows.tolist(), (self._batches[batch].images[place].numpy() for batch, place in places))


class Sieve:
    """Lets each image of a pool through once, and none whose copies disagree on its class."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.copies = 0
        self.disputed = 0
        """Rows that were held back because their image also has another label."""
        self._labels: list[int] = decoder.labels.tolist()
        self._label_of: dict[int, int | None] = {}

    def take(self, queue: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The first `count` rows that get through, or all that do, and the rows that were not looked at."""
        passed: dict[int, int] = {}
        looked_at, growth = 0, 1
        while len(passed) < count and looked_at < len(queue):
            # Later batches grow, so that a long run of copies does not take a pass over the files for each.
            batch = queue[looked_at : looked_at + min((count - len(passed)) * growth, max(count, 1000))]
            for row, identity in zip(batch.tolist(), self.decoder.identities(batch), strict=True):
                if len(passed) < count:
                    self._sift(row, identity, passed)
                    looked_at += 1
            growth *= 2
        return torch.tensor(list(passed.values()), dtype=torch.long), queue[looked_at:]

    def _sift(self, row: int, identity: int, passed: dict[int, int]) -> None:
        if identity not in self._label_of:
            self._label_of[identity] = self._labels[row]
            passed[identity] = row
        elif self._label_of[identity] == self._labels[row]:
            self.copies += 1
        else:
            self._label_of[identity] = None
            self.disputed += 1 if passed.pop(identity, None) is None else 2
