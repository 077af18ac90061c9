"""A disk that really fills: a small tmpfs, in a mount namespace that ends with the test."""

import asyncio
import errno
import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from eventstore.databases.location import parse_location
from eventstore.errors import DiskFullError
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.journal import open_journal
from eventstore.status import StatusError
from tests.eventstore.hosting import STREAM, hosting, lines, note, retrying
from tests.eventstore.notebook import NOTEBOOK, copy


def on_a_small_disk(folder, *command):
    script = 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"'
    return ["unshare", "-rm", "sh", "-c", script, str(folder), *command]


@pytest.fixture(autouse=True)
def mount_namespaces(tmp_path):
    try:
        subprocess.run(on_a_small_disk(tmp_path, "true"), check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this system does not let a user mount a tmpfs in a private namespace")


def fill_disk(folder):
    with (
        (folder / "ballast").open("wb", buffering=0) as ballast,
        pytest.raises(OSError, match=os.strerror(errno.ENOSPC)),
    ):
        ballast.writelines(iter(lambda: bytes(4096), None))
    return folder / "ballast"


async def fill_up_and_recover(journal, folder):
    with open_journal(parse_location(journal)) as database:
        async with hosting(database, floor=100_000) as host:
            acknowledged = 0
            for _ in range(2):
                ballast = fill_disk(folder)
                try:
                    while acknowledged < 1000:
                        await note(host, acknowledged, padding=30_000)
                        acknowledged += 1
                    pytest.fail("the disk never filled")
                except StatusError as error:
                    refusal = str(error)
                assert refusal.startswith("UNAVAILABLE: ")
                assert f"the disk that holds {database.name} is full" in refusal
                os.truncate(ballast, 0)
                assert await retrying(lambda: host.read(copy)) == (
                    lines(acknowledged) if acknowledged else {}
                )
                for _ in range(10):
                    await note(host, acknowledged, padding=30_000)
                    acknowledged += 1
        reader = StreamReader(database, STREAM)
        assert reader.load(NOTEBOOK).state == lines(acknowledged)
        assert verify(reader, NOTEBOOK).damage == []


async def sqlite_scenario(folder):
    ballast = fill_disk(folder)
    with pytest.raises(DiskFullError):
        open_journal(folder / "journal.db")
    os.truncate(ballast, 0)
    await fill_up_and_recover(str(folder / "journal.db"), folder)
    fill_disk(folder)
    with pytest.raises(DiskFullError):
        open_journal(folder / "journal.db")


def test_sqlite(tmp_path):
    command = on_a_small_disk(tmp_path, sys.executable, "-m", __name__, str(tmp_path))
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr


def test_postgres(postgres, postgres_journal):
    # Postgres reaches the small disk through a process that holds the namespace open.
    mount = postgres.folder / "small"
    mount.mkdir(exist_ok=True)
    holder = on_a_small_disk(mount, "sh", "-c", f"touch {mount}/ballast; echo mounted; read line")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([*postgres.as_user, *holder], cwd=postgres.folder, **pipes) as process,
        psycopg.connect(postgres_journal, autocommit=True) as connection,
    ):
        assert process.stdout.readline() == b"mounted\n"
        folder = Path(f"/proc/{process.pid}/root{mount}")
        connection.execute(f"CREATE TABLESPACE small LOCATION '{folder}'")
        try:
            journal = f"{postgres_journal}?options=-cdefault_tablespace%3Dsmall"
            asyncio.run(fill_up_and_recover(journal, folder))
        finally:
            connection.execute("DROP SCHEMA public CASCADE")
            connection.execute("DROP TABLESPACE small")


if __name__ == "__main__":
    asyncio.run(sqlite_scenario(Path(sys.argv[1])))
