"""Opening a journal: making its schema, and refusing all that is not one."""

import os
import shutil
import socket
import sqlite3
from contextlib import closing
from importlib import resources
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from eventstore.databases import filesystems, schema
from eventstore.databases.location import parse_location
from eventstore.errors import JournalError, NewerFormatError, OutageError
from eventstore.history.verify import verify
from eventstore.journal import list_streams, open_journal
from tests.eventstore.hosting import STREAM, fill, hosting, lines, note, sql
from tests.eventstore.notebook import NOTEBOOK
from tests.support.journals import reading, state_of

both_ways = pytest.mark.parametrize("read_only", [False, True], ids=["writing", "reading"])


def refusal(journal, read_only=False, error=JournalError):
    with pytest.raises(error) as caught:
        open_journal(parse_location(str(journal)), read_only=read_only)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def contents(folder):
    """SQLite's shared memory is left out: it is scratch space, which readers write to as well."""
    files = (path for path in folder.rglob("*") if not path.name.endswith("-shm"))
    return {path.name: path.is_file() and path.read_bytes() for path in files}


def test_the_migrations_make_the_schema_that_the_code_expects(database):
    with database.reading() as connection:
        options = {"version_table": schema.VERSION_TABLE, "compare_type": True}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_the_revision_is_the_head():
    scripts = ScriptDirectory(str(resources.files("eventstore.migrations")))
    assert scripts.get_heads() == [schema.REVISION]


def test_sqlite_is_durable_and_private(tmp_path):
    path = tmp_path / "new" / "odd ?#%41 name.db"
    with open_journal(path) as database:
        assert sql(database, "SELECT * FROM pragma_journal_mode, pragma_synchronous") == [
            ("wal", 2)
        ]
        assert [each.name for each in path.parent.rglob("*") if each.stat().st_mode & 0o77] == []
    assert sorted(os.listdir(path.parent)) == [path.name, f"{path.name}-locks"]


def test_postgres_is_durable_whatever_its_default(postgres_journal):
    url = f"{postgres_journal}?options=-csynchronous_commit%3Doff"
    with open_journal(parse_location(url)) as database:
        assert sql(database, "SHOW synchronous_commit") == [("on",)]


@both_ways
def test_a_newer_schema(journal, database, read_only):
    sql(database, "UPDATE perdure_version SET version_num = '9999'")
    assert "Upgrade Perdure" in refusal(journal, read_only, NewerFormatError)


@pytest.mark.parametrize("mark", ["0000", "000!"])
def test_a_schema_that_never_was(journal, database, mark):
    sql(database, "UPDATE perdure_version SET version_num = :mark", mark=mark)
    assert "is damaged" in refusal(journal)


@both_ways
@pytest.mark.parametrize("content", [b"\n", b"hello", b"hello\n" * 5000], ids=len)
def test_a_file_that_is_no_journal(tmp_path, content, read_only):
    (tmp_path / "notes.txt").write_bytes(content)
    assert "not a Perdure journal" in refusal(tmp_path / "notes.txt", read_only)
    assert contents(tmp_path) == {"notes.txt": content}


@both_ways
def test_a_folder_a_pipe_and_a_path_through_a_file(tmp_path, read_only):
    os.mkfifo(tmp_path / "pipe")
    assert "is a folder" in refusal(tmp_path, read_only)
    assert "not a Perdure journal" in refusal(tmp_path / "pipe", read_only)
    assert "Check the path" in refusal(tmp_path / "pipe" / "journal.db", read_only)


@both_ways
@pytest.mark.parametrize("mode", ["delete", "wal", "crashed wal"])
def test_someone_elses_sqlite_database(tmp_path, mode, read_only):
    live, theirs = tmp_path / "live", tmp_path / "theirs"
    live.mkdir()
    with closing(sqlite3.connect(live / "app.db")) as connection:
        connection.executescript(f"PRAGMA journal_mode={mode.split()[-1]}; CREATE TABLE events (x)")
        if mode != "crashed wal":
            connection.close()
        shutil.copytree(live, theirs)
    before = contents(theirs)
    assert "holds other tables, such as 'events'" in refusal(theirs / "app.db", read_only)
    assert contents(theirs) == before


@both_ways
def test_someone_elses_postgres_database(postgres_journal, read_only):
    with psycopg.connect(postgres_journal, autocommit=True) as connection:
        connection.execute("CREATE TABLE events (x int)")
        assert "holds other tables, such as 'events'" in refusal(postgres_journal, read_only)
        tables = connection.execute("SELECT relname FROM pg_stat_user_tables").fetchall()
    assert tables == [("events",)]


@pytest.mark.parametrize("kind", ["nfs4", "lustre", "fuse.sshfs"])
def test_sqlite_on_a_network_filesystem(tmp_path, monkeypatch, kind):
    shared = tmp_path / "shared disk"
    (shared / "local").mkdir(parents=True)
    (tmp_path / "link").symlink_to(shared)
    mount = str(shared).replace(" ", r"\040")
    table = f"a / ext4 rw 0 0\nb {mount} {kind} rw 0 0\nc {mount}/local xfs rw 0 0\n"
    (tmp_path / "mounts").write_text(table)
    monkeypatch.setattr(filesystems, "MOUNT_TABLE", tmp_path / "mounts")
    for folder in (shared, tmp_path / "link"):
        assert f"network filesystem ({kind})" in refusal(folder / "journal.db")
    open_journal(shared / "local" / "journal.db").close()
    assert os.listdir(shared) == ["local"]


def test_an_unreachable_database():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/runs"
        message = refusal(f"postgres://me:hunter2@{place}", error=OutageError)
    assert message.startswith(f"cannot reach postgresql://me:***@{place}: ")
    assert "hunter2" not in message


def test_a_wrong_password_or_database(postgres):
    message = refusal(postgres.url().replace(postgres.password, "hunter2"))
    assert "authentication failed" in message
    assert "hunter2" not in message
    message = refusal(postgres.url("absent"))
    assert '"absent" does not exist' in message
    assert postgres.password not in message


def test_reading_makes_no_journal(journal, tmp_path):
    for _ in range(2):
        message = refusal(journal, read_only=True)
        assert ("is empty" if journal.startswith("postgres") else "no journal at") in message
    assert contents(tmp_path) == {}


async def test_a_reader_cannot_write(journal, database):
    await fill(database, 1)
    with reading(journal, STREAM) as reader:
        with pytest.raises(JournalError), reader.database.reading() as connection:
            connection.exec_driver_sql("DELETE FROM events")
        assert reader.load(NOTEBOOK).state == lines(1)
        assert [stream.name for stream in list_streams(reader.database)] == [STREAM]


@pytest.mark.parametrize("crashed", [False, True], ids=["closed", "crashed"])
async def test_reading_leaves_every_file_as_it_was(tmp_path, crashed):
    live, copied = tmp_path / "live", tmp_path / "copied"
    with open_journal(live / "journal.db") as database:
        async with hosting(database) as host:
            await note(host, 0)
            if crashed:
                shutil.copytree(live, copied)
    folder = copied if crashed else live
    before, names = contents(folder), sorted(os.listdir(folder))
    assert ("journal.db-wal" in names) == crashed
    with reading(str(folder / "journal.db"), STREAM) as reader:
        assert reader.load(NOTEBOOK).state == lines(1)
        assert verify(reader, NOTEBOOK).damage == []
    assert (contents(folder), sorted(os.listdir(folder))) == (before, names)


async def test_a_symbolic_link_leads_to_the_same_owner(sqlite_journal, tmp_path):
    (tmp_path / "link.db").symlink_to(Path(sqlite_journal))
    with open_journal(Path(sqlite_journal)) as database, open_journal(tmp_path / "link.db") as link:
        async with hosting(database) as host:
            (stream,) = list_streams(link)
            assert not link.owner_has_died(stream.owner_key, stream.database_run)
            await note(host, 0)
    assert state_of(str(tmp_path / "link.db"), STREAM, NOTEBOOK) == lines(1)
