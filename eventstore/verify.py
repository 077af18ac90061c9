"""Checking a stream from end to end: checksums, positions, and each snapshot against replay."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from eventstore.errors import DamageError
from eventstore.machine import Machine
from eventstore.reader import StreamReader
from eventstore.replica import Replica
from eventstore.snapshots import Snapshot


@dataclass
class Verdict:
    stream: str
    pruned_through: int = 0
    verified_through: int = 0
    snapshots: int = 0  # Those that were found good.
    damage: list[DamageError] = field(default_factory=list)


def verify(reader: StreamReader, machine: Machine[Any]) -> Verdict:
    """Goes on past a damaged snapshot, and stops at a damaged event."""
    snapshots, last = reader.snapshots(), reader.last_position()
    verdict = Verdict(reader.name, pruned_through=reader.info().pruned_through)
    # After pruning, replay can only begin at the first good snapshot.
    replica = None if verdict.pruned_through else Replica.empty(machine, reader.info().identity)
    try:
        reader.start()
        for snapshot in snapshots:
            if replica is not None:
                replica.replay(reader.records(replica.head, snapshot.head.position))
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
