"""The workload on Perdure's own host, with a server's settings."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from eventstore.databases.location import parse_location
from eventstore.databases.schema import snapshots
from eventstore.hosting.host import Host
from eventstore.hosting.snapshotter import FLOOR_BYTES
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from eventstore.machine import Decision, Machine
from eventstore.records import ROW_OVERHEAD_BYTES

from .ledger_pb2 import Balance, Deposited
from .workload import ACCOUNTS, MEMO, check_total

RETAIN_BYTES = 1_250_000_000  # Pruning then begins at 1 GB, past the longest history to replay.

Balances = dict[str, int]

LEDGER = Machine[Balances](
    role="ledger",
    initial=dict,
    snapshot_part=Balance,
    capture=lambda state: [Balance(account=name, amount=state[name]) for name in sorted(state)],
    restore=lambda parts: {part.account: part.amount for part in parts},
)


@LEDGER.applies(Deposited, lambda event: [f"account:{event.account}"])
def _deposited(state: Balances, event: Deposited) -> None:
    account = event.account
    state[account] = state.get(account, 0) + event.amount


def _deposit(state: Balances, account: str, now: int) -> Decision[None]:
    return Decision([Deposited(account=account, amount=1, memo=MEMO)], None)


@asynccontextmanager
async def hosting(
    journal: str, stream: str, machine: Machine[Any] = LEDGER, floor_bytes: int = FLOOR_BYTES
) -> AsyncIterator[Host[Any]]:
    with open_journal(parse_location(journal)) as database:
        store = SqlStore(database, stream, machine.role, retain_bytes=RETAIN_BYTES)
        host = Host(machine, store, snapshot_floor_bytes=floor_bytes)
        try:
            await host.start()
            yield host
        finally:
            await host.stop()


async def append_rate(host: Host[Balances], callers: int, seconds: float) -> float:
    """Each caller waits for its event to be durable before it sends the next."""

    async def call(account: str) -> int:
        count = 0
        while count == 0 or time.perf_counter() < started + seconds:
            await host.execute(_deposit, account)
            count += 1
        return count

    before = sum((await host.read(dict)).values())
    started = time.perf_counter()
    count = sum(await asyncio.gather(*map(call, ACCOUNTS[:callers])))
    elapsed = time.perf_counter() - started
    check_total(await host.read(dict), before + count)
    return count / elapsed


async def fill(journal: str, stream: str, events: int) -> None:
    """Write a history that ends just before a snapshot falls due: the worst time to restart."""
    batch = [Deposited(account=account, amount=1, memo=MEMO) for account in ACCOUNTS] * 10

    async def write(count: int, floor_bytes: int = FLOOR_BYTES) -> None:
        async with hosting(journal, stream, floor_bytes=floor_bytes) as host:
            for done in range(0, count, len(batch)):
                await host.record(batch[: count - done])

    tail = min(events, int(0.99 * FLOOR_BYTES / (batch[0].ByteSize() + ROW_OVERHEAD_BYTES)))
    await write(events - tail)
    await write(0, floor_bytes=0)  # Takes a snapshot as it starts.
    await write(tail)


def forget_snapshots(journal: str, stream: str) -> None:
    """Make the next start replay every event."""
    with open_journal(parse_location(journal)) as database, database.writing() as connection:
        connection.execute(snapshots.delete().filter_by(stream=stream))
