"""Live sessions follow the journal. The manager runs in this process, so tests can hold them."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pytest

from eventstore.hosting.host import Host
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from runtime.cluster.config import DEFAULT_TASK, Placement
from runtime.cluster.spec import ClusterSpec
from runtime.graphs.execution.timeline import MAX_LOG_BYTES, StepLog
from runtime.graphs.service import GraphOptions
from runtime.sessions import Code, LogEntry, WorkerClient
from runtime.wire.addresses import Address
from runtime.wire.pb.core_pb2 import DeviceStepStats, NodeExecStats
from runtime.wire.server.access import Port
from runtime.wire.server.service import Ports, serve
from runtime.worker.service import SessionMgr
from runtime.worker.state import MACHINE
from tests.sessions.support import STREAM, fails, task


@pytest.fixture
def running(sqlite_journal):
    """Starts a worker, and gives its client and a function from handle to live session."""

    @contextmanager
    def start():
        managers, ready, stop = [], Future(), threading.Event()

        def make_manager(server):
            managers.append(
                SessionMgr(server, Placement(DEFAULT_TASK, ClusterSpec()), GraphOptions())
            )
            return managers[0]

        async def main(database):
            def announce(address):
                ready.set_result((address, asyncio.get_running_loop()))

            host = Host(MACHINE, SqlStore(database, STREAM, MACHINE.role))
            listen = Address("127.0.0.1", 0)
            serving = asyncio.create_task(serve(host, make_manager, Ports(Port(listen)), announce))
            await asyncio.to_thread(stop.wait)
            serving.cancel()
            await asyncio.wait([serving])

        def live(handle):
            return asyncio.run_coroutine_threadsafe(managers[0].session(handle), loop).result()

        with open_journal(Path(sqlite_journal)) as database:
            thread = threading.Thread(target=asyncio.run, args=[main(database)])
            thread.start()
            try:
                address, loop = ready.result(timeout=60)
                with WorkerClient(str(address)) as client:
                    yield client, live
            finally:
                stop.set()
                thread.join()

    return start


def stats(node):
    timing = NodeExecStats(node_name=node, all_start_micros=100, all_end_rel_micros=5)
    return DeviceStepStats(device="cpu", node_stats=[timing])


def test_logs_are_kept_while_logging_is_on_and_read_by_step(running):
    with running() as (client, live):
        client.create_session("present")
        live("present").log.record(1, stats("too early"))
        client.set_logging(True)
        client.create_session("future")
        for handle in ("", "present", "future"):
            live(handle).log.record(1, stats(f"in {handle!r}"))
        live("future").log.record(2, stats("second"))
        client.set_logging(False)
        live("future").log.record(1, stats("too late"))

        assert [e.node for e in client.get_logs(1)] == ["in ''", "in 'present'", "in 'future'"]
        second = LogEntry(device="cpu", node="second", start_micros=100, duration_micros=5)
        assert client.get_logs(2) == client.get_logs(2) == [second]
        client.clear_logs()
        assert client.get_logs(1) == client.get_logs(2) == []


@pytest.mark.parametrize("ending", ["deleted", "collected"])
def test_ending_a_session_frees_what_it_held(running, ending):
    with running() as (client, live):
        client.set_logging(True)
        client.create_session("s", master_task="m", master_incarnation=1)
        log, session = live("s").log, weakref.ref(live("s"))
        graphs = live("s").graphs
        log.record(1, stats("node"))
        if ending == "deleted":
            client.delete_session("s")
        else:
            client.create_session("t", master_task="m", master_incarnation=2)
        with fails(Code.ABORTED, f"was {ending}"):
            live("s")
        with fails(Code.ABORTED, f"was {ending}"):
            graphs.adopt(1)
        del graphs
        log.record(1, stats("from a step that is still running"))
        gc.collect()
        assert (session(), log.retrieve({1})) == (None, {})


def test_live_sessions_follow_updates_and_come_back_after_a_restart(running):
    with running() as (client, live):
        client.create_session("s")
        client.update_session("s", cluster={"ps": ["a:1"]})
        client.reset_defaults(cluster=None, job="renamed")
        client.set_logging(True)
        before = live("").definition, live("s").definition
        assert before[0].worker_name == task("renamed", 0)
        assert before[1].peers == {task("ps", 0): "a:1"}
    with running() as (client, live):
        assert (live("").definition, live("s").definition) == before
        assert live("s").log.enabled


def test_a_full_log_drops_its_oldest_step():
    log = StepLog(enabled=True)
    for step in range(4):
        log.record(step, stats("x" * (MAX_LOG_BYTES // 4)))
    assert list(log.retrieve({0, 1, 2, 3})) == [1, 2, 3]
