"""Stretches of an epoch, and the arithmetic of sharing them among ranks.

An epoch is its splits in a row. A point in it is a split and a count of that split's outputs.
Where the length is known, ranks get equal numbers of outputs, and a split may be cut between
them. Otherwise they get equal numbers of whole splits.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runtime.data.errors import StateError

UNKNOWN_DIGEST = -1


class Span(NamedTuple):
    epoch: int
    split: int
    offset: int
    digest: int  # Of the split's outputs before `offset`, to check that they come out the same.
    end_split: int
    end_offset: int
    source: int = 0  # Its number in a mix.
    shares: int = 0  # If not 0, its splits are parts: see parts.py.

    @property
    def start(self) -> tuple[int, int]:
        return self.split, self.offset

    @property
    def end(self) -> tuple[int, int]:
        return self.end_split, self.end_offset

    @property
    def is_empty(self) -> bool:
        return self.start >= self.end

    @property
    def splits(self) -> int:
        """How many splits it touches."""
        return 0 if self.is_empty else self.end_split - self.split + (self.end_offset > 0)

    def first(self, splits: int) -> "Span":
        return Span(*self[:4], *min(self.end, (self.split + splits, 0)), *self[6:])

    def after(self, splits: int) -> "Span":
        return Span(self.epoch, self.split + splits, 0, 0, *self[4:]) if splits else self

    def at(self, offset: int, digest: int) -> "Span":
        """The same span from further on in its first split."""
        return Span(self.epoch, self.split, offset, digest, *self[4:])


class Layout(NamedTuple):
    splits: int
    length: int | None  # Outputs in an epoch, if that is known beforehand.
    split_length: int  # Outputs in each split but the last, if the length is known.
    interleave: int  # How many splits a reader draws from at a time.

    def whole(self, epoch: int) -> Span:
        end = (self.splits, 0) if self.length is None else divmod(self.length, self.split_length)
        return Span(epoch, 0, 0, 0, *end)

    def weigh(self, spans: Iterable[Span]) -> int:
        """Their outputs if the length is known, and their splits if not."""
        if self.length is None:
            return sum(span.splits for span in spans)
        return sum(
            (s.end_split - s.split) * self.split_length + s.end_offset - s.offset for s in spans
        )

    def slice(self, spans: Iterable[Span], start: int, stop: int) -> tuple[Span, ...]:
        """The part of `spans` between two weights."""
        kept = []
        for span in spans:
            weight = self.weigh([span])
            if max(start, 0) < min(stop, weight):
                kept.append(self._narrow(span, max(start, 0), min(stop, weight)))
            start, stop = start - weight, stop - weight
        return tuple(kept)

    def divide(self, spans: Sequence[Span], rank: int, ranks: int) -> tuple[tuple[Span, ...], int]:
        """One rank's part, and by how much (0 or 1) it outweighs the lightest."""
        total = self.weigh(spans)
        start, stop = total * rank // ranks, total * (rank + 1) // ranks
        return self.slice(spans, start, stop), stop - start - total // ranks

    def share(self, epoch: int, rank: int, ranks: int) -> tuple[tuple[Span, ...], int]:
        """One rank's part of a new epoch."""
        # Shares of unknown length are unequal. Taking turns keeps endless readers in step.
        turn = rank if self.length is not None else (rank + epoch) % ranks
        return self.divide([self.whole(epoch)], turn, ranks)

    def _narrow(self, span: Span, start: int, stop: int) -> Span:
        if self.length is None:
            return span.first(stop).after(start)
        base = span.split * self.split_length + span.offset
        split, offset = divmod(base + start, self.split_length)
        digest = span.digest if start == 0 else UNKNOWN_DIGEST
        end = divmod(base + stop, self.split_length)
        return Span(span.epoch, split, offset, digest, *end, *span[6:])


def check_disjoint(spans: Iterable[Span]) -> None:
    """For what saved states have left to read of one source."""
    for earlier, later in itertools.pairwise(sorted(spans)):
        if earlier.epoch == later.epoch and earlier.end > later.start:
            raise StateError(
                f"the states overlap in split {later.split} of epoch {later.epoch}, so some "
                "elements would come twice. Pass states that were saved by one run."
            )
