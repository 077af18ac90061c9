"""What a dispatcher keeps after its readers have left, and how that is bounded and freed."""

import numpy as np
import pytest

from eventstore.status import Code, StatusError
from runtime.data import Dataset, Loader, register
from runtime.data.dispatcher.decide import readers, storage
from runtime.data.dispatcher.state import MACHINE
from runtime.data.tfdata.decide import clients, datasets
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock
from runtime.wire.pb.data_worker_events_pb2 import DatasetStored
from tests.sessions.support import fails
from tests.support.commands import perdure, refusal
from tests.support.data import DataCluster, flat
from tests.support.journals import events_of
from tests.support.machines import PureHost
from tests.support.waiting import wait_until

MIB = 1 << 20
EVALUATION = Dataset.from_indexable(np.arange(MIB // 8).reshape(8, -1)).map(len)


def test_a_large_pipeline_is_journaled_once_for_all_its_loaders(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 6, workers=1)
    for _ in range(3):
        with cluster.loader(EVALUATION, 8) as loader:
            assert flat(loader) == [MIB // 64] * 8
        wait_until(lambda: not (cluster.state().readers or cluster.state().tasks))
    assert len(cluster.events(pb.DatasetRegistered)) == 1
    assert len(cluster.worker_events(kind=DatasetStored)) == 1


def test_one_that_a_loaders_own_workers_read_is_only_described(sqlite_journal):
    with Loader(EVALUATION, batch_size=8, num_workers=1, journal=sqlite_journal) as loader:
        assert flat(loader) == [MIB // 64] * 8
    (event,) = events_of(sqlite_journal, "dispatcher", MACHINE, pb.DatasetRegistered)
    assert event.ByteSize() < 200


class Dispatcher(PureHost):
    def __init__(self, limit=None):
        super().__init__(MACHINE)
        self.limit = limit

    def ask(self, rule, request):
        return self.execute(storage.capped(self.limit, rule), request)

    def open(self, name, size):
        request = data.OpenReaderRequest(
            info=data.ReaderInfo(job=name, dataset=name, key=1),
            world_size=1,
            definition=data.DatasetDef(dataset=name, program=bytes(size)),
        )
        return self.ask(readers.open_reader, request).reader

    def close(self, reader):
        self.ask(readers.close_reader, data.CloseReaderRequest(reader=reader))

    def commit(self, reader, size):
        self.ask(readers.commit, data.CommitRequest(reader=reader, state="x" * size))


def test_the_cache_drops_its_oldest_and_holds_nothing_small(monkeypatch):
    monkeypatch.setattr(storage, "CACHE_BYTES", 5 * MIB // 2)
    dispatcher = Dispatcher()
    dispatcher.open("in use", MIB)
    for name, size in {"a": MIB, "b": MIB, "small": 100, "c": MIB}.items():
        dispatcher.close(dispatcher.open(name, size))
    assert list(dispatcher.state.datasets) == ["in use", "b", "c"]
    dispatcher.assert_replay_agrees()


def test_a_cap_evicts_the_cache_refuses_growth_and_lets_running_jobs_go_on():
    dispatcher = Dispatcher(limit=3 * MIB)
    dispatcher.close(dispatcher.open("cached", MIB))
    running = dispatcher.open("running", MIB)
    dispatcher.commit(running, 100)
    late = dispatcher.open("late", MIB)
    assert list(dispatcher.state.datasets) == ["running", "late"]
    with fails(Code.RESOURCE_EXHAUSTED, "--max-stored-bytes"):
        dispatcher.open("refused", MIB)
    dispatcher.limit = 1  # As for a journal that was past the cap before it was set.
    dispatcher.commit(running, 200)
    with fails(Code.RESOURCE_EXHAUSTED, "perdure delete"):
        dispatcher.commit(late, 100)
    assert dispatcher.state.committed_bytes == 200
    dispatcher.snapshot()
    dispatcher.close(running)
    dispatcher.ask(storage.delete, data.DeleteRequest(job="running"))
    assert dispatcher.state.committed_bytes == 0
    dispatcher.assert_replay_agrees()


def test_a_stock_job_goes_before_its_dataset():
    dispatcher, graph = Dispatcher(), data.StockDataset(is_graph=True)
    dispatcher.ask(datasets.register, data.DatasetDef(dataset="d", stock=graph))
    dispatcher.ask(clients.open_job, stock.JobRequest(dataset="d", name="j"))
    with fails(Code.FAILED_PRECONDITION, "belongs to job 'j'"):
        dispatcher.ask(storage.delete, data.DeleteRequest(dataset="d"))
    for target in ({"job": "j"}, {"dataset": "d"}):
        dispatcher.ask(storage.delete, data.DeleteRequest(**target))
    assert dispatcher.state.jobs == dispatcher.state.datasets == dispatcher.state.job_names == {}
    dispatcher.assert_replay_agrees()


def test_deleting_from_the_command_line(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--max-stored-bytes", "1MB", workers=0)
    where = "--dispatcher", cluster.dispatcher.address
    with pytest.raises(StatusError, match="--max-stored-bytes"):
        register(EVALUATION, dispatcher=cluster.dispatcher.address)
    dataset = register(Dataset.range(3), dispatcher=cluster.dispatcher.address)
    with cluster.loader(Dataset.range(3), job="old run") as loader:
        loader.commit()
        assert "is being read" in refusal("delete", "job", "old run", *where)
    wait_until(lambda: not cluster.state().readers)
    assert perdure("delete", "job", "old run", *where).stdout == "deleted job 'old run'\n"
    assert perdure("delete", "dataset", dataset, *where).returncode == 0
    assert "there is no job 'old run'" in refusal("delete", "job", "old run", *where)
    assert cluster.state().jobs == cluster.state().datasets == {}
    assert "was deleted with its commits" in perdure("replay", "log", sqlite_journal).stdout
