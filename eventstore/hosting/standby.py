"""Following a stream that another process owns, so that taking it over replays only the tail."""

import logging
import time
from typing import Generic

from eventstore.errors import DamageError, PrunedError
from eventstore.history.reader import StreamReader
from eventstore.machine import Machine, S
from eventstore.replica import Replica

log = logging.getLogger(__name__)

FOLLOW_SECONDS = 0.1


class Follower(Generic[S]):
    def __init__(self, reader: StreamReader, machine: Machine[S]) -> None:
        self._reader = reader
        self._machine = machine
        self._replica: Replica[S] | None = None
        self._due = 0.0

    def keep_up(self) -> None:
        """Call as often as you like."""
        if time.monotonic() >= self._due:
            is_first = self._replica is None
            position = self._catch_up().head.position
            if is_first:
                log.info("following stream %r from position %d", self._reader.name, position)
            self._due = time.monotonic() + FOLLOW_SECONDS

    def hand_over(self) -> Replica[S]:
        """The state at the stream's end, for the caller to change as it likes."""
        if self._replica is not None:
            position, checksum, _ = self._replica.head
            # The database may have failed over to a copy that never had what we last read.
            if position and self._reader.checksum_at(position) != checksum:
                self._replica = None
        followed = self._replica
        start = 0 if followed is None else followed.head.position
        replica, self._replica = self._catch_up(), None
        if replica is followed:
            log.info("replayed the last %d events", replica.head.position - start)
        return replica

    def _catch_up(self) -> Replica[S]:
        if self._replica is not None:
            try:
                self._replica.replay(self._reader.records(self._replica.head))
            except (PrunedError, DamageError):
                # Outrun or rewound. If it is real damage, the load says so.
                self._replica = None
        if self._replica is None:
            self._replica = self._reader.load(self._machine)
        return self._replica
