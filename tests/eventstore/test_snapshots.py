"""Snapshots, and the pruning that they allow."""

import asyncio
import itertools
from pathlib import Path

import pytest

from eventstore.errors import DamageError, DiskFullError, JournalError, PrunedError
from eventstore.history import reader as reader_module
from eventstore.history import snapshots
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.status import Code
from tests.eventstore.hosting import (
    STREAM,
    GatedStore,
    begin,
    fill,
    hosting,
    lines,
    note,
    refused,
    retrying,
    sql,
    until,
)
from tests.eventstore.notebook import NOTEBOOK, Written, copy

SMALL = {"padding": 1000, "floor": 5000}  # A snapshot every five events.

SNAPSHOT_DAMAGE = {
    "data": "UPDATE snapshot_chunks SET data = :junk WHERE position = :at AND number = 1",
    "chunk checksum": "UPDATE snapshot_chunks SET checksum = checksum + 1 WHERE position = :at",
    "lost chunk": "DELETE FROM snapshot_chunks WHERE position = :at AND number = 1",
    **{
        column: f"UPDATE snapshots SET {column} = {column} + 1000000000 WHERE position = :at"
        for column in ("position", "event_checksum", "history_bytes", "size", "checksum")
    },
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 32)


def positions(reader):
    return [snapshot.head.position for snapshot in reader.snapshots()]


def damage_snapshot(database, position, how="data"):
    assert sql(database, SNAPSHOT_DAMAGE[how], at=position, junk=b"?" * 32)


async def test_a_restart_reads_only_the_tail(database, reader):
    await fill(database, 22, **SMALL)
    assert positions(reader) == [6, 11, 16, 21]
    sql(database, "DELETE FROM events WHERE position < 21")
    async with hosting(database) as host:
        assert await host.read(copy) == lines(22)


async def test_a_snapshot_waits_for_the_tail_to_outgrow_the_last(database, reader, monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 1 << 20)
    async with hosting(database, floor=1000) as host:
        for _ in range(60):
            await note(host, "x" * 1000)
            await host._snapshotter.finish()
    taken = reader.snapshots()
    assert len(taken) >= 3
    for earlier, later in itertools.pairwise(taken):
        assert later.head.history_bytes - earlier.head.history_bytes > earlier.size


async def test_state_can_be_had_at_every_position(database, reader):
    await fill(database, 12, **SMALL)
    assert [reader.load(NOTEBOOK, at).state for at in range(2, 14)] == [
        lines(count) for count in range(1, 13)
    ]
    with pytest.raises(JournalError, match="no position 15: it ends at 14"):
        reader.load(NOTEBOOK, 15)


async def test_state_that_never_became_durable_is_never_published(database, reader):
    store = GatedStore(database)
    async with hosting(store, floor=5000) as host:
        with store.held():
            trigger = await begin(note(host, 0, padding=5000))
            await until(lambda: store.is_waiting)
            doomed = await begin(note(host, "doomed"))
            store.failures += [None, DiskFullError("it")]
        await trigger
        await refused(doomed, Code.UNAVAILABLE)
        assert positions(reader) == []
        await retrying(lambda: note(host, 1, padding=6000))
    verdict = verify(reader, NOTEBOOK)
    assert (verdict.damage, reader.load(NOTEBOOK).state) == ([], lines(2))
    assert verdict.snapshots > 0


@pytest.mark.parametrize("how", SNAPSHOT_DAMAGE)
async def test_a_damaged_snapshot_falls_back_and_is_replaced(database, reader, how, caplog):
    await fill(database, 22, **SMALL)
    damage_snapshot(database, 21, how)
    async with hosting(database, floor=5000) as host:
        assert await host.read(copy) == lines(22)
    assert ("position 21" in caplog.text) == (how != "position")
    assert 25 in positions(reader)
    verdict = verify(reader, NOTEBOOK)
    assert ["its snapshot" in damage.problem for damage in verdict.damage] == [True]
    assert (verdict.snapshots, verdict.verified_through) == (4, 26)


async def test_verify_finds_a_snapshot_that_differs_from_replay(database, reader):
    await fill(database, 3)
    store = GatedStore(database)
    replica = store.load(NOTEBOOK)
    replica.state["p"].pop()
    store.save_snapshot(replica.head, replica.capture())
    store.claim.release(0)
    (damage,) = verify(reader, NOTEBOOK).damage
    assert (damage.position, damage.problem) == (5, "its snapshot differs from replay")


async def test_history_is_kept_until_it_passes_the_allowance(database, reader):
    await fill(database, 30, **SMALL, retain_bytes=40_000)
    assert reader.info().pruned_through == 0
    await fill(database, 10, **SMALL, retain_bytes=40_000)
    start = reader.info().pruned_through
    assert 0 < start < positions(reader)[-2]
    assert sql(database, "SELECT min(position) FROM events") == [(start + 1,)]
    assert sql(database, "SELECT min(position) FROM snapshot_chunks") == [(start,)]
    assert reader.load(NOTEBOOK).state == {"p": lines(30)["p"] + lines(10)["p"]}
    assert verify(reader, NOTEBOOK).damage == []
    with pytest.raises(PrunedError, match=f"pruned through position {start}.*--retain"):
        reader.load(NOTEBOOK, start - 1)


async def test_pruning_leaves_other_streams_alone(database):
    await fill(database, 12, **SMALL, stream="other")
    await fill(database, 30, **SMALL, retain_bytes=1)
    verdict = verify(StreamReader(database, "other"), NOTEBOOK)
    assert (verdict.damage, verdict.snapshots, verdict.verified_through) == ([], 2, 14)


async def test_however_small_the_allowance_one_damaged_snapshot_is_survived(database, reader):
    await fill(database, 22, **SMALL, retain_bytes=1)
    assert positions(reader) == [16, 21]
    damage_snapshot(database, 21)
    await fill(database, 0, floor=5000, retain_bytes=1)
    assert positions(reader) == [16, 21, 25]  # The damaged one does not count as a fallback.
    damage_snapshot(database, 25)
    assert reader.load(NOTEBOOK).state == lines(22)
    damage_snapshot(database, 16)
    with pytest.raises(DamageError, match="position 16: its snapshot fails its checksum"):
        reader.load(NOTEBOOK)


async def test_verify_misses_the_snapshot_at_which_history_starts(database, reader):
    await fill(database, 22, **SMALL, retain_bytes=1)
    sql(database, "DELETE FROM snapshots WHERE position = 16")
    (damage,) = verify(reader, NOTEBOOK).damage
    assert (damage.position, damage.problem) == (16, "its snapshot is missing")


async def test_pruning_gives_space_back(journal, database, monkeypatch):
    def stored_bytes():
        if journal.startswith("postgres"):
            return sql(database, "SELECT pg_total_relation_size('events')")[0][0]
        with database.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint")
        return Path(journal).stat().st_size

    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 1 << 20)
    large = {"padding": 100_000, "floor": 500_000}
    await fill(database, 120, **large)
    assert stored_bytes() > 12e6
    await fill(database, 120, **large, retain_bytes=2_000_000)
    assert stored_bytes() < 4e6


@pytest.mark.parametrize("interrupted", ["read_parts", "records"])
@pytest.mark.parametrize("read", ["load", "verify"])
async def test_a_reader_that_pruning_overtakes_begins_again(
    database, reader, monkeypatch, caplog, read, interrupted
):
    await fill(database, 22, **SMALL, retain_bytes=1)
    owner = reader_module if interrupted == "read_parts" else reader
    original = getattr(owner, interrupted)

    def overtaken(*arguments):
        monkeypatch.setattr(owner, interrupted, original)
        asyncio.run(fill(database, 22, **SMALL, retain_bytes=1))
        return original(*arguments)

    monkeypatch.setattr(owner, interrupted, overtaken)
    if read == "load":
        replica = await asyncio.to_thread(reader.load, NOTEBOOK)
        assert replica.state == {"p": lines(22)["p"] * 2}
    else:
        verdict = await asyncio.to_thread(verify, reader, NOTEBOOK)
        assert (verdict.damage, verdict.verified_through) == ([], 48)
    assert "damaged" not in caplog.text


async def test_readers_beside_a_pruning_writer_see_only_true_states(database, monkeypatch):
    def read_while_history_moves():
        reader, starts = StreamReader(database, STREAM), set()
        while len(starts) < 8:
            replica, verdict = reader.load(NOTEBOOK), verify(reader, NOTEBOOK)
            assert replica.state == lines(replica.head.position - 1)
            assert verdict.damage == []
            starts.add(verdict.pruned_through)

    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 4096)
    async with hosting(GatedStore(database, retain_bytes=100_000), floor=20_000) as host:
        await note(host, 0)
        reading = asyncio.create_task(asyncio.to_thread(read_while_history_moves))
        for line in itertools.count(1):
            await note(host, line, padding=1000)
            if reading.done():
                break
        await reading


async def test_a_page_of_large_events_is_bounded(database, reader, monkeypatch):
    monkeypatch.setattr(reader_module, "PAGE_BYTES", 25_000)
    async with hosting(database) as host:
        await host.record([Written()] * 50 + [Written(padding="x" * 10_000)] * 20)
        await host.record([Written(padding="x" * 30_000)])
    read_events, pages = database.read_events, []

    def spy(*arguments):
        rows = read_events(*arguments)
        pages.append([len(row[-2]) for row in rows])
        return rows

    monkeypatch.setattr(database, "read_events", spy)
    assert len(list(reader.records(reader.start()))) == 73
    assert sum(map(len, pages)) >= 73
    assert all(sum(page[:-1]) <= 25_000 for page in pages)
