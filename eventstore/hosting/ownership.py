"""Taking a stream, and keeping it.

The safety of writes rests on the epoch alone: taking a stream raises it, and each commit checks
it. The lease only bounds how long a deposed owner may go on answering reads.

No two clocks are ever compared. The owner counts its lease from before it sent a renewal. A rival
watches the mark that each renewal leaves, and takes over once that has stood still for a whole
lease by its own clock, or at once if the owner's death shows.
"""

import enum
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from eventstore import journal_pb2 as pb
from eventstore.databases.base import Database
from eventstore.databases.schema import streams
from eventstore.errors import DeposedError, DiskFullError, JournalError, OutageError, OwnedError
from eventstore.journal import StreamInfo, find_stream

log = logging.getLogger(__name__)

LEASE_SECONDS = 10.0
RENEWALS_PER_LEASE = 5
MAX_STREAM_NAME = 200
_POLL_SECONDS = 0.05


class IfOwned(enum.Enum):
    """What to do about a stream whose owner has not been seen to die."""

    GIVE_UP = enum.auto()
    MAKE_SURE = enum.auto()  # Watch until the owner renews its lease or lets it lapse.
    STAND_BY = enum.auto()


class Ownership:
    """One process's hold on one stream."""

    def __init__(self, database: Database, stream: str, role: str, lease_seconds: float) -> None:
        if not (0 < len(stream) <= MAX_STREAM_NAME and stream.isprintable()):
            raise JournalError(
                f"a stream's name must be 1 to {MAX_STREAM_NAME} printable characters."
            )
        self.database = database
        self.stream = stream
        self.role = role
        self.lease_seconds = lease_seconds
        self.owner = f"process {os.getpid()} on {socket.gethostname()}"
        self.identity = ""
        self.epoch = 0
        self.is_standby = False
        self.previous_lease: pb.Lease | None = None  # Of an owner that had not let go.
        self._renewal = 0
        self._key = secrets.randbits(62) + 1
        self._ours = (streams.c.name == stream) & (streams.c.owner_key == self._key)
        self.connection = database.connect_owner(self._key)

    def take(self, if_owned: IfOwned, meanwhile: Callable[[], None] = lambda: None) -> None:
        watched, since, announced = None, 0.0, False
        self.is_standby = if_owned is IfOwned.STAND_BY
        while True:
            try:
                info = self._look()
                if info is not None and info.owner_key == self._key:
                    self.identity, self.epoch = info.identity, info.epoch
                    return
                if info is None or self._is_free(info):
                    self._claim_despite_full_disk(info)
                    continue
                if watched != (info.epoch, info.renewals):
                    alive = watched is not None and if_owned is IfOwned.MAKE_SURE
                    if alive or if_owned is IfOwned.GIVE_UP:
                        raise self._owned(info)
                    watched, since = (info.epoch, info.renewals), time.monotonic()
                elif time.monotonic() - since > info.lease_ms / 1000:
                    self._claim(info)
                    continue
                if if_owned is IfOwned.STAND_BY and not announced:
                    log.info("standing by: stream %r is owned by %s", self.stream, info.owner)
                    announced = True
                meanwhile()
            except OutageError:
                if if_owned is not IfOwned.STAND_BY:
                    raise
                watched = None  # The owner could not renew either, so its lease starts afresh.
            time.sleep(_POLL_SECONDS)

    def renew(self, reached: int, now: int = 0) -> None:
        """The mark is the time, for a post-mortem. It rises even if the clock does not."""
        self._renewal = max(self._renewal + 1, now)
        self._check_in(reached, renewals=self._renewal)

    def raise_epoch(self) -> None:
        """Fence off our own earlier commits, which may still be on their way to the database."""
        self._update(epoch=streams.c.epoch + 1)
        info = self._look()
        if info is None or info.owner_key != self._key:
            raise self.deposed()
        self.epoch = info.epoch

    @contextmanager
    def fenced(self) -> Iterator[sa.Connection]:
        """A transaction that commits only while the stream is ours."""
        query = sa.select(streams.c.name).where(self._ours).with_for_update(read=True)
        with self.database.writing() as connection:
            if connection.scalar(query) is not None:
                yield connection
                return
        raise self.deposed()

    def release(self, reached: int) -> None:
        """Let go, so that a successor need not wait. Failing to is no worse than a crash."""
        with suppress(JournalError):
            self._check_in(reached, owner_key=0)
        self.connection.close()

    def deposed(self) -> DeposedError:
        info = find_stream(self.database, self.stream)
        successor = "another process" if info is None else info.owner
        return DeposedError(
            f"stream {self.stream!r} was taken over by {successor} while this process was "
            "frozen or cut off from the database. Nothing more was written from here."
        )

    def _check_in(self, reached: int, **values: object) -> None:
        # Never lowered: an owner that has not finished its replay knows less than the row does.
        furthest = sa.case((streams.c.reached < reached, reached), else_=streams.c.reached)
        self._update(reached=furthest, database_run=self.connection.show_presence(), **values)

    def _update(self, **values: object) -> None:
        if not self.database.update(streams.update().where(self._ours).values(values)):
            raise self.deposed()

    def _look(self) -> StreamInfo | None:
        info = find_stream(self.database, self.stream)
        if info is not None and info.role != self.role:
            raise JournalError(
                f"stream {self.stream!r} holds the events of a {info.role}, not a {self.role}. "
                "Choose another with --stream."
            )
        return info

    def _is_free(self, info: StreamInfo) -> bool:
        return not info.owner_key or self.database.owner_has_died(info.owner_key, info.database_run)

    def _claim_despite_full_disk(self, seen: StreamInfo | None) -> None:
        """Only an owner can prune. Not for a lapsed lease: its owner is making room already."""
        try:
            self._claim(seen)
        except DiskFullError:
            with self.database.using_reserve():
                self._claim(seen)

    def _claim(self, seen: StreamInfo | None) -> None:
        """Try to take the stream as it was seen. The next look tells who won."""
        claim = {
            "owner": self.owner,
            "owner_key": self._key,
            "database_run": self.connection.show_presence(),
            "lease_ms": round(self.lease_seconds * 1000),
            "renewals": 0,
        }
        self.previous_lease = seen.lease if seen is not None and seen.owner_key else None
        with self.database.writing() as connection:
            if seen is None:
                new = {"name": self.stream, "role": self.role, "identity": secrets.token_hex(16)}
                counts = {"epoch": 1, "reached": 0, "pruned_through": 0}
                with suppress(sa.exc.IntegrityError), connection.begin_nested():
                    connection.execute(streams.insert(), new | counts | claim)
            else:
                unchanged = streams.update().filter_by(
                    name=self.stream, epoch=seen.epoch, renewals=seen.renewals
                )
                connection.execute(unchanged.values(epoch=seen.epoch + 1, **claim))

    def _owned(self, info: StreamInfo) -> OwnedError:
        return OwnedError(
            f"stream {self.stream!r} of {self.database.name} is owned by {info.owner}, which is "
            "running. Stop it, wait for it with --standby, or choose another --stream."
        )
