"""Postgres as operators run it: with a replica, behind a pooler, and reconfigured live."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest

from runtime.tools.scratch_postgres import ScratchPostgres
from tests.support.servers import free_address
from tests.support.waiting import wait_until


def administer(url, *statements):
    """Run the statements without waiting for any replica, and return the last one's rows."""
    with psycopg.connect(url, autocommit=True, options="-csynchronous_commit=local") as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def reconfigure(server, name, value):
    administer(server.url(), f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
    wait_until(lambda: administer(server.url(), f"SHOW {name}") == [(value,)])


@contextmanager
def replicated():
    """Yields a primary and its synchronous replica."""
    with (
        ScratchPostgres(settings=["fsync=off"]) as primary,
        ScratchPostgres(settings=["fsync=off"], replica_of=primary) as replica,
    ):
        reconfigure(primary, "synchronous_standby_names", "*")
        query = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        wait_until(lambda: administer(primary.url(), query))
        yield primary, replica


def on_either(first, second):
    return first.url().replace(f":{first.port}/", f":{first.port},127.0.0.1:{second.port}/")


class PgBouncer:
    def __init__(self, postgres, *settings):
        self._program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        if not self._program:
            pytest.skip("PgBouncer was not found. On Debian: apt-get install pgbouncer")
        self._postgres = postgres
        self._host, self._port = free_address().split(":")
        lines = [
            *("[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"),
            *(f"listen_addr = {self._host}", f"listen_port = {self._port}", "unix_socket_dir ="),
            *("auth_type = scram-sha-256", "auth_file = users", "pool_mode = session", *settings),
        ]
        (postgres.folder / "users").write_text(f'"perdure" "{postgres.password}"\n')
        (postgres.folder / "pooler.ini").write_text("\n".join([*lines, ""]))

    def __enter__(self):
        command = [*self._postgres.as_user, self._program, "-q", "pooler.ini"]
        self._process = subprocess.Popen(command, cwd=self._postgres.folder)
        try:
            wait_until(self._is_listening)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def route(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self._port}/")

    def _is_listening(self):
        with suppress(OSError), socket.create_connection((self._host, self._port)):
            return True
