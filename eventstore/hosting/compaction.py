"""Compacting a stream whose server is not running. It owns the stream while it does."""

from typing import Any

from eventstore.databases.base import Database
from eventstore.history.reader import StreamReader
from eventstore.history.retention import prune
from eventstore.hosting.store import SqlStore
from eventstore.machine import Machine


def compact(database: Database, name: str, machine: Machine[Any], retain_bytes: int) -> None:
    """Snapshot a stream at its end and prune it, as its server would. Refuses one that is owned."""
    store = SqlStore(database, name, machine.role, retain_bytes=retain_bytes)
    reader, reached = StreamReader(database, name), 0
    try:
        replica = store.load(machine)
        reached = replica.head.position
        if reached and all(s.head.position < reached for s in reader.snapshots()):
            store.save_snapshot(replica.head, replica.capture())
        elif reached:
            prune(reader, store.claim.fenced, replica.head, retain_bytes)
    finally:
        store.claim.release(reached)
