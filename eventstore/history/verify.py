"""Checking a stream from end to end: checksums, positions, and each snapshot against replay."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from eventstore.errors import DamageError, PrunedError
from eventstore.history.reader import RACES_WITH_PRUNING, StreamReader
from eventstore.history.snapshots import Snapshot
from eventstore.machine import Machine
from eventstore.replica import Replica


@dataclass
class Verdict:
    stream: str
    pruned_through: int = 0
    verified_through: int = 0
    snapshots: int = 0  # Those that were found good.
    damage: list[DamageError] = field(default_factory=list)


def verify(reader: StreamReader, machine: Machine[Any]) -> Verdict:
    """Goes on past a damaged snapshot, and stops at a damaged event."""
    for _ in range(RACES_WITH_PRUNING):
        with suppress(PrunedError):  # The owner overtook us. Begin again where history now does.
            return _verify(reader, machine)
    return _verify(reader, machine)


def _verify(reader: StreamReader, machine: Machine[Any]) -> Verdict:
    start = reader.info().pruned_through
    snapshots, last = reader.snapshots(), reader.last_position()
    if reader.info().pruned_through != start:
        raise PrunedError(f"stream {reader.name!r} is pruned faster than it can be verified.")
    verdict = Verdict(reader.name, pruned_through=start)
    if start and all(snapshot.head.position != start for snapshot in snapshots):
        verdict.damage.append(DamageError(reader.name, start, "its snapshot is missing"))
    # After pruning, replay can only begin at the first good snapshot.
    replica = None if verdict.pruned_through else Replica.empty(machine, reader.info().identity)
    try:
        for snapshot in snapshots:
            if replica is not None:
                replica.replay(reader.records(replica.head, min(snapshot.head.position, last)))
            try:
                restored = reader.restore(machine, snapshot)
                _compare(snapshot, restored, replica)
            except DamageError as damage:
                verdict.damage.append(damage)
            else:
                verdict.snapshots += 1
                replica = replica or restored
        if replica is not None:
            replica.replay(reader.records(replica.head, last))
    except DamageError as damage:
        verdict.damage.append(damage)
    verdict.verified_through = 0 if replica is None else replica.head.position
    return verdict


def _compare(snapshot: Snapshot, restored: Replica[Any], replayed: Replica[Any] | None) -> None:
    if replayed is None:
        return
    parts = itertools.zip_longest(restored.capture(), replayed.capture())
    if restored.head != replayed.head or any(ours != theirs for ours, theirs in parts):
        raise DamageError(
            snapshot.stream, snapshot.head.position, "its snapshot differs from replay"
        )
