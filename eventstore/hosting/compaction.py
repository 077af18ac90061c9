"""Compacting a stream whose server is not running. It owns the stream while it does."""

from typing import Any

from eventstore.databases.base import Database
from eventstore.errors import DiskFullError
from eventstore.history.reader import StreamReader
from eventstore.history.retention import SNAPSHOT_ATTEMPTS
from eventstore.hosting.store import SqlStore
from eventstore.machine import Machine
from eventstore.replica import Replica


def compact(database: Database, name: str, machine: Machine[Any], retain_bytes: int) -> None:
    """Snapshot a stream at its end and prune it, as its server would. Refuses one that is owned."""
    store = SqlStore(database, name, machine.role, retain_bytes=retain_bytes)
    reader, reached = StreamReader(database, name), 0
    try:
        replica = store.load(machine)
        reached = replica.head.position
        for attempt in range(1, SNAPSHOT_ATTEMPTS + 1):
            try:
                return _snapshot_and_prune(store, reader, replica)
            except DiskFullError:
                store.make_room(replica.head)
                if attempt == SNAPSHOT_ATTEMPTS:
                    raise
    finally:
        store.claim.release(reached)


def _snapshot_and_prune(store: SqlStore, reader: StreamReader, replica: Replica[Any]) -> None:
    end = replica.head
    if end.position and all(s.head.position < end.position for s in reader.snapshots()):
        store.save_snapshot(end, replica.capture())
    else:
        store.retention.prune(end)
