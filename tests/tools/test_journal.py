"""`perdure journal`."""

import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

from eventstore.databases.schema import snapshot_chunks
from runtime.replay import Journal, JournalError
from runtime.sessions import StatusError, WorkerClient
from runtime.tools.journal import command
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.support import as_json, damage, objects, perdure, refusal, writing
from tests.support.journals import create_database
from tests.support.waiting import wait_until


def run(*arguments, status=0):
    return objects(perdure("journal", *arguments, "--json"), status)


def handles(journal, stream="w"):
    with Journal(journal) as reader:
        return "".join(session["handle"] for session in reader.state(stream)["sessions"])


def with_snapshots(journal, names, **settings):
    with writing(journal, **settings) as writer:
        for name in names:
            writer.create(name)
            writer.snapshot()


def test_a_server_starts_from_a_copy_that_went_through_both_databases(
    servers, sqlite_journal, postgres, tmp_path
):
    server, done = servers("worker", sqlite_journal).start(), threading.Event()
    places = [
        sqlite_journal,
        create_database(postgres),
        create_database(postgres),
        tmp_path / "c.db",
    ]
    with WorkerClient(server.address) as client, ThreadPoolExecutor() as pool:

        def keep_writing():
            while not done.is_set():
                client.create_session("busy")
                client.delete_session("busy")

        client.create_session("kept")
        busy = pool.submit(keep_writing)
        try:
            for source, target in itertools.pairwise(places):
                (copied,) = run("copy", source, target)
        finally:
            done.set()
        busy.result()
    with Journal(places[0]) as original, Journal(places[-1]) as copy:
        assert list(copy.events()) == list(original.events(last=copied["last"]))
    with WorkerClient(servers("worker", places[-1]).start().address) as client:
        assert client.get_session("kept").handle == "kept"


def test_a_copy_of_streams_that_are_being_written_is_of_one_moment(journal, tmp_path):
    """Each event of "effect" is committed after its cause, so no moment has more of them."""
    done = threading.Event()
    with writing(journal, "a-cause") as cause, writing(journal, "effect") as effect:

        def keep_writing():
            while not done.is_set():
                cause.add(pb.LoggingSwitched())
                effect.add(pb.LoggingSwitched())

        with ThreadPoolExecutor() as pool:
            busy = pool.submit(keep_writing)
            try:
                wait_until(lambda: effect.replica.head.position > 1)
                causes, effects = (c["last"] for c in run("copy", journal, tmp_path / "copy.db"))
            finally:
                done.set()
            busy.result()
    assert 0 < effects <= causes <= effects + 1


def test_a_copy_keeps_snapshots_and_pruning_and_overwrites_nothing(
    sqlite_journal, postgres_journal
):
    with_snapshots(sqlite_journal, "abcd", retain_bytes=1)
    run("copy", sqlite_journal, postgres_journal)
    (info,) = run("info", postgres_journal)
    assert [info] == run("info", sqlite_journal)
    assert (info["first"], info["last"], info["snapshots"]) == (4, 4, 2)
    assert as_json("verify", postgres_journal)[0]["good_snapshots"] == 2
    assert "4 to 4 (pruned)" in perdure("journal", "info", sqlite_journal).stdout
    for target in (sqlite_journal, postgres_journal):
        assert "already holds a journal" in refusal("journal", "copy", sqlite_journal, target)


def test_salvage_keeps_what_precedes_damage_and_peers_notice(servers, sqlite_journal, tmp_path):
    with_snapshots(sqlite_journal, "abcd")
    with_snapshots(sqlite_journal, "xy", stream="sound")
    server = servers("worker", sqlite_journal, "--stream", "w").start()
    with WorkerClient(server.address) as client:
        client.create_session("late")
        server.stop()
        damage(sqlite_journal, "w", 3)
        before, target = Path(sqlite_journal).read_bytes(), str(tmp_path / "saved.db")
        assert "Nothing was copied. Add --salvage" in refusal(
            "journal", "copy", sqlite_journal, target
        )
        result = perdure("journal", "copy", sqlite_journal, target, "--salvage", "--json")
        assert [(c["last"], c["new_identity"]) for c in objects(result)] == [(2, False), (2, True)]
        assert "stream 'w' leaves out events 3 to " in result.stderr
        assert Path(sqlite_journal).read_bytes() == before
        assert [(v["ok"], v["good_snapshots"]) for v in as_json("verify", target)] == [
            (True, 2)
        ] * 2
        assert handles(target) == "ab"
        server.start({"PERDURE_JOURNAL": target})
        with pytest.raises(StatusError, match="journal"):
            client.get_session("a")


@pytest.mark.parametrize(("retain", "position", "first"), [(10**9, 2, 1), (1, 3, 5)])
def test_salvage_loses_no_state_to_a_damaged_snapshot(
    sqlite_journal, tmp_path, retain, position, first
):
    with_snapshots(sqlite_journal, "abcd", retain_bytes=retain)
    damage(sqlite_journal, "w", position, snapshot_chunks.update().values(data=b"flipped"))
    (copied,) = run("copy", sqlite_journal, tmp_path / "saved.db", "--salvage")
    assert (copied["first"], copied["last"], copied["new_identity"]) == (first, 4, False)
    assert handles(tmp_path / "saved.db") == "abcd"
    assert as_json("verify", tmp_path / "saved.db")[0]["ok"]


def test_compacting_prunes_only_when_asked_and_leaves_a_live_stream_alone(servers, journal):
    with writing(journal) as writer:
        writer.create("a")
        writer.add(*[pb.LoggingSwitched()] * 20_000)
    assert run("compact", journal)[0]["events_pruned"] == 0
    size = os.path.getsize(journal) if os.path.exists(journal) else None
    with writing(journal) as writer:
        writer.create("b")
    server = servers("worker", journal, "--lease", 2).start()
    result = perdure("journal", "compact", journal, "--retain", 0, "--json")
    (compacted,) = objects(result, status=1)
    assert compacted["events_pruned"] == 20_001
    assert compacted["bytes_after"] < compacted["bytes_before"] / 100
    assert "stream 'w' is still larger than --retain" in result.stderr
    assert f"is owned by process {server.pid}" in result.stderr
    assert server.stop() == 0
    assert handles(journal) == "ab"
    assert size is None or os.path.getsize(journal) < size / 2


def test_upgrade_migrates_only_a_journal_whose_schema_is_older(sqlite_journal, monkeypatch):
    assert "there is no journal at" in refusal("journal", "upgrade", sqlite_journal)
    with_snapshots(sqlite_journal, "a")
    assert run("upgrade", sqlite_journal)[0]["upgraded"] is False
    # There is one revision so far, so a release with the next one has to be pretended.
    migrations = []
    monkeypatch.setattr("eventstore.databases.base.REVISION", "9999")
    monkeypatch.setattr("eventstore.databases.base.migrate", migrations.append)
    with pytest.raises(JournalError, match="Run `perdure journal upgrade`"):
        Journal(sqlite_journal)
    result = CliRunner().invoke(command, ["upgrade", sqlite_journal, "--json"])
    assert (json.loads(result.stdout)["upgraded"], len(migrations)) == (True, 1)
