"""Drawing a round's faults from its seed."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple, TypeVar

from . import faults
from .cluster import ROLES, Server
from .storage import Storage

T = TypeVar("T")

DATABASE = "database"  # The one target that is no server.
# For each server of a role. One loader waits on three of them, so those take longer over a fault.
_SHARES = {"worker": 3, "coordinator": 3, "dispatcher": 2, "data-worker": 1}


class Kind(NamedTuple):
    name: str
    share: int
    strike: Callable[[Server, Random], None] | None  # None for the database.
    needs_postgres: bool = False


KINDS = [
    Kind("SIGKILL", 6, faults.kill),
    Kind("SIGKILL, and again in recovery", 1, faults.kill_twice),
    Kind("SIGSTOP within the lease", 7, partial(faults.freeze, leases=(0.02, 0.4))),
    Kind("SIGSTOP past the lease", 2, partial(faults.freeze, leases=(1.1, 1.5))),
    Kind("SIGSTOP until a standby took over", 2, partial(faults.depose, frozen=True), True),
    Kind("cut off until a standby took over", 1, partial(faults.depose, frozen=False), True),
    Kind("client connections dropped", 12, faults.drop_clients),
    Kind("database connections dropped", 8, faults.drop_database, True),
    Kind("database restart", 1, None, True),
]


class Fault(NamedTuple):
    number: int  # From 1.
    kind: Kind
    target: str
    seed: int  # For its timing and other details.

    def __str__(self) -> str:
        return f"fault {self.number} ({self.target}: {self.kind.name})"


def draw(seed: int, count: int, storage: Storage) -> list[Fault]:
    """A longer round with the same seed begins with the same faults."""
    random = Random(seed)
    possible = [
        kind
        for kind in KINDS
        if (storage.is_postgres or not kind.needs_postgres) and (kind.strike or storage.can_restart)
    ]
    kinds = dealt([kind for kind in possible for _ in range(kind.share)], random)
    servers = dealt([name for name in ROLES for _ in range(_SHARES[ROLES[name]])], random)
    return [
        Fault(number, kind, next(servers) if kind.strike else DATABASE, random.getrandbits(64))
        for number, kind in enumerate(itertools.islice(kinds, count), 1)
    ]


def dealt(cards: Sequence[T], random: Random) -> Iterator[T]:
    """Deck after shuffled deck, so that even a short round has some of everything."""
    while True:
        yield from random.sample(cards, len(cards))
