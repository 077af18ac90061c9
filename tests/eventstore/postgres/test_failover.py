"""A replica that does not answer, a primary that steps down, and a backend that crashes."""

import asyncio
import os
import signal
from contextlib import closing, suppress

import psycopg
import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import JournalError, OutageError, OwnedError
from eventstore.hosting.ownership import IfOwned
from eventstore.journal import list_streams, open_journal
from eventstore.status import Code
from runtime.tools.scratch_postgres import ScratchPostgres
from tests.eventstore.hosting import GatedStore, begin, hosting, lines, note, refused, sql, until
from tests.eventstore.notebook import NOTEBOOK
from tests.eventstore.postgres.clusters import (
    PgBouncer,
    administer,
    on_either,
    reconfigure,
    replicated,
)
from tests.eventstore.postgres.proxy import Fault, Proxy
from tests.support.journals import create_database, state_of
from tests.support.waiting import wait_until

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
SESSIONS = "FROM pg_stat_activity WHERE application_name = 'perdure'"


@pytest.fixture(scope="module")
def cluster(postgres):
    with replicated() as servers:
        yield servers


@pytest.fixture
def primary(cluster):
    return cluster[0]


@pytest.fixture
def replica(cluster):
    yield cluster[1]
    cluster[1].stop()
    cluster[1].start()


@pytest.fixture
def journal(primary):
    return create_database(primary)


def waits_for_replica(server):
    return administer(server.url(), f"SELECT pid {WAITING}")


def crash_a_backend(server):
    with closing(psycopg.connect(server.url())) as victim, psycopg.connect(server.url()) as witness:
        witness.autocommit = True
        os.kill(victim.info.backend_pid, signal.SIGKILL)
        with suppress(psycopg.OperationalError):
            witness.execute("SELECT pg_sleep(60)")

    def is_back():
        with suppress(psycopg.OperationalError):
            return administer(server.url(), "SELECT 1")

    wait_until(is_back)


INTERRUPTIONS = {
    "cancel": lambda server: administer(server.url(), f"SELECT pg_cancel_backend(pid) {WAITING}"),
    "terminate": lambda server: administer(
        server.url(), f"SELECT pg_terminate_backend(pid) {WAITING}"
    ),
    "crash": crash_a_backend,
}


@pytest.mark.parametrize("how", INTERRUPTIONS)
async def test_only_what_the_replica_has_is_acknowledged(primary, replica, journal, how):
    quiet = f"{journal}?options=-cclient_min_messages%3Derror"
    with open_journal(parse_location(quiet)) as database:
        async with hosting(GatedStore(database, lease_seconds=1000)) as host:
            replica.stop()
            try:
                answer = await begin(note(host, 0))
                await until(lambda: waits_for_replica(primary))
                for _ in range(2):  # The commit's own wait, and then that of its confirmation.
                    query = f"SELECT pid, query_start {WAITING}"
                    before = administer(primary.url(), query)
                    INTERRUPTIONS[how](primary)
                    await until(
                        lambda q=query, b=before: (
                            answer.done() or administer(primary.url(), q) not in ([], b)
                        )
                    )
                    assert not answer.done()
                assert administer(journal, "SELECT max(position) FROM events") == [(2,)]
            finally:
                replica.start()
            await answer
    assert state_of(journal, host.stream, NOTEBOOK) == lines(1)


@pytest.mark.parametrize("write", ["renewal", "transaction"])
async def test_no_other_write_passes_for_confirmed(primary, replica, database, write):
    claim = GatedStore(database).claim
    writes = {
        "renewal": lambda: claim.renew(0),
        "transaction": lambda: sql(database, "UPDATE streams SET lease_ms = 1"),
    }
    replica.stop()
    with closing(claim.connection):
        writing = await begin(asyncio.to_thread(writes[write]))
        await until(lambda: waits_for_replica(primary))
        INTERRUPTIONS["cancel"](primary)
        with pytest.raises(OutageError, match="stop waiting for its synchronous replica"):
            await writing


async def test_a_settled_commit_is_missed_like_any_other(postgres, postgres_journal):
    with closing(Proxy(postgres.port)) as proxy:
        url = postgres_journal.replace(f":{postgres.port}/", f":{proxy.port}/")
        with open_journal(parse_location(url)) as database:
            async with hosting(GatedStore(database, lease_seconds=1000)) as host:
                proxy.strike(b"struck", Fault.LOSE_REPLY)
                await note(host, "struck")
                sql(database, "DELETE FROM events WHERE position = 2")
                proxy.strike(b"past the gap", Fault.LOSE_REQUEST)
                await refused(note(host, "past the gap"), Code.UNAVAILABLE)
                with pytest.raises(JournalError, match="came back without position 2"):
                    await host.until_failed()


@pytest.mark.slow
@pytest.mark.parametrize("first", ["commit", "renewal"])
async def test_a_server_that_turns_read_only_is_left(postgres, first):
    with replicated() as (old, new), open_journal(parse_location(on_either(old, new))) as database:
        store = GatedStore(database, lease_seconds=1000)
        async with hosting(store) as host:
            await note(host, 0)
            reconfigure(old, "default_transaction_read_only", "on")
            administer(new.url(), "SELECT pg_promote()")
            if first == "renewal":
                store.claim.renew(0)
                await until(lambda: not administer(old.url(), f"SELECT 1 {SESSIONS}"))
            await asyncio.wait_for(note(host, 1), 20)
            assert store.claim.epoch == 1
        assert state_of(new.url(), host.stream, NOTEBOOK) == lines(2)
        assert state_of(old.url(), host.stream, NOTEBOOK) == lines(1)  # A reader may stay.


@pytest.mark.slow
def test_a_backends_crash_is_not_the_owners_death(postgres):
    with (
        ScratchPostgres(settings=["fsync=off"]) as server,
        open_journal(parse_location(server.url())) as database,
    ):
        claim = GatedStore(database).claim
        with closing(claim.connection):
            crash_a_backend(server)
            with open_journal(parse_location(server.url())) as rival, pytest.raises(OwnedError):
                GatedStore(rival, if_owned=IfOwned.GIVE_UP)
            claim.renew(0)
        wait_until(lambda: has_died(database))


def test_a_poolers_restart_is_not_the_owners_death(postgres, postgres_journal):
    with PgBouncer(postgres) as pooler:
        location = parse_location(pooler.route(postgres_journal))
        with open_journal(location) as database, open_journal(location) as standby:
            claim = GatedStore(database).claim
            with closing(claim.connection):
                assert not has_died(standby)
                pooler.restart()
                locks = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
                wait_until(lambda: not administer(postgres_journal, locks))
                assert not has_died(standby)
                claim.renew(0)
                assert not has_died(standby)
            wait_until(lambda: has_died(standby))


def test_the_death_of_an_earlier_releases_owner_still_shows(postgres_journal):
    with open_journal(parse_location(postgres_journal)) as database:
        GatedStore(database).claim.connection.close()
        run = "extract(epoch FROM pg_postmaster_start_time())::text"
        sql(database, f"UPDATE streams SET database_run = {run}")
        assert wait_until(lambda: has_died(database))


def has_died(database):
    (stream,) = list_streams(database)
    return database.owner_has_died(stream.owner_key, stream.database_run)
