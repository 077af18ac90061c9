"""Everything that the host asks of storage, as blocking calls on one owned stream."""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import Message

from eventstore.databases.base import Database
from eventstore.history.allowance import DEFAULT_RETAIN_BYTES, SLACK_BYTES, Allowance
from eventstore.history.reader import StreamReader
from eventstore.history.retention import Retention
from eventstore.history.snapshots import Snapshot
from eventstore.hosting.ownership import LEASE_SECONDS, IfOwned, Ownership
from eventstore.hosting.standby import Follower
from eventstore.machine import Machine, S
from eventstore.records import Head, Record
from eventstore.replica import Replica


class SqlStore:
    """Takes the stream when made, which blocks for as long as `if_owned` says.

    While it waits it replays the stream into the machine `following`, if it is given one.
    Any call may raise `OutageError`, and any write `DeposedError`.
    """

    def __init__(
        self,
        database: Database,
        stream: str,
        role: str,
        *,
        if_owned: IfOwned = IfOwned.MAKE_SURE,
        lease_seconds: float = LEASE_SECONDS,
        retain_bytes: int = DEFAULT_RETAIN_BYTES,
        slack_bytes: int = SLACK_BYTES,
        following: Machine[Any] | None = None,
    ) -> None:
        self.claim = Ownership(database, stream, role, lease_seconds)
        self._reader = StreamReader(database, stream)
        self.allowance = Allowance(retain_bytes, slack_bytes)
        self.retention = Retention(self._reader, self.claim.fenced, self.allowance)
        self._follower = following and Follower(self._reader, following)
        try:
            self.claim.take(if_owned, self._follower.keep_up if self._follower else lambda: None)
        except BaseException:
            self.claim.connection.close()
            raise

    def append(self, records: Sequence[Record]) -> None:
        """Commit all of the records or none."""
        if not self.claim.connection.append(self.claim.stream, records[0].epoch, records):
            raise self.claim.deposed()

    def tidy(self) -> None:
        self.claim.connection.tidy()

    def confirm(self, record: Record) -> bool:
        """Whether the append that ended with this record, and in an outage, is durable."""
        return self.claim.connection.confirm(self.claim.stream, record)

    def checksum_at(self, position: int) -> int | None:
        """None if the event was never committed, or has been pruned."""
        return self._reader.checksum_at(position)

    def load(self, machine: Machine[S]) -> Replica[S]:
        follower, self._follower = self._follower, None
        return follower.hand_over() if follower else self._reader.load(machine)

    def newest_snapshot(self) -> Snapshot | None:
        """The one that the last `load` began from, which is the newest that is whole."""
        return self._reader.loaded_from

    def save_snapshot(self, head: Head, parts: Iterable[Message]) -> Snapshot:
        return self.retention.save_snapshot(head, parts)

    def make_room(self, end: Head) -> None:
        """Free what can be spared of a full disk. `end` is the head of what is durable."""
        self.retention.make_room(end)

    def sibling(self, stream: str, role: str) -> "SqlStore":
        """Take another stream of the same journal, on the same terms."""
        database, lease = self.claim.database, self.claim.lease_seconds
        return SqlStore(database, stream, role, lease_seconds=lease, **self.allowance._asdict())
