"""One writer to a stream: takeover, epochs and leases."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from eventstore.databases import file_locks
from eventstore.databases.location import parse_location
from eventstore.errors import DeposedError, JournalError, OutageError, OwnedError
from eventstore.hosting.ownership import IfOwned
from eventstore.journal import open_journal
from eventstore.replica import Replica
from eventstore.status import Code
from tests.eventstore.hosting import (
    FrozenClock,
    GatedStore,
    depose,
    fill,
    hosting,
    lines,
    note,
    refused,
    sql,
    until,
)
from tests.eventstore.notebook import NOTEBOOK, Written, copy
from tests.support.waiting import wait_until

FOREVER = 10**6  # A lease that no test outlasts.


def take_if_free(database):
    with suppress(OwnedError):
        return GatedStore(database, if_owned=IfOwned.GIVE_UP, lease_seconds=FOREVER)


@pytest.mark.parametrize("if_owned", [IfOwned.GIVE_UP, IfOwned.MAKE_SURE])
async def test_a_live_owner_is_named_and_left_alone(database, if_owned):
    async with hosting(GatedStore(database, lease_seconds=4)) as host:
        with pytest.raises(OwnedError, match=f"owned by process {os.getpid()} on .*--standby"):
            await asyncio.to_thread(GatedStore, database, if_owned=if_owned)
        assert (await note(host, 0)).lines == 1


def test_a_released_stream_is_free_at_once_and_keeps_its_identity(database):
    first = take_if_free(database).claim
    first.release(0)
    second = take_if_free(database).claim
    second.release(0)
    assert (first.epoch, second.epoch, second.identity) == (1, 2, first.identity)


def test_a_death_frees_the_stream_without_waiting_for_the_lease(database):
    take_if_free(database).claim.connection.close()  # As the kernel does for a dead process.
    successor = wait_until(lambda: take_if_free(database)).claim
    successor.release(0)
    assert successor.epoch == 2


def test_of_many_rivals_exactly_one_wins(database):
    together = threading.Barrier(8)

    def compete(_):
        together.wait()
        return take_if_free(database)

    for epoch in (1, 2):  # For a new stream, and for one that was let go.
        with ThreadPoolExecutor(8) as threads:
            (winner,) = filter(None, threads.map(compete, range(8)))
        assert winner.claim.epoch == epoch
        winner.claim.release(0)


async def test_a_standby_waits_for_the_owner_and_then_has_all_its_events(database, caplog):
    caplog.set_level("INFO")
    async with hosting(database) as host:
        standby = asyncio.create_task(
            asyncio.to_thread(GatedStore, database, if_owned=IfOwned.STAND_BY)
        )
        await until(lambda: "standing by" in caplog.text)
        await note(host, 0)
        assert not standby.done()
    async with hosting(await standby) as successor:
        assert await successor.read(copy) == lines(1)


async def test_a_frozen_owner_is_replaced_only_after_it_has_stopped_answering(database):
    class NeverRenews(FrozenClock):
        def monotonic(self):
            return asyncio.get_running_loop().time()

    async with hosting(GatedStore(database, lease_seconds=0.5), clock=NeverRenews()) as frozen:
        successor = GatedStore(database, if_owned=IfOwned.MAKE_SURE)
        await refused(frozen.read(copy), Code.UNAVAILABLE)
    assert successor.claim.epoch == 2
    successor.claim.release(0)


async def test_a_deposed_owner_reads_only_until_its_lease_ends(database):
    clock = FrozenClock()
    async with hosting(GatedStore(database, lease_seconds=10), clock=clock) as old:
        async with hosting(depose(database)) as new:
            await note(new, 0)
        clock.seconds = 9.99
        assert await old.read(copy) == {}
        clock.seconds = 10
        assert "lease" in (await refused(old.read(copy), Code.UNAVAILABLE)).message


@pytest.mark.parametrize("events", [1, 2, 250])
async def test_a_deposed_owner_commits_nothing_whatever_it_believes(database, reader, events):
    async with hosting(database, clock=FrozenClock()) as old:
        successor = depose(database)
        await refused(old.record([Written()] * events), Code.UNAVAILABLE)
        with pytest.raises(DeposedError, match="taken over by process"):
            await old.until_failed()
    assert reader.last_position() == 1
    async with hosting(successor) as new:  # The old owner's stop did not release it either.
        assert await new.read(copy) == {}


async def test_an_idle_owner_finds_out_at_its_next_renewal(database):
    async with hosting(GatedStore(database, lease_seconds=2)) as old:
        successor = await asyncio.to_thread(depose, database)
        with pytest.raises(DeposedError):
            await old.until_failed()
        await refused(old.read(copy), Code.UNAVAILABLE)
    successor.claim.release(0)


async def test_a_deposed_owner_publishes_no_snapshot(database, reader):
    await fill(database, 3)
    old = GatedStore(database)
    replica = old.load(NOTEBOOK)
    depose(database).claim.release(0)
    with pytest.raises(DeposedError):
        old.save_snapshot(replica.head, replica.capture())
    old.claim.release(0)
    assert reader.snapshots() == sql(database, "SELECT * FROM snapshot_chunks") == []


def test_raising_the_epoch_fences_off_our_own_late_commit(database, reader):
    store = GatedStore(database)
    late = Replica.empty(NOTEBOOK, store.claim.identity).extend([Written()], 1, 0, "")
    store.claim.raise_epoch()
    with pytest.raises(DeposedError):
        store.append(late)
    store.claim.release(0)
    assert reader.last_position() == 0


async def test_a_stream_keeps_its_role(database):
    await fill(database, 0)
    with pytest.raises(JournalError, match=r"events of a notebook, not a worker.*--stream"):
        GatedStore(database, role="worker")


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 201], ids=["empty", "nul", "long"])
def test_a_bad_stream_name_is_refused(sqlite_journal, name):
    with (
        open_journal(parse_location(sqlite_journal)) as database,
        pytest.raises(JournalError, match="1 to 200 printable"),
    ):
        GatedStore(database, name)


def test_a_process_that_is_frozen_mid_commit_is_named(sqlite_journal, monkeypatch):
    monkeypatch.setattr(file_locks, "TURN_TIMEOUT_SECONDS", 0.1)
    location = parse_location(sqlite_journal)
    with open_journal(location) as frozen, open_journal(location) as other:
        with frozen.writing(), pytest.raises(OutageError, match=f"process {os.getpid()} has been"):
            GatedStore(other)
        GatedStore(other).claim.release(0)
