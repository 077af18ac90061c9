"""An outage is given by the bounds that the journal really has."""

import time

import pytest

from eventstore.databases.location import parse_location
from eventstore.journal import list_streams, open_journal
from eventstore.journal_pb2 import Lease, ServerStarted
from runtime.replay import Journal
from runtime.replay.roles import ROLES
from runtime.replay.roles.outages import outage_between
from runtime.replay.storage.view import JournalView
from tests.replay.support import SECOND, writing
from tests.support.waiting import wait_until

NOW = 1_790_000_000 * SECOND


def test_a_quiet_server_was_down_only_since_its_last_renewal(servers, journal):
    worker = servers("worker", journal, "--lease", 1).start()
    quiet_until = time.time() + 1.5
    with open_journal(parse_location(journal), read_only=True) as database:
        wait_until(lambda: list_streams(database)[0].renewals > quiet_until * SECOND)
        worker.kill()
        dead_by = time.time()
        worker.start()
        (stream,) = JournalView(database, ROLES, notice=print).streams
        *_, start = (entry for entry in stream.entries() if entry.kind == "ServerStarted")
        outage = outage_between(start.previous(), start)
    assert quiet_until < outage.alive_at / SECOND < dead_by
    assert outage.down_by == min(outage.alive_at + SECOND // 5, start.time)


@pytest.mark.parametrize(
    ("epoch", "renewed_at", "expected"),
    [
        pytest.param(1, NOW + 55 * SECOND, "3.0 s to 5.0 s", id="quiet"),
        pytest.param(1, NOW + 59 * SECOND, "at most 1.0 s", id="back before a renewal was due"),
        pytest.param(1, NOW - SECOND, "59.0 s to 60.0 s", id="busy"),
        pytest.param(1, NOW - 5 * SECOND, "58.0 s to 60.0 s", id="late with its renewal"),
        pytest.param(2, NOW + 55 * SECOND, "at most 60.0 s", id="a successor died replaying"),
        pytest.param(1, 27, "at most 60.0 s", id="a count from the first release"),
        pytest.param(1, NOW + 99 * SECOND, "at most 60.0 s", id="a clock that was ahead"),
    ],
)
def test_the_bounds(sqlite_journal, epoch, renewed_at, expected):
    lease = Lease(epoch=epoch, renewed_at=renewed_at, length_ms=10_000)
    with writing(sqlite_journal) as writer:
        writer.add(ServerStarted(), time=NOW)
        writer.add(ServerStarted(previous_lease=lease), time=NOW + 60 * SECOND)
    with Journal(sqlite_journal) as journal:
        (note,) = journal.audit()
    assert note.message.endswith(f"It was down for {expected}.")
