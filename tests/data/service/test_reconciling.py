"""The dispatcher and its workers, call by call, on real processes."""

import logging
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import grpc
import pytest

from eventstore.status import StatusError
from runtime.data import Dataset, Loader, methods
from runtime.wire.addresses import parse_addresses
from runtime.wire.client.peer import Peer
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as worker_pb
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.support.data import DataCluster, flat, take
from tests.support.marks import slow_on
from tests.support.processes import children
from tests.support.servers import free_address
from tests.support.waiting import wait_until

LONG = Dataset.range(30_000).shuffle(seed=1)


def call(server, method, request):
    with closing(Peer("server", parse_addresses(server.address), timeout=30)) as peer:
        return peer.call(method, request)


def tasks_of(worker):
    return call(worker, methods.GET_WORKER_TASKS, data.GetWorkerTasksRequest())


def read_status(worker, task, key):
    with grpc.insecure_channel(worker.address) as channel:
        request = data.ReadRequest(task=task, key=key, span=data.Span(end_offset=1))
        frames = channel.unary_stream(methods.READ.path)(request.SerializeToString())
        try:
            list(frames)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def test_a_task_is_listed_finishes_once_and_stays_finished(servers, sqlite_journal):
    # Heartbeats are minutes apart, so all that follows is done by pushes.
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 3000, workers=1)
    (worker,) = cluster.workers
    assert children(worker.pid) == []  # Nothing is built before the first read.
    with cluster.loader(LONG, 100, prefetch_bytes=1) as loader:
        take(loader, 1)
        (task,) = tasks_of(worker).running
        assert read_status(worker, task.task, task.key) == "OK"
        assert read_status(worker, task.task + 1, task.key) == "UNAVAILABLE"
        assert read_status(worker, task.task, task.key ^ 1) == "UNAVAILABLE"
        assert len(list(loader)) == 299
        wait_until(lambda: cluster.worker_events(kind=worker_pb.CompletionReported))
    worker.start()
    listed = tasks_of(worker)
    assert (listed.running, listed.finished, listed.unreported) == ([], [task], [])
    assert read_status(worker, task.task, task.key) == "OUT_OF_RANGE"
    assert cluster.state().tasks_completed == 1


def test_tasks_come_by_heartbeat_when_pushes_cannot_reach_the_worker(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    addresses = "--advertise", free_address(), "--transfer-address", "localhost:0"
    options = "--dispatcher", cluster.dispatcher.address, *addresses
    worker = servers("data-worker", sqlite_journal, *options).start()
    with cluster.loader(Dataset.range(100)) as loader:
        assert list(loader) == list(range(100))
    wait_until(lambda: cluster.state().tasks_completed == 1)
    (registered,) = cluster.events(pb.WorkerRegistered)
    assert registered.info.transfer_address == worker.address.replace("127.0.0.1", "localhost")


def test_an_unknown_task_in_a_report_blocks_nothing_and_a_nameless_worker_is_refused(cluster):
    info = next(iter(cluster.state().workers.values())).info
    report = data.WorkerHeartbeatRequest(worker=info, tasks=[10**9], completed=[10**9 + 1])
    assert call(cluster.dispatcher, methods.WORKER_HEARTBEAT, report).tasks_to_drop == [10**9]
    with pytest.raises(StatusError, match="INVALID_ARGUMENT: the heartbeat's worker"):
        call(cluster.dispatcher, methods.WORKER_HEARTBEAT, data.WorkerHeartbeatRequest())


def test_processes_may_start_in_any_order(servers, sqlite_journal):
    address = free_address()
    with Loader(LONG, batch_size=100, dispatcher=address) as loader, ThreadPoolExecutor() as pool:
        reading = pool.submit(flat, loader)
        worker = servers("data-worker", sqlite_journal, "--dispatcher", address).start()
        wait_until(lambda: f"waiting for the dispatcher at {address}" in worker.log.read_text())
        servers("dispatcher", sqlite_journal, listen=address).start()
        assert reading.result(120) == list(LONG)


def test_a_loader_says_what_it_waits_for_and_gives_up(servers, sqlite_journal, caplog):
    address = free_address()
    with (
        Loader(LONG, batch_size=1, dispatcher=address, timeout=1) as loader,
        pytest.raises(TimeoutError, match=f"the dispatcher at {address}: nothing accepts"),
    ):
        next(iter(loader))
    cluster = DataCluster(servers, sqlite_journal, workers=0)
    with cluster.loader(LONG, timeout=5) as loader:
        with pytest.raises(TimeoutError, match=r"a data worker.*has none"):
            next(iter(loader))
        assert "perdure data-worker --dispatcher" in caplog.text
        cluster.add_workers(1)

        def first_element():  # A busy machine may take longer than that to start a runner.
            with suppress(TimeoutError):
                return take(loader, 1)

        assert wait_until(first_element) + take(loader, 4) == take(LONG, 5)


@slow_on("postgres")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_worker_that_stays_away_loses_its_work_and_the_epoch_ends(servers, journal, how):
    cluster = DataCluster(servers, journal, "--worker-timeout", 3)
    with cluster.loader(LONG, 100, prefetch_bytes=1 << 18) as loader:
        batches = take(loader, 5)
        cluster.workers[0].send(how)
        assert flat([*batches, *loader]) == list(LONG)
        wait_until(lambda: "data-worker/0" in [e.name for e in cluster.events(pb.WorkerLost)])
    assert any(event.moved_from_task for event in cluster.events(pb.SplitsAssigned))
    if how is signal.SIGSTOP:  # It wakes to find its task gone, and is taken back.
        cluster.workers[0].send(signal.SIGCONT)
        wait_until(lambda: cluster.worker_events(kind=worker_pb.TaskDropped))
        assert len(cluster.state().workers) == 2


def test_a_worker_that_joins_is_used_and_one_that_leaves_is_not_waited_for(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 3000, workers=1)
    with cluster.loader(LONG, 100, prefetch_bytes=1 << 18) as loader:
        batches = take(loader, 5)
        cluster.add_workers(1)
        assert cluster.workers[0].stop() == 0
        assert flat([*batches, *loader]) == list(LONG)


def test_an_abandoned_job_is_collected_and_a_loader_that_wakes_goes_on(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--job-timeout", 1, workers=1)
    with cluster.loader(LONG, 100, job="asleep", prefetch_bytes=1 << 18) as loader:
        batches = take(loader, 5)
        with (
            loader._cursor.connection.dispatcher._reporting
        ):  # No heartbeats, as if it were frozen.
            wait_until(lambda: not cluster.state().jobs)
            wait_until(lambda: not cluster.worker_state().datasets)
            assert not cluster.worker_state().running
            wait_until(lambda: not children(cluster.workers[0].pid))
        assert flat([*batches, *loader]) == list(LONG)
    assert cluster.events(pb.ReaderClosed)[0].reason == pb.ReaderClosed.ABANDONED


@pytest.mark.parametrize("change", ["is a different journal", "was rewound"])
def test_another_history_is_reported_and_never_mixed_in(servers, tmp_path, caplog, change):
    journal, backup = tmp_path / "dispatcher.db", tmp_path / "backup.db"
    dispatcher = servers("dispatcher", journal).start()
    worker = servers("data-worker", tmp_path / "worker.db", "--dispatcher", dispatcher.address)
    worker.start()
    options = {"batch_size": 100, "dispatcher": dispatcher.address, "prefetch_bytes": 1 << 18}
    with Loader(LONG, job="j", **options) as earlier:  # Its seat is no obstacle after a rewind.
        earlier.commit()
    if change == "was rewound":
        with closing(sqlite3.connect(journal)) as source, closing(sqlite3.connect(backup)) as copy:
            source.backup(copy)
    with Loader(LONG, job="j", **options) as loader, caplog.at_level(logging.WARNING):
        batches = take(loader, 5)
        dispatcher.kill()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{journal}{suffix}").unlink(missing_ok=True)
        if backup.exists():
            shutil.copy(backup, journal)
        dispatcher.start()
        # This one is given the very task id that the old history gave to the other.
        with Loader(Dataset.range(-300, 0), **options) as newcomer:
            assert flat(newcomer) == list(range(-300, 0))
        assert flat([*batches, *loader]) == list(LONG)
    assert change in caplog.text
    assert change in worker.log.read_text()
