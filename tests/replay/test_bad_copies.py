"""SQLite files as people copy them: cut short, or without their WAL."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from eventstore.journal import open_journal
from runtime.replay import Journal, JournalError
from runtime.sessions import WorkerClient
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.support import as_json, objects, perdure, refusal, writing
from tests.support.mounts import share_tmpdir

ROUNDS, EVENTS_PER_ROUND = 40, 51


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Two streams that took turns, with snapshots, and with rows that span several pages."""
    path = tmp_path_factory.mktemp("whole") / "run.db"
    with writing(str(path), "a") as a, writing(str(path), "b") as b:
        for number in range(ROUNDS):
            for writer in (a, b):
                writer.create(f"s{number}")
                writer.add(*[pb.LoggingSwitched()] * 48)
                long = "é" * 150 * number
                writer.add(pb.SessionCreated(session={"handle": long}))
                writer.add(pb.SessionDeleted(handle=long))
                if number % 10 == 9:
                    writer.snapshot()
    return path


def cut(source, target, fraction):
    shutil.copy(source, target)
    os.truncate(target, int(os.path.getsize(source) * fraction))
    return target


def written_within(path):
    """How many rounds can be seen in the file's bytes, before a gap."""
    found = set(re.findall(rb'\["session:s(\d+)"\]', path.read_bytes()))
    return next(n for n in range(ROUNDS + 1) if str(n).encode() not in found)


@pytest.mark.parametrize("fraction", [0.15, 0.5, 0.9, 0.9999])
def test_a_file_cut_short_gives_all_that_precedes_the_cut(whole, tmp_path, fraction):
    copy = cut(whole, tmp_path / "cut.db", fraction)
    with Journal(whole) as original, Journal(copy, partial=True) as left:
        for stream in "ab":
            events = list(left.events(stream=stream))
            assert events == list(original.events(stream=stream, last=len(events)))
            assert len(events) >= (written_within(copy) - 2) * EVENTS_PER_ROUND > 0
            assert left.state(stream, at=len(events)) == original.state(stream, at=len(events))
    with Journal(copy) as left, pytest.raises(JournalError, match="is cut short: it has"):
        left.story("session:s1")


def test_every_command_answers_from_a_cut_file_and_leaves_it_alone(whole, tmp_path, monkeypatch):
    copy, scratch = cut(whole, tmp_path / "cut.db", 0.5), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = copy.read_bytes()
    more = {"story": ["s1"], "diff": ["start"], "report": ["-o", os.devnull]}
    for command in ("log", "state", "verify", "audit", *more):
        arguments = command, copy, *more.get(command, []), "--json"
        result = perdure("replay", *arguments)
        assert objects(result, status=1)
        assert f"it has {len(before):,} of its {whole.stat().st_size:,} bytes" in result.stderr
    assert "--salvage" in refusal("journal", "compact", copy)
    assert "--salvage" in refusal("journal", "copy", copy, tmp_path / "new.db")
    assert copy.read_bytes() == before
    assert sorted(tmp_path.rglob("*")) == [copy, scratch]


def test_a_cut_file_is_read_where_tmpdir_is_shared(whole, tmp_path, monkeypatch):
    share_tmpdir(tmp_path, monkeypatch)
    copy = cut(whole, tmp_path / "cut.db", 0.5)
    with Journal(whole) as original, Journal(copy, partial=True) as left:
        assert left.state("a", at=3) == original.state("a", at=3)


def test_a_server_starts_from_what_is_salvaged(whole, tmp_path, servers, journal):
    copy = cut(whole, tmp_path / "cut.db", 0.5)
    result = perdure("journal", "copy", copy, journal, "--salvage", "--json")
    readable = [v["verified_through"] for v in as_json("verify", copy, status=1)]
    assert [(c["last"], c["new_identity"]) for c in objects(result)] == [
        (last, True) for last in readable
    ]
    assert f"leaves out events {readable[0] + 1} to {ROUNDS * EVENTS_PER_ROUND}" in result.stderr
    assert all(v["ok"] and v["good_snapshots"] for v in as_json("verify", journal))
    with WorkerClient(servers("worker", journal, "--stream", "a").start().address) as client:
        assert client.get_session("s12").handle == "s12"


def test_a_file_cut_short_is_read_with_its_wal(whole, tmp_path):
    live = shutil.copy(whole, tmp_path / "live.db")
    with open_journal(live), writing(str(live), "late") as writer:
        writer.create("x", "y")
        copy = cut(live, tmp_path / "cut.db", 0.5)
        shutil.copy(f"{live}-wal", f"{copy}-wal")
    reached = {v["stream"]: v["verified_through"] for v in as_json("verify", copy, status=1)}
    assert reached["late"] == 2
    assert reached["a"] >= (written_within(copy) - 2) * EVENTS_PER_ROUND > 0


# Root may write anywhere. Modules are loaded first, since another user may not reach them.
UNPRIVILEGED = """
import os, sys
from runtime.replay import Journal
Journal(sys.argv[1]).streams()
if os.geteuid() == 0:
    os.setuid(65534)
with Journal(sys.argv[2]) as journal:
    print(len(list(journal.events())))
"""


@pytest.mark.parametrize("parts", [["", "-wal"], ["", "-wal", "-shm"]])
def test_a_crashed_journal_is_read_from_a_read_only_folder(whole, sqlite_journal, parts):
    with tempfile.TemporaryDirectory() as folder:
        with writing(sqlite_journal) as writer:
            writer.create("x", "y")
            for part in parts:
                os.chmod(shutil.copy(sqlite_journal + part, f"{folder}/run.db{part}"), 0o444)
        os.chmod(folder, 0o555)
        command = [sys.executable, "-c", UNPRIVILEGED, whole, f"{folder}/run.db"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("2\n", "")


@pytest.mark.parametrize("size", [100, 8192, 20_000])
def test_too_little_of_a_file_is_said_to_be_so(whole, tmp_path, size):
    (copy := tmp_path / "cut.db").write_bytes(whole.read_bytes()[:size])
    assert "too little to read. Copy it again." in refusal("replay", "log", copy)


def test_a_file_copied_without_its_wal_is_suspected(servers, sqlite_journal, tmp_path):
    copy = tmp_path / "elsewhere.db"
    server = servers("worker", sqlite_journal).start()
    shutil.copy(sqlite_journal, copy)
    assert "its events are still in the file beside" in refusal("replay", "log", copy)
    with open_journal(Path(sqlite_journal)) as database, database.reading() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
    shutil.copy(sqlite_journal, copy)
    assert "has no WAL beside it" in perdure("replay", "log", copy).stderr
    server.stop()
    shutil.copy(sqlite_journal, copy)
    result = perdure("replay", "log", copy, "--json")
    assert (objects(result)[-1]["kind"], result.stderr) == ("ServerStopped", "")
