"""The stock protocol's edges, call by call, with no TensorFlow."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from runtime.data import Dataset, StateError
from runtime.data.tfdata import methods
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as events
from runtime.wire.pb import stock_data_pb2 as pb
from runtime.wire.pb.core_pb2 import NodeDef
from tests.support.data import DataCluster
from tests.support.servers import free_address
from tests.support.waiting import wait_until

ONE = NodeDef(name="one", op="TensorDataset")


def program(*nodes):
    returned = NodeDef(name="out", op="_Retval", input=[nodes[0].name])
    return pb.Program(graph={"nodes": [*nodes, returned]}).SerializeToString()


class Stock:
    """Calls as a stock peer makes them: no header, and no retry."""

    def __init__(self, cluster):
        self._address = cluster.dispatcher.address

    def __call__(self, method, **fields):
        with grpc.insecure_channel(self._address) as channel:
            request = method.request(**fields).SerializeToString()
            return method.response.FromString(channel.unary_unary(method.path)(request, timeout=60))

    def code(self, method, **fields):
        try:
            self(method, **fields)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    def job(self, *nodes, sharding=pb.DYNAMIC, **settings):
        dataset = self(methods.REGISTER_DATASET, program=program(*nodes or [ONE])).dataset
        return self(methods.OPEN_JOB, dataset=dataset, mode={"sharding": sharding}, **settings).job

    def join(self, job):
        return self(methods.JOIN_ITERATION, job=job, repetition=1).client


def test_bad_requests_get_stocks_codes(cluster):
    call = Stock(cluster)
    call(methods.REGISTER_DATASET, dataset="taken", metadata={"cardinality": 1})
    cyclic = NodeDef(name="map", op="MapDataset", input=["map"])
    dangling = NodeDef(name="map", op="MapDataset", input=["nothing"])
    for method, fields, code in [
        (methods.GET_METADATA, {"dataset": "unknown"}, "NOT_FOUND"),
        (methods.GET_GRAPH, {"dataset": "unknown"}, "NOT_FOUND"),
        (methods.DISABLE_COMPRESSION, {"dataset": "unknown"}, "NOT_FOUND"),
        (methods.OPEN_JOB, {"dataset": "unknown"}, "NOT_FOUND"),
        (methods.JOIN_ITERATION, {"job": -1}, "NOT_FOUND"),
        (methods.CLIENT_HEARTBEAT, {"client": -1}, "NOT_FOUND"),
        (methods.RELEASE_CLIENT, {"client": 10**9}, "NOT_FOUND"),
        (methods.REGISTER_DATASET, {"dataset": "taken"}, "INVALID_ARGUMENT"),
        (methods.REGISTER_DATASET, {"program": b"\xff"}, "INVALID_ARGUMENT"),
        (methods.OPEN_JOB, {"dataset": "taken", "consumers": 0}, "INVALID_ARGUMENT"),
        (methods.JOIN_ITERATION, {"job": call.job(cyclic)}, "INVALID_ARGUMENT"),
        (methods.JOIN_ITERATION, {"job": call.job(dangling)}, "INVALID_ARGUMENT"),
        (methods.JOIN_ITERATION, {"job": call.job(sharding=pb.FILE)}, "NOT_FOUND"),
        (methods.WORKER_HEARTBEAT, {}, "INVALID_ARGUMENT"),
        (methods.WORKER_UPDATE, {"updates": [{"task": -5, "completed": True}]}, "OK"),
    ]:
        assert call.code(method, **fields) == code, (method.path, fields)
    assert call(methods.MAYBE_REMOVE_TASK, task=-1).removed
    assert call(methods.GET_VERSION).version == 9


def test_a_jobs_name_belongs_to_one_kind_of_client(cluster):
    Stock(cluster).job(name="theirs")
    with pytest.raises(StateError, match="belongs to stock clients"):
        list(cluster.loader(Dataset.range(1), job="theirs"))


def test_devices_are_blanked_and_the_rest_of_a_graph_is_kept(cluster):
    call = Stock(cluster)
    table = NodeDef(name="table", op="HashTableV2", device="/job:client")
    graph = pb.Program.Graph(nodes=[table], library={"functions": [{"nodes": [table]}]})
    graph.MergeFromString(versions := b"\x22\x02\x08\x07")
    sent = pb.Program(graph=graph).SerializeToString()
    got = call(methods.GET_GRAPH, dataset=call(methods.REGISTER_DATASET, program=sent).dataset)
    assert b"/job:client" not in got.program
    assert got.program.count(b"use_node_name_sharing") == 2
    assert versions in got.program


def test_idle_clients_and_iterations_are_collected_for_good(servers, sqlite_journal):
    options = "--job-timeout", 1, "--iteration-timeout", 2, "--deployment-mode", "remote"
    cluster = DataCluster(servers, sqlite_journal, *options, workers=0)
    call = Stock(cluster)
    waiting = call.join(call.job(sharding=pb.OFF, name="yet to read"))
    call.job(sharding=pb.OFF)
    for name, sharding in [("dynamic", pb.DYNAMIC), ("silent", pb.OFF)]:
        client = call.join(call.job(sharding=sharding, name=name))
        assert call(methods.CLIENT_HEARTBEAT, client=client).deployment_mode == 2
    wait_until(lambda: len(cluster.state().sharing) == 2 and len(cluster.state().jobs) == 3)
    assert list(cluster.state().readers) == [waiting]
    cluster.dispatcher.arguments += ["--collect-dynamic"]
    cluster.dispatcher.start()
    assert call.code(methods.CLIENT_HEARTBEAT, client=client) == "NOT_FOUND"
    wait_until(lambda: not cluster.state().sharing)
    assert {e.outcome for e in cluster.events(events.IterationClosed)} == {data.OUTCOME_STOPPED}


def test_only_listed_workers_are_taken(servers, sqlite_journal):
    listed = free_address()
    options = "--worker-addresses", f"localhost, {listed}", "--worker-timeout", 3000
    call = Stock(DataCluster(servers, sqlite_journal, *options, workers=0))
    call.join(call.job(sharding=pb.DATA))
    (task,) = call(methods.WORKER_HEARTBEAT, address=listed).new_tasks
    assert (task.shard, task.shards) == (1, 2)
    assert call.code(methods.WORKER_HEARTBEAT, address=free_address()) == "FAILED_PRECONDITION"
    assert [worker.address for worker in call(methods.GET_WORKERS).workers] == [listed]


def test_several_sources_are_dropped_with_a_warning(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 3000, workers=0)
    call, worker = Stock(cluster), free_address()
    call.join(call.job(NodeDef(name="zip", op="ZipDataset", input=["one", "one"]), ONE))
    (task,) = call(methods.WORKER_HEARTBEAT, address=worker).new_tasks
    call(methods.GET_SPLIT, task=task.task, source=1)
    assert call.code(methods.GET_SPLIT, task=task.task, source=2) == "INVALID_ARGUMENT"
    (fresh,) = call(methods.WORKER_HEARTBEAT, address=worker).new_tasks  # As after a restart.
    assert call(methods.GET_SPLIT, task=fresh.task, source=1).end_of_splits
    (orphaned,) = cluster.events(events.SplitsOrphaned)
    assert (orphaned.reissued, orphaned.splits) == (False, [events.SplitRange(source=1, stop=1)])
    assert "several sources" in cluster.dispatcher.log.read_text()


def test_a_task_leaves_only_when_all_consumers_ask_in_one_round(servers, sqlite_journal):
    call = Stock(DataCluster(servers, sqlite_journal, "--worker-timeout", 3000, workers=0))
    call(methods.WORKER_HEARTBEAT, address=free_address())
    client = call.join(call.job(sharding=pb.OFF, name="paired", consumers=2))
    (task,) = call(methods.CLIENT_HEARTBEAT, client=client).tasks
    with ThreadPoolExecutor() as pool:

        def ask(consumer, at):
            return pool.submit(
                call, methods.MAYBE_REMOVE_TASK, task=task.task, consumer=consumer, round=at
            )

        ahead, behind = ask(1, 8), ask(0, 7)
        assert not behind.result().removed
        assert (ask(0, 8).result().removed, ahead.result().removed) == (True, True)
    assert call(methods.CLIENT_HEARTBEAT, client=client).tasks == []


def test_a_busy_database_and_a_lost_lease_give_codes_that_stock_retries(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--lease", 1, workers=0)
    call = Stock(cluster)
    with closing(sqlite3.connect(sqlite_journal, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert wait_until(lambda: {call.code(methods.GET_VERSION)} - {"OK"}) == {"UNAVAILABLE"}
        assert call.code(methods.REGISTER_DATASET) == "UNAVAILABLE"
    wait_until(lambda: call.code(methods.REGISTER_DATASET) == "OK")
