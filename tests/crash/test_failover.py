"""Owners that go silent, and a Postgres that fails over or stands behind PgBouncer."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runtime.coordination import Agent, Config
from runtime.wire.calls import CHECK_HEALTH
from runtime.wire.client.dialing import PLAINTEXT
from tests.eventstore.postgres.clusters import PgBouncer, administer, on_either, replicated
from tests.support.commands import perdure
from tests.support.servers import free_address
from tests.support.waiting import wait_until


@pytest.fixture
def pair(servers):
    """Starts a coordinator and its standby, and connects an agent that knows of both."""
    with closing(Agent()) as agent:

        def start(journal, *options):
            owner = servers("coordinator", journal, "--tasks=1", *options).start()
            standby = servers(
                "coordinator", journal, "--tasks=1", "--standby", *options, listen=free_address()
            ).launch()
            wait_until(lambda: "following" in standby.log.read_text())
            agent.initialize("worker", 0, Config(), f"{owner.address},{standby.address}")
            agent.connect()
            return owner, standby, agent

        yield start


def count(agent, first, last):
    assert [agent.increment("n") for _ in range(first, last + 1)] == [*range(first, last + 1)]


def test_keepalives_end_a_call_that_has_no_deadline(servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    with PLAINTEXT.channel(server.address) as channel:
        watch = channel.unary_stream(CHECK_HEALTH.path.replace("Check", "Watch"))(b"")
        next(watch)
        server.send(signal.SIGSTOP)
        assert watch.code().name == "UNAVAILABLE"


def test_a_waiting_call_moves_from_a_frozen_owner(pair, postgres_journal):
    frozen, standby, agent = pair(postgres_journal, "--lease", 3)
    count(agent, 1, 5)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.get, "late")
        frozen.send(signal.SIGSTOP)
        count(agent, 6, 10)
        agent.insert("late", "news")
        assert waiting.result() == b"news"
    frozen.send(signal.SIGCONT)
    assert frozen.wait(60) == 1
    assert f"taken over by process {standby.pid}" in frozen.last_words()


@pytest.mark.slow
def test_postgres_fails_over_to_a_synchronous_replica(pair, postgres):
    with replicated() as (primary, replica):
        journal = on_either(primary, replica)
        owner, _, agent = pair(journal)

        count(agent, 1, 20)
        with ThreadPoolExecutor() as threads:
            counting = threads.submit(count, agent, 21, 400)
            primary.stop()
            administer(replica.url(), "SELECT pg_promote()")
            counting.result()
        assert owner.is_running()  # The database's failover is not taken for the owner's death.
        assert perdure("replay", "verify", journal).returncode == 0


def test_behind_pgbouncer_a_life_and_a_death_both_show(pair, postgres, postgres_journal):
    with PgBouncer(postgres) as pooler:
        journal = pooler.route(postgres_journal)
        owner, standby, agent = pair(journal, "--lease", 1000)
        count(agent, 1, 50)
        assert "took stream" not in standby.log.read_text()
        owner.kill()
        count(agent, 51, 100)
        assert perdure("replay", "verify", journal).returncode == 0
