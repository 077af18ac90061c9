"""Stock MultiWorkerMirroredStrategy under `perdure run`, on a coordinator that dies."""

import importlib.util
import json
import time

import pytest

from runtime.wire.pb import coordination_events_pb2 as pb
from tests.support.coordination import PEERS, Program, events
from tests.support.servers import free_address
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow") is None, reason="install the `peers` extra"
)

HEARTBEAT_TIMEOUT = 6


def step(*programs):
    for program in programs:
        print(file=program.stdin, flush=True)
    return [program.until("outcome")["outcome"] for program in programs]


def test_workers_train_through_an_outage_and_hear_of_a_dead_peer(servers, sqlite_journal):
    workers = [free_address(), free_address()]
    options = "--heartbeat-timeout", HEARTBEAT_TIMEOUT, "--cluster", json.dumps({"worker": workers})
    coordinator = servers("coordinator", sqlite_journal, "--tasks", 2, *options).start()
    with (
        Program(coordinator.address, PEERS / "mirrored_job.py", 0, *workers) as first,
        Program(coordinator.address, PEERS / "mirrored_job.py", 1, *workers) as second,
    ):
        assert step(first, second) == [[3, 3]] * 2
        reports = events(sqlite_journal, pb.DevicesReported)
        assert [bool(report.devices) for report in reports] == [True, True]
        coordinator.kill()
        time.sleep(HEARTBEAT_TIMEOUT + 1)  # The outage itself.
        coordinator.start()
        assert step(first, second) == [[5, 5]] * 2
        assert not events(sqlite_journal, pb.TaskFailed)

        second.kill_all()
        wait_until(lambda: events(sqlite_journal, pb.TaskFailed))
        assert "worker/1 sent no heartbeat" in step(first)[0]
