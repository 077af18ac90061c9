"""Owners that go silent, and a Postgres that fails over or stands behind PgBouncer."""

import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psycopg
import pytest

from runtime.coordination import Agent, Config
from runtime.tools.scratch_postgres import ScratchPostgres, find_binaries
from runtime.wire.calls import CHECK_HEALTH
from runtime.wire.client.dialing import PLAINTEXT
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
    with ScratchPostgres(settings=["fsync=off"]) as primary, ScratchPostgres() as replica:
        replica.stop()
        shutil.rmtree(replica.folder / "data")
        backup = f"{find_binaries()}/pg_basebackup", "-D", "data", "-R", "-N", "-c", "fast"
        command = [*replica.as_user, *backup, "-d", primary.url()]
        subprocess.run(command, check=True, cwd=replica.folder)
        replica.start()
        with psycopg.connect(primary.url(), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            connection.execute("SELECT pg_reload_conf()")
            query = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
            wait_until(lambda: connection.execute(query).fetchone())
        both = f"{primary.port},127.0.0.1:{replica.port}/postgres?target_session_attrs=read-write"
        journal = primary.url().replace(f"{primary.port}/postgres", both)
        owner, _, agent = pair(journal)

        count(agent, 1, 20)
        with ThreadPoolExecutor() as threads:
            counting = threads.submit(count, agent, 21, 400)
            primary.stop()
            promoted = primary.url().replace(f":{primary.port}/", f":{replica.port}/")
            with psycopg.connect(promoted, autocommit=True) as connection:
                connection.execute("SELECT pg_promote()")
            counting.result()
        assert owner.is_running()  # The database's failover is not taken for the owner's death.
        assert perdure("replay", "verify", journal).returncode == 0


@contextmanager
def pgbouncer(postgres, journal):
    """Yields the journal's URL through a pooler in session mode."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer was not found. On Debian: apt-get install pgbouncer")
    host, port = free_address().split(":")
    (postgres.folder / "users").write_text(f'"perdure" "{postgres.password}"\n')
    (postgres.folder / "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\npool_mode = session\n"
        f"listen_addr = {host}\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
    )

    def is_listening():
        with suppress(OSError), socket.create_connection((host, port)):
            return True

    command = [*postgres.as_user, program, "-q", "pooler.ini"]
    with subprocess.Popen(command, cwd=postgres.folder) as process:
        try:
            wait_until(is_listening)
            yield journal.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()


def test_behind_pgbouncer_a_life_and_a_death_both_show(pair, postgres, postgres_journal):
    with pgbouncer(postgres, postgres_journal) as journal:
        owner, standby, agent = pair(journal, "--lease", 1000)
        count(agent, 1, 50)
        assert "took stream" not in standby.log.read_text()
        owner.kill()
        count(agent, 51, 100)
        assert perdure("replay", "verify", journal).returncode == 0
