"""The eager service, called as TensorFlow 2 calls it."""

import grpc
import numpy as np
import pytest
from ml_dtypes import bfloat16

from runtime.graphs.eager import methods
from runtime.sessions import Code, Session, WorkerClient
from runtime.tools.crashtest.stock_task import StockTask
from runtime.tools.crashtest.workloads.relayed import Trainer
from runtime.wire.pb import eager_pb2 as pb
from runtime.wire.pb import graphs_journal_pb2 as journal_pb
from runtime.worker.state import MACHINE
from tests.sessions.support import STREAM, fails
from tests.support.commands import perdure, refusal
from tests.support.journals import events_of, reading, state_of
from tests.support.servers import server_maker
from tests.support.waiting import wait_until

ONES = np.ones(3, np.float32)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eager")
    with server_maker(folder) as make:
        worker = make("worker", folder / "journal.db").start()
        relay = make("relay", "", "--worker", worker.address).start()
        yield {
            "direct": worker.address,
            "relayed": relay.address,
            "journal": str(folder / "journal.db"),
        }


@pytest.fixture(params=["direct", "relayed"])
def address(request, cluster):
    return cluster[request.param]


@pytest.fixture
def task(address):
    with StockTask() as task:
        task.connect(address)
        yield task


def owned(journal, context_id):
    variables = state_of(journal, STREAM, MACHINE).graphs.variables
    return [name.name for name in variables if name.session == methods.session_of(context_id)]


def keep_alive(task, context_id):
    return task.call(methods.KEEP_ALIVE, pb.ContextRequest(context_id=context_id)).context_view_id


def test_a_read_keeps_its_value_and_is_not_journaled_twice(task, cluster):
    table = task.variable(np.arange(50_000.0).reshape(-1, 2))
    row = task.put(np.array([1]))
    task.op("ResourceScatterAdd", table, row, task.put(np.array([[5.0, 5.0]])))
    read = task.op("ReadVariableOp", table)
    assert events_of(cluster["journal"], STREAM, MACHINE)[-1].ByteSize() < 500
    task.op("ResourceScatterAdd", table, row, task.put(np.array([[5.0, 5.0]])))
    assert (task.get(read)[1].tolist(), task.read(table)[1].tolist()) == ([7, 8], [12, 13])


def test_a_variable_goes_with_its_last_handle_unless_it_has_a_name(task, cluster):
    first = task.variable(ONES, debug_name="unnamed")
    second = task.op("Identity", first)
    task.release(first)
    assert owned(cluster["journal"], task.context_id) == ["unnamed"]
    assert task.read(second).tolist() == [1, 1, 1]
    task.release(second)
    assert owned(cluster["journal"], task.context_id) == []
    with fails(Code.INVALID_ARGUMENT, "holds no tensor"):
        task.read(second)

    task.release(task.variable(np.array([1.5, -2], bfloat16), shared_name="named"))
    with Session(cluster["direct"]) as session:
        (named := session.variable("named", dtype=bfloat16)).add([1, 1])
        assert named.read().tolist() == [2.5, -1]


def test_an_op_that_we_lack_is_refused_when_it_would_run_and_nothing_is_applied(task):
    counter = task.variable(ONES)
    nodes = [
        task.node("read", "ReadVariableOp", "x"),
        task.node("add", "AssignAddVariableOp", "x", "read:value:0"),
        task.node("odd", "Digamma", "read:value:0"),
        task.node("out", "_Send", "odd:y:0"),
    ]
    task.register("lacking", ["x"], nodes)
    step, answer = task.begin("lacking", counter)
    for waiting in (
        answer.result,
        lambda: task.pull(step, "out"),
        lambda: task.op("Digamma", counter),
    ):
        with fails(Code.NOT_FOUND, "no kernel for 'Digamma'"):
            waiting()
    assert task.read(counter).tolist() == [1, 1, 1]
    task.enqueue(remove_function={"function_name": "lacking"})
    with fails(Code.NOT_FOUND, "no function 'lacking'"):
        task.begin("lacking", counter)[1].result()


def test_open_steps_read_counts_of_their_own_and_one_that_fails_leaves_none(task):
    trainer = Trainer(task, size=3)
    steps = []
    for count in (1, 2, 3):
        steps.append(task.begin("step", *trainer.variables))
        assert task.pull(steps[-1][0], "count") == count
    assert task.read(trainer.variables[1]) == 0
    for (step, _), gradient in zip(steps, ([1, 2, 3], [1], [10, 20, 30]), strict=True):
        task.offer(step, "gradient", np.array(gradient))
    assert [bool(answer.exception()) for _, answer in steps] == [False, True, False]
    assert [task.read(each).tolist() for each in trainer.variables] == [[11, 22, 33], 2]


def test_a_read_that_only_a_write_needs_sees_the_steps_before_it(task):
    """Keras 3 adds to a variable by assigning a sum."""
    total = task.variable(np.zeros((), np.int64))
    nodes = [
        task.node("read", "ReadVariableOp", "x"),
        task.node("ready", "Const", value=True),
        task.node("begun", "_Send", "ready:output:0"),
        task.node("more", "_Recv"),
        task.node("sum", "AddV2", "read:value:0", "more:tensor:0"),
        task.node("assign", "AssignVariableOp", "x", "sum:z:0"),
    ]
    task.register("add", ["x"], nodes)
    steps = [task.begin("add", total) for _ in range(2)]
    assert all(task.pull(step, "begun") for step, _ in steps)
    for step, answer in steps:
        task.offer(step, "more", np.int64(5))
        answer.result()
    assert task.read(total) == 10


def test_steps_that_overlap_each_count_although_their_worker_does_the_adding(task):
    """As with the `iterations` of Keras 3."""
    counter, weights = task.variable(np.zeros((), np.int64)), task.variable(ONES)
    nodes = [
        task.node("read", "ReadVariableOp", "n"),
        task.node("old", "_Send", "read:value:0"),
        task.node("new", "_Recv"),
        task.node("has_come", "_Send", "new:tensor:0"),
        task.node("assign", "AssignVariableOp", "n", "new:tensor:0"),
        task.node("gradient", "_Recv"),
        task.node("update", "AssignAddVariableOp", "w", "gradient:tensor:0"),
    ]
    task.register("count", ["n", "w"], nodes)
    steps = []
    for _ in range(3):
        step, answer = task.begin("count", counter, weights)
        task.offer(step, "new", task.pull(step, "old") + 1)
        task.pull(step, "has_come")
        steps.append((step, answer))
    assert task.read(counter) == 0
    for step, answer in reversed(steps):
        task.offer(step, "gradient", ONES)
        answer.result()
    assert task.read(counter) == 3


def test_a_step_with_large_tensors(task):
    trainer = Trainer(task, size=200_000)
    for _ in range(2):
        trainer.step(np.arange(200_000))
    trainer.check()


def test_a_stream_of_requests_is_answered_in_turn(task, address):
    variable, amount = task.variable(ONES), task.put(ONES)
    inputs = [{"remote_handle": {"op_id": each}} for each in (variable, amount)]
    add = {"operation": {"name": "AssignAddVariableOp", "op_inputs": inputs}}
    read = {"operation": {"id": 900, "name": "ReadVariableOp", "op_inputs": inputs[:1]}}
    requests = [
        pb.EnqueueRequest(context_id=task.context_id, queue=q) for q in ([add], [add, read])
    ]
    with grpc.insecure_channel(address) as channel:
        stream = channel.stream_stream(methods.STREAMING_ENQUEUE.path)
        answers = list(stream(request.SerializeToString() for request in requests))
    assert pb.EnqueueResponse.FromString(answers[1]).queue_response[1].shape[0].dim[0].size == 3
    assert task.get(900).tolist() == [3, 3, 3]


def test_a_context_is_updated_and_closed_by_its_views(task, cluster):
    task.variable(ONES)
    handle, ids = methods.session_of(task.context_id), {"context_id": task.context_id}
    jobs = [
        {"name": "ps", "tasks": {0: "127.0.0.1:1"}},
        {"name": "worker", "tasks": {4: "127.0.0.1:2"}},
    ]
    update = pb.UpdateContextRequest(
        **ids,
        context_view_id=1,
        server_def={"cluster": {"job": jobs}},
        cluster_device_attributes=[{"name": "/job:worker/replica:0/task:4/device:CPU:0"}],
    )
    task.call(methods.UPDATE_CONTEXT, update)
    task.call(methods.UPDATE_CONTEXT, pb.UpdateContextRequest(**ids, context_view_id=2))
    task.call(methods.CLOSE_CONTEXT, pb.CloseContextRequest(**ids, context_view_id=1))
    assert keep_alive(task, task.context_id) == 2
    with WorkerClient(cluster["direct"]) as client:
        assert client.get_session(handle).peers["/job:worker/replica:0/task:4"] == "127.0.0.1:2"
    task.call(methods.CLOSE_CONTEXT, pb.CloseContextRequest(**ids, context_view_id=2))
    with fails(Code.ABORTED, "was deleted"):
        keep_alive(task, task.context_id)
    assert owned(cluster["journal"], task.context_id) == []


def test_a_dead_chief_is_collected_by_its_successor_or_expires(cluster):
    with StockTask() as chief, StockTask() as neighbour:
        neighbour.connect(cluster["direct"], keep_alive=600)
        ids = []
        for _ in range(2):
            chief.connect(cluster["direct"], keep_alive=2)
            ids.append(chief.context_id)
            chief.variable(ONES)
        with fails(Code.ABORTED, "was collected"):
            keep_alive(chief, ids[0])
        assert owned(cluster["journal"], ids[0]) == []
        wait_until(lambda: not owned(cluster["journal"], ids[1]))
        with fails(Code.ABORTED, "expired after 2 s"):
            keep_alive(chief, ids[1])
        assert keep_alive(neighbour, neighbour.context_id) == 0


def test_snapshots_and_replay_agree_at_every_event_and_each_has_a_sentence(servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    with StockTask() as task:
        task.connect(server.address)
        trainer = Trainer(task, size=3)
        trainer.step(np.arange(3))
        trainer.check()
        task.op("RandomUniform", task.put(np.array([2])), dtype=np.float32, seed=5)
        task.release(trainer.variables[0])
        task.call(methods.CLOSE_CONTEXT, pb.CloseContextRequest(context_id=task.context_id))
    with reading(sqlite_journal, STREAM) as reader:
        last = reader.load(MACHINE)
        for position in range(1, last.head.position):
            then = reader.load(MACHINE, position)
            parts = (part.SerializeToString() for part in then.capture())
            restored = type(then).restore(MACHINE, then.head, parts)
            assert list(restored.capture()) == list(then.capture())
            restored.replay(reader.records(then.head))
            assert list(restored.capture()) == list(last.capture())
    left = last.state.graphs
    assert (left.variables, left.resources, left.draws, left.functions) == ({}, {}, {}, {})
    assert len(events_of(sqlite_journal, STREAM, MACHINE, journal_pb.HandleOpened)) == 2
    log = perdure("replay", "log", sqlite_journal).stdout
    assert all(words in log for words in ("Eager context", "Function", "as a copy of", "freed"))


def test_a_relay_serves_one_server():
    assert "one of --coordinator and --worker" in refusal("relay")
    both = "--worker=127.0.0.1:1", "--coordinator=127.0.0.1:2"
    assert "one of --coordinator and --worker" in refusal("relay", *both)
