"""An unchanged TensorFlow master opens, closes and collects sessions on our worker."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import pytest

from runtime.sessions import Code, WorkerClient
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb.worker_coordination_pb2 import CoordinationAgentStarted
from runtime.worker.state import MACHINE
from tests.sessions.support import cpu, fails, task
from tests.support.journals import events_of

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow") is None, reason="install the `peers` extra"
)


def play(scene, server):
    """Play a scene, and then kill the process, so that it cleans nothing up."""
    command = [sys.executable, Path(__file__).with_name("stock_master.py"), scene, server.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            line = process.stdout.readline()
        finally:
            process.kill()
    assert line, "stock TensorFlow failed: see its standard error"
    return json.loads(line)


def test_a_stock_master_opens_sessions_and_its_next_life_collects_them(servers, sqlite_journal):
    server = servers("worker", sqlite_journal, "--job", "ps").start()
    with WorkerClient(server.address) as client:
        (device,) = client.devices()

        saw = play("master", server)
        assert saw["static"][cpu("ps", 0)] == device.incarnation
        assert saw["propagated"][cpu("store", 5)] == device.incarnation
        static, propagated = sorted(client.list_sessions(), key=lambda session: session.isolated)
        assert (static.worker_name, static.borrows_devices) == (task("ps", 0), True)
        assert static.master_incarnation == saw["static"][cpu("chief", 0)]
        assert (propagated.worker_name, propagated.isolated) == (task("store", 5), True)
        assert propagated.peers[task("store", 5)] == server.address
        remote = {each.name: each.incarnation for each in propagated.remote_devices}
        assert remote[cpu("boss", 0)] == saw["propagated"][cpu("boss", 0)]

        server.start()
        assert play("master", server)["static"][cpu("ps", 0)] == device.incarnation
        for old in (static, propagated):
            with fails(Code.ABORTED, f"collected when its master '{old.master_task}' restarted"):
                client.get_session(old.handle)
        masters = sorted(session.master_task for session in client.list_sessions())
        assert masters == [task("boss", 0), task("chief", 0)]
    assert len(events_of(sqlite_journal, "worker/ps/0", MACHINE, pb.SessionDeleted)) == 2
    assert not events_of(sqlite_journal, "worker/ps/0", MACHINE, CoordinationAgentStarted)


def test_stock_classes_read_our_devices_statistics_and_error_payload(servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    saw = play("parse", server)
    with WorkerClient(server.address) as client:
        assert tuple(saw["device"]) == astuple(client.devices()[0])
    assert saw["payloads"] == [f"type.googleapis.com/{saw['restarted']}"]
    assert saw["stats"] == ["d", "n", 7, 2]
