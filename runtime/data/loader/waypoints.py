"""Saved states that go to the journal, so that any batch can be computed again from a near one.

They cost about a byte for each record that is read, which is less than its index does. A state
has some 25 bytes for each open split, so a batch is about as many records of each from the last.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from runtime.data.pipeline.order import Taken
from runtime.wire.pb import data_pb2 as pb

_BYTES_A_SECOND = 50  # Beside those, for a slow reader, and since old history is pruned.
# Either spares a fast reader the work of making many.
_FEWEST_RECORDS, _FEWEST_SECONDS = 2048, 0.25


class Waypoint(NamedTuple):
    state: Mapping[str, Any]
    options: Mapping[str, Any]  # The loader's, as far as they shape its batches.

    def packed(self) -> pb.Waypoint:
        content = zlib.compress(json.dumps(self, separators=(",", ":")).encode(), level=1)
        return pb.Waypoint(batches=self.state["batches"], content=content)

    @classmethod
    def of(cls, packed: pb.Waypoint) -> "Waypoint":
        return cls(*json.loads(zlib.decompress(packed.content)))


class Spacing:
    """When the waypoint after one of `size` bytes falls due."""

    def __init__(self, size: int, now: float, *, can_leap: bool) -> None:
        """Where arithmetic can leap over batches, their number does not matter."""
        self._size, self._since, self._can_leap, self._records = size, now, can_leap, 0

    def is_due_after(self, taken: Taken, now: float) -> bool:
        if not self._can_leap:
            first = taken.origins[0]
            self._records += len(taken.origins) * (len(first) if isinstance(first, tuple) else 1)
        seconds = abs(now - self._since)
        is_paid_for = self._records + _BYTES_A_SECOND * seconds >= self._size
        return is_paid_for and (self._records >= _FEWEST_RECORDS or seconds >= _FEWEST_SECONDS)
