"""Coordination that workers start for their sessions."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from eventstore.databases.location import parse_location
from eventstore.hosting.host import Host
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from runtime.cluster.config import Placement
from runtime.cluster.spec import ClusterSpec
from runtime.coordination import Agent, Code, Config, StatusError, Task, methods
from runtime.graphs.service import GraphOptions
from runtime.sessions import WorkerClient
from runtime.wire.addresses import parse_address
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.coordination_pb2 import KeyRequest
from runtime.wire.pb.core_pb2 import ServerDef
from runtime.wire.pb.sessions_journal_pb2 import Defaults, WorkerConfigured
from runtime.wire.pb.worker_pb2 import CreateWorkerSessionRequest
from runtime.wire.server.access import Port
from runtime.wire.server.service import Ports, serve
from runtime.worker import decide
from runtime.worker.service import SessionMgr
from runtime.worker.state import MACHINE
from tests.coordination.support import Wire
from tests.sessions.support import fails
from tests.support.coordination import attempt_in, events
from tests.support.machines import PureHost
from tests.support.marks import slow_on
from tests.support.servers import free_address
from tests.support.waiting import wait_until

W0, W1, W2 = (Task("worker", index) for index in range(3))
STREAM = "coordinator/worker/0"


def create_request(handle, config, cluster, task):
    server_def = ServerDef.FromString(config.server_def(cluster, task))
    return CreateWorkerSessionRequest(session_handle=handle, server_def=server_def)


@contextmanager
def managing(journal, task, address, **options):
    """A worker in this process: its manager, and a way to await the manager's calls."""
    managers, ready, stop = [], Future(), threading.Event()

    def make(server):
        managers.append(
            SessionMgr(server, Placement(task, ClusterSpec()), GraphOptions(), **options)
        )
        return managers[0]

    async def main(database):
        loop = asyncio.get_running_loop()
        host = Host(MACHINE, SqlStore(database, f"worker/{task.job}/{task.index}", MACHINE.role))
        serving = asyncio.create_task(
            serve(host, make, Ports(Port(parse_address(address))), lambda _: ready.set_result(loop))
        )
        await asyncio.to_thread(stop.wait)
        serving.cancel()
        await asyncio.wait([serving])

    with open_journal(parse_location(journal)) as database:
        thread = threading.Thread(target=asyncio.run, args=[main(database)])
        thread.start()
        try:
            loop = ready.result(timeout=60)
            yield managers[0], lambda call: asyncio.run_coroutine_threadsafe(call, loop).result()
        finally:
            stop.set()
            thread.join()


def assert_leads_nothing(address):
    with Wire(address) as call, fails(Code.UNAVAILABLE, "does not lead"):
        call(methods.TRY_GET, KeyRequest(key="k"))


def test_the_manager_hands_out_an_agent_with_the_creates_callback_and_restores_it(
    sqlite_journal, pool
):
    address, heard, heard_later = free_address(), [], []
    cluster, config = {"worker": [address, free_address()]}, Config(leader=W0)
    with Agent() as peer:
        peer.initialize("worker", 1, config, address)
        with managing(sqlite_journal, W0, address) as (manager, run):
            run(manager.create_session(create_request("stock", Config(), cluster, W0)))
            assert manager.coordination_agent is None
            assert_leads_nothing(address)

            request = create_request("first", config, cluster, W0)
            run(manager.create_session(request, on_coordination_error=heard.append))
            agent = manager.coordination_agent
            run(manager.create_session(create_request("second", config, cluster, W0)))
            assert manager.coordination_agent is agent
            agent.connect(), peer.connect()
            passing = pool.submit(peer.barrier, "b", timeout=60)
            agent.barrier("b", timeout=60), passing.result()
            peer.report_error(StatusError(Code.DATA_LOSS, "NaN"))
            assert wait_until(lambda: heard)[0].code is Code.DATA_LOSS
            peer.reset(), peer.connect()

        options = {"on_coordination_error": heard_later.append}
        with managing(sqlite_journal, W0, address, **options) as (manager, run):
            agent = manager.coordination_agent
            agent.connect()
            with fails(Code.DEADLINE_EXCEEDED, "round 1"):  # And not round 0's answer.
                agent.barrier("b", timeout=0)
            peer.report_error(StatusError(Code.INTERNAL, "again"))
            assert wait_until(lambda: heard_later)[0].code is Code.INTERNAL

            run(manager.teardown_coordination_agent())
            assert manager.coordination_agent is None
            assert peer.roster().tasks[W0].state == "disconnected"
            run(manager.teardown_coordination_service())
            assert_leads_nothing(address)
        peer.close()
    with managing(sqlite_journal, W0, address) as (manager, run):
        assert manager.coordination_agent is None
        assert_leads_nothing(address)
    assert len(heard) == 1


@slow_on("sqlite")
def test_workers_that_are_killed_carry_on_as_the_same_tasks(servers, journal):
    workers = [servers("worker", journal, "--task", index).start() for index in range(2)]
    cluster = {"worker": [*(worker.address for worker in workers), free_address()]}
    config = Config(leader=W0, heartbeat_timeout=20)

    def create(handle):
        for index in (1, 0):  # The leader last, so that the other has to wait for it.
            with WorkerClient(workers[index].address) as client:
                client.create_session(
                    handle, cluster=cluster, job="worker", task=index, coordination=config
                )

    def states():
        return [status.state for status in observer.roster().tasks.values()]

    create("first")
    with Agent() as observer:
        observer.initialize("worker", 2, config, workers[0].address)
        observer.connect()
        observer.insert("k", "v")
        wait_until(lambda: states() == ["connected"] * 3)
        assert_leads_nothing(workers[1].address)
        before = observer.roster()
        for worker in workers:
            worker.start()
        assert (observer.get("k"), observer.increment("n"), observer.roster()) == (b"v", 1, before)

        def disconnects(index):  # Only an agent that has reconnected can say so.
            with WorkerClient(workers[index].address) as client:
                client.teardown_coordination_agent()
            return states()[index] == "disconnected"

        assert disconnects(1)
        assert disconnects(0)
    with WorkerClient(workers[0].address) as client:
        client.teardown_coordination_service()
    assert_leads_nothing(workers[0].address)

    create("second")
    wait_until(lambda: len(events(journal, pb.TaskRegistered, STREAM)) == 5)
    attempt = attempt_in(journal, STREAM)
    assert (attempt.opened.number, attempt.keys.values) == (2, {})
    assert not events(journal, pb.TaskFailed, STREAM)


def test_a_config_that_cannot_be_followed_creates_nothing(servers, sqlite_journal):
    worker = servers("worker", sqlite_journal).start()
    with WorkerClient(worker.address) as client:
        for config, said in (
            (Config(leader=W1), "not in the cluster"),
            (Config(), "needs a leader"),
        ):
            with fails(Code.INVALID_ARGUMENT, said):
                client.create_session(
                    "s", cluster={"worker": [worker.address]}, job="worker", coordination=config
                )
        assert client.list_sessions() == []


def test_snapshots_keep_both_halves():
    worker = PureHost(MACHINE)
    defaults = Defaults(worker_name=str(W0))
    worker.execute(decide.configure, WorkerConfigured(defaults=defaults))
    request = create_request("s", Config(leader=W0), {"worker": ["host:1"]}, W0)
    worker.execute(decide.create_session, request)
    worker.snapshot()
    assert [field.name for field, _ in worker.state.coordination.ListFields()] == [
        "service",
        "agent",
    ]
    worker.assert_replay_agrees()
