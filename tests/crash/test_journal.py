"""Real servers are killed under load. All that they acknowledged must be there, exactly once."""

import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from eventstore.databases.location import parse_location
from eventstore.history.verify import verify
from eventstore.journal import list_streams, open_journal
from runtime import processes
from runtime.wire.addresses import parse_address
from runtime.wire.client.peer import Peer
from tests.crash import notebook_server
from tests.crash.notebook_server import WRITE
from tests.eventstore.hosting import sql
from tests.eventstore.notebook import NOTEBOOK, Written
from tests.support.journals import events_of, reading, state_of
from tests.support.marks import slow_on
from tests.support.waiting import wait_until

PADDING = "x" * 60_000  # A snapshot falls due every 35 events.


@pytest.fixture
def notebook(servers, journal, monkeypatch):
    """Makes servers that prune as much as they may."""
    monkeypatch.setattr(processes, "PERDURE", (sys.executable, "-m", notebook_server.__name__))
    monkeypatch.chdir(Path(__file__).parents[2])
    return lambda *arguments, **options: servers(
        "notebook", journal, "--retain", "1MB", *arguments, **options
    )


def connect(server):
    return closing(Peer("notebook", [parse_address(server.address)], timeout=120))


class Load:
    """Clients that each number the lines of a page, and check every reply against that number."""

    def __init__(self, peer, threads):
        self.acknowledged = {page: [] for page in "abcd"}
        self._finished = threading.Event()
        self._writers = [threads.submit(self._write, peer, page) for page in self.acknowledged]

    def advance(self, lines):
        goal = self._count() + lines
        wait_until(lambda: self._count() >= goal, "the clients to make progress")

    def finish(self):
        self._finished.set()
        for writer in self._writers:
            writer.result()

    def _count(self):
        for writer in self._writers:
            if writer.done():
                writer.result()
        return sum(map(len, self.acknowledged.values()))

    def _write(self, peer, page):
        lines = self.acknowledged[page]
        while not self._finished.is_set():
            request = Written(page=page, line=str(len(lines)), padding=PADDING)
            assert peer.call(WRITE, request).lines == len(lines) + 1
            lines.append(request.line)


@contextmanager
def under_load(server, journal):
    """On the way out, kills the server once more and holds the journal against the replies."""
    with ThreadPoolExecutor() as threads, connect(server) as peer:
        load = Load(peer, threads)
        yield load
        load.advance(20)
        load.finish()
    server.kill()
    with reading(journal, "notes") as reader:
        assert reader.load(NOTEBOOK).state == load.acknowledged
        verdict = verify(reader, NOTEBOOK)
        assert (verdict.damage, verdict.verified_through) == ([], reader.last_position())
    warnings = [line for line in server.log.read_text().splitlines() if "WARNING" in line]
    assert [line for line in warnings if f"{server.address} is in use" not in line] == []


def test_killed_at_random_moments(notebook, journal):
    seeded, server = random.Random(1), notebook().start()
    with under_load(server, journal) as load:
        for _ in range(5):
            load.advance(seeded.randrange(1, 100))
            server.kill()
            server.start()


@slow_on("sqlite")
@pytest.mark.parametrize(
    "point", ["before-commit:30", "before-reply:30", "during-snapshot:3", "during-pruning"]
)
def test_killed_at_a_named_point(notebook, journal, point):
    server = notebook().start({"PERDURE_CRASH_AT": point})
    with under_load(server, journal) as load:
        assert server.wait(60) == -signal.SIGKILL
        server.start()
        load.advance(150)
        wait_until(lambda: litter(journal) == 0, "what the crash left to be cleared")


def litter(journal):
    query = """
        SELECT (SELECT count(*) FROM events, streams WHERE position <= pruned_through)
             + (SELECT count(*) FROM snapshot_chunks
                WHERE position < (SELECT max(position) FROM snapshots)
                  AND position NOT IN (SELECT position FROM snapshots))
    """
    with reading(journal, "notes") as reader, reader.database.reading() as connection:
        return connection.exec_driver_sql(query).scalar()


@slow_on("postgres")
def test_killed_again_during_recovery(notebook, journal):
    server = notebook().start()
    with under_load(server, journal) as load:
        load.advance(100)
        for point in ("during-recovery", "before-commit", "before-reply"):
            assert server.launch({"PERDURE_CRASH_AT": point}).wait(60) == -signal.SIGKILL
        server.start()


@pytest.mark.parametrize(("point", "kept"), [("before-commit", 0), ("before-reply", 1)])
def test_the_points_lie_on_either_side_of_the_commit(notebook, journal, point, kept):
    # The start and the client's registration are the first two commits.
    server = notebook().start({"PERDURE_CRASH_AT": f"{point}:3"})
    with ThreadPoolExecutor() as threads, connect(server) as peer:
        reply = threads.submit(peer.call, WRITE, Written(page="p", line="once"))
        assert server.wait(60) == -signal.SIGKILL
        assert len(events_of(journal, "notes", NOTEBOOK, Written)) == kept
        assert not reply.done()
        server.start()
        assert reply.result().lines == 1
    assert state_of(journal, "notes", NOTEBOOK) == {"p": ["once"]}


def test_a_standby_takes_over_from_a_killed_owner(notebook, journal):
    owner = notebook("--lease", 1000).start()
    standby = notebook("--standby", listen=owner.address).launch()
    with under_load(standby, journal) as load:
        wait_until(lambda: "standing by" in standby.log.read_text())
        load.advance(50)
        owner.kill()
        standby.wait_ready()


def test_a_second_process_names_the_live_owner(notebook):
    owner, second = notebook("--lease", 5).start(), notebook().launch()
    assert second.wait(60) == 1
    (message,) = second.log.read_text().splitlines()
    assert f"is owned by process {owner.pid} on " in message
    with connect(owner) as peer:
        assert peer.call(WRITE, Written()).lines == 1


def test_a_frozen_owner_is_replaced_and_exits_when_it_wakes(notebook, journal):
    frozen = notebook("--lease", 1).start()
    with open_journal(parse_location(journal)) as database:
        # While we hold the stream's row, the owner cannot be caught with a commit half done.
        with database.writing() as connection:
            connection.exec_driver_sql("UPDATE streams SET epoch = epoch")
            frozen.send(signal.SIGSTOP)
            with suppress(FileNotFoundError):
                wait_until(lambda: ") T " in Path(f"/proc/{frozen.pid}/stat").read_text())
        successor = notebook("--standby").start()
        with connect(successor) as peer:
            peer.call(WRITE, Written(page="p", line="new"))
        frozen.send(signal.SIGCONT)
        assert frozen.wait(60) == 1
        assert f"was taken over by process {successor.pid}" in frozen.last_words()
        assert sql(database, "SELECT count(*) FROM events WHERE epoch = 1") == [(1,)]


@pytest.mark.slow
def test_sixteen_processes_start_at_once_on_a_new_journal(notebook, journal):
    crowd = [notebook("--stream", f"notes-{number:02}").launch() for number in range(16)]
    for server in crowd:
        with connect(server.wait_ready()) as peer:
            assert peer.call(WRITE, Written()).lines == 1
    with open_journal(parse_location(journal), read_only=True) as database:
        streams = [(stream.name, stream.epoch) for stream in list_streams(database)]
    assert streams == [(f"notes-{number:02}", 1) for number in range(16)]
