"""A database that restarts, loses a reply or comes back older."""

import asyncio
import itertools
from contextlib import closing

import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import JournalError, OutageError, OwnedError
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.hosting.ownership import IfOwned
from eventstore.journal import open_journal
from eventstore.replies import RequestId
from eventstore.status import Code
from runtime.tools.scratch_postgres import ScratchPostgres
from tests.eventstore.hosting import (
    STREAM,
    Diary,
    FrozenClock,
    GatedStore,
    fill,
    hosting,
    lines,
    note,
    refused,
    retrying,
    sql,
    until,
)
from tests.eventstore.notebook import NOTEBOOK, Count, Written, copy, write
from tests.eventstore.postgres.proxy import Fault, Proxy
from tests.support.journals import create_database


@pytest.fixture(scope="module")
def server(postgres):
    """Only its processes crash, never the machine, so it need not sync every file at each start."""
    with ScratchPostgres(settings=["fsync=off"]) as server:
        yield server


@pytest.fixture
def journal(server):
    return create_database(server)


def restart(server):
    server.stop()
    server.start()


@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("events", [1, 3])
async def test_an_ambiguous_commit_happens_once(server, journal, reader, fault, events):
    diary = Diary()
    with closing(Proxy(server.port)) as proxy:
        url = parse_location(journal.replace(f":{server.port}/", f":{proxy.port}/"))
        with open_journal(url) as database:
            async with hosting(database, observer=diary) as host:
                proxy.strike(b"struck", fault)
                await host.record([Written(page="p", line="struck")] * events)
                await note(host, "after")
    assert proxy.faults_injected == 1
    expected = ["struck"] * events + ["after"]
    assert reader.load(NOTEBOOK).state == {"p": expected}
    assert diary.entries == [("recovered", {}), *expected, "dropped"]


async def test_a_read_that_is_cut_off_is_an_outage_and_logs_no_traceback(server, journal, caplog):
    with closing(Proxy(server.port)) as proxy:
        url = parse_location(journal.replace(f":{server.port}/", f":{proxy.port}/"))
        with open_journal(url) as database:
            async with hosting(database) as host:
                await note(host, "kept")
            proxy.strike(b"ORDER BY position", Fault.LOSE_REQUEST)
            with pytest.raises(OutageError):
                database.read_events(host.stream, 0, 2, 1 << 20)
            assert len(database.read_events(host.stream, 0, 2, 1 << 20)) == 2
    assert not [record for record in caplog.records if record.exc_info]


async def test_restarts_under_load_neither_lose_nor_double(server, database, caplog):
    acknowledged, finished = {page: [] for page in "abcdefgh"}, asyncio.Event()

    async def keep_writing(host, page):
        client = await retrying(host.register_client)
        for sequence in itertools.takewhile(lambda _: not finished.is_set(), itertools.count()):
            event = Written(page=page, line=str(sequence))
            call = RequestId(client, sequence, sequence), write, event, Count
            reply = await retrying(lambda call=call: host.execute_once(*call))
            assert reply.lines == sequence + 1
            acknowledged[page].append(event.line)

    async def progress():
        goal = len(acknowledged["a"]) + 30
        await until(lambda: len(acknowledged["a"]) > goal)

    store = GatedStore(database, lease_seconds=0.5, retain_bytes=200_000)
    async with hosting(store, floor=20_000) as host:
        writers = asyncio.gather(*(keep_writing(host, page) for page in acknowledged))
        for _ in range(3):
            await progress()
            await asyncio.to_thread(restart, server)
        await progress()
        finished.set()
        await writers
    reader = StreamReader(database, STREAM)
    assert reader.load(NOTEBOOK).state == acknowledged
    assert verify(reader, NOTEBOOK).damage == []
    assert server.password not in caplog.text


async def test_a_restart_is_not_taken_for_the_owners_death(server, database, monkeypatch):
    monkeypatch.setattr(
        "eventstore.hosting.host.STOP_SECONDS", 0.1
    )  # Its last commit will never settle.
    async with hosting(database, clock=FrozenClock()):  # So that it does not reconnect.
        restart(server)
        with pytest.raises(OwnedError):
            GatedStore(database, if_owned=IfOwned.GIVE_UP)


async def test_reads_stop_while_the_database_is_away_and_then_resume(server, database, caplog):
    await fill(database, 1)
    async with hosting(GatedStore(database, lease_seconds=0.5)) as host:
        server.stop()
        try:
            await asyncio.sleep(0.5)  # The lease itself.
            await refused(host.read(copy), Code.UNAVAILABLE)
        finally:
            await asyncio.to_thread(server.start)
        assert await retrying(lambda: host.read(copy)) == lines(1)
    assert caplog.text.count("could not renew the lease") == 1


async def test_a_database_that_comes_back_without_a_commit_is_not_written_to(server, database):
    async with hosting(GatedStore(database, lease_seconds=1000)) as host:
        await note(host, 0)
        await note(host, "lost in the failover")
        sql(database, "DELETE FROM events WHERE position = 3")
        restart(server)
        await refused(note(host, "past the gap"), Code.UNAVAILABLE)
        with pytest.raises(JournalError, match="came back without position 3 of stream 'notes'"):
            await host.until_failed()
    sql(database, "UPDATE streams SET lease_ms = 1")
    async with hosting(database) as host:
        assert await host.read(copy) == lines(1)
