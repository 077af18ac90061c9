"""The calls about graphs, made as a stock master makes them, with good input and bad."""

import numpy as np
import pytest

from runtime.graphs import methods
from runtime.graphs.keys import WORKER_POSSIBLY_RESTARTED
from runtime.sessions import Code, Graph
from runtime.wire import tensors
from runtime.wire.calls import Method
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock
from runtime.worker.state import MACHINE
from tests.graphs.support import StockCaller
from tests.sessions.support import STREAM, cpu, fails
from tests.support.journals import events_of, state_of
from tests.support.waiting import wait_until


def counting(caller):
    """A graph, and a node of it that adds one to a new variable and reads it back."""
    graph = Graph()
    counter = graph.variable("counter", np.int32, shape=())
    caller.run(graph.op("AssignVariableOp", counter, 0))
    added = graph.op("AssignAddVariableOp", counter, 1)
    return graph, counter, graph.op("ReadVariableOp", counter, after=[added])


def edit(node, **fields):
    for name, value in fields.items():
        node.ClearField(name)
        node.MergeFrom(type(node)(**{name: value}))


@pytest.mark.parametrize(
    ("fields", "code", "match"),
    [
        ({"input": ["second"]}, Code.INVALID_ARGUMENT, "a cycle through node '(first|second)'"),
        ({"input": ["one", "^second"]}, Code.INVALID_ARGUMENT, "a cycle"),
        ({"input": ["absent"]}, Code.INVALID_ARGUMENT, "'absent' is not an output of any node"),
        ({"input": ["one:1"]}, Code.INVALID_ARGUMENT, "'one:1' is not an output"),
        ({"input": ["one:x"]}, Code.INVALID_ARGUMENT, "'one:x' is not an output"),
        ({"input": []}, Code.INVALID_ARGUMENT, "it has 0 inputs, and needs 1"),
        ({"name": "second"}, Code.INVALID_ARGUMENT, "a name of its own"),
        ({"op": "Conv2D"}, Code.NOT_FOUND, "no kernel for 'Conv2D'"),
        ({"op": "Cast"}, Code.INVALID_ARGUMENT, "lacks the attr 'DstT'"),
        ({"device": cpu("ps", 1)}, Code.INVALID_ARGUMENT, "it is placed on"),
        ({"device": ""}, Code.INVALID_ARGUMENT, "it is placed on ''"),
    ],
)
def test_a_bad_graph_is_refused_at_registration(caller, fields, code, match):
    graph = Graph()
    first = graph.op("Neg", graph.op("Const", value=1.0, name="one"), name="first")
    subgraph = caller.subgraph(graph.op("Neg", first, name="second"))
    edit(next(node for node in subgraph.graph_def.node if node.name == "first"), **fields)
    with fails(code, match):
        caller.register(subgraph)


@pytest.mark.parametrize(
    ("shape", "code"),
    [
        ((2**40,), Code.RESOURCE_EXHAUSTED),
        ((2**62, 2**62, 0), Code.RESOURCE_EXHAUSTED),
        ((-3,), Code.INVALID_ARGUMENT),
        ((1,) * 40, Code.INVALID_ARGUMENT),
        ((7,), Code.INVALID_ARGUMENT),
    ],
)
def test_a_tensor_cannot_declare_what_it_likes(caller, shape, code):
    graph = Graph()
    x = graph.placeholder("x")
    constant = caller.subgraph(graph.op("Const", value=1.0, name="constant"))
    request = caller.request(caller.register(caller.subgraph(x)), {x: 1.0})
    for tensor in (request.send[0].tensor, constant.graph_def.node[0].attr["value"].tensor):
        tensor.tensor_shape.CopyFrom(tensors.encode_shape(shape))
    with fails(code, "tensor|do not make"):
        caller.register(constant)
    with fails(code, "tensor|do not make"):
        caller.call(methods.RUN_GRAPH, request)


def test_feeds_and_fetches_must_be_the_graphs_own(caller):
    graph = Graph()
    x = graph.placeholder("x")
    subgraph = caller.register(caller.subgraph(-x))
    mistakes = {
        "needs a feed for 'x'": lambda request: request.ClearField("send"),
        "is fed twice": lambda request: request.send.append(request.send[0]),
        "no input 'y'": lambda request: edit(request.send[0], name=caller.key("y")),
        "no output 'y'": lambda request: request.recv_key.append(caller.key("y")),
        "not a rendezvous key": lambda request: request.recv_key.append("y"),
        "must be float32": lambda request: edit(request.send[0].tensor, dtype=3),
    }
    for match, spoil in mistakes.items():
        spoil(request := caller.request(subgraph, {x: 1.0}))
        with fails(Code.INVALID_ARGUMENT, match):
            caller.call(methods.RUN_GRAPH, request)
    reply = caller.call(
        methods.RUN_GRAPH, caller.request(subgraph, store_errors_in_response_body=True)
    )
    assert (reply.status_code, "needs a feed" in reply.status_error_message) == (3, True)


def test_unknown_sessions_graphs_and_calls(caller):
    subgraph = caller.register(caller.subgraph(Graph().constant(1)))
    with fails(Code.ABORTED, "is unknown") as caught:
        caller.call(methods.RUN_GRAPH, caller.request(subgraph, session_handle="absent"))
    assert WORKER_POSSIBLY_RESTARTED in caught.value.payloads
    with fails(Code.ABORTED, "session '' has no graph"):  # The default session serves this.
        caller.call(methods.RUN_GRAPH, caller.request(subgraph, create_worker_session_called=False))

    caller.call(methods.DEREGISTER_GRAPH, graph_handle=subgraph.handle, **caller.in_session)
    with fails(Code.ABORTED, "has no graph"):
        caller.call(methods.RUN_GRAPH, caller.request(subgraph))
    with fails(Code.ABORTED, "has no graph"):
        caller.call(methods.DEREGISTER_GRAPH, graph_handle=subgraph.handle, **caller.in_session)
    for name in ("Tracing", "RecvBuf", "CompleteGroup", "CompleteInstance", "GetStepSequence"):
        with fails(Code.UNIMPLEMENTED, f"does not serve .*{name}"):
            caller.call(
                Method(methods.STOCK + name, stock.GetStatusRequest, stock.GetStatusResponse)
            )


def test_a_tensor_waits_for_its_one_pull_which_may_come_first(caller):
    graph = Graph()
    untaken = graph.op("Switch", 1.0, True)
    sends = [graph.send([1.5], "live", to="chief"), graph.send(untaken, "dead", to="chief")]
    early = caller.pool.submit(caller.pull, 7, "live")
    caller.run(graph.op("NoOp", after=sends[:1]), step_id=7)
    assert tensors.decode(early.result().tensor).tolist() == [1.5]
    assert caller.pull(7, "live").tensor == early.result().tensor
    with fails(Code.ABORTED, "already been received"):
        caller.pull(7, "live", request_id=2)
    caller.call(methods.MARK_RECV_FINISHED, request_id=1)
    with fails(Code.ABORTED, "already been received"):
        caller.pull(7, "live")

    subgraph = caller.register(caller.subgraph(sends[1]))
    caller.call(methods.RUN_GRAPH, caller.request(subgraph, fetches=[], step_id=7))
    assert caller.pull(7, "dead", request_id=3).is_dead

    caller.call(methods.CLEANUP_GRAPH, step_id=7)
    with fails(Code.DEADLINE_EXCEEDED, "Deadline"):
        caller.pull(7, "dead", request_id=3, timeout=0.2)
    with fails(Code.INVALID_ARGUMENT, "not a rendezvous key"):
        caller.call(methods.RECV_TENSOR, rendezvous_key="live")
    caller.incarnation ^= 1
    with fails(Code.ABORTED, "not this worker's") as caught:
        caller.pull(7, "live")
    assert WORKER_POSSIBLY_RESTARTED in caught.value.payloads


def stalled(caller, step_id):
    """A run that has a write ready, and waits for a tensor that nothing sends."""
    graph, counter, counted = counting(caller)
    nodes = counted, graph.send(1, "begun", to="chief"), graph.receive("never", source="ps:0")
    request = caller.request(caller.register(caller.subgraph(*nodes)), step_id=step_id)
    stub = caller.channel.unary_unary(methods.RUN_GRAPH.path)
    run = stub.future(request.SerializeToString())
    caller.pull(step_id, "begun")
    return run, caller.pool.submit(caller.pull, step_id, "later", 2), counter


def test_a_cancelled_step_fails_its_pulls_and_changes_nothing(caller):
    run, pull, counter = stalled(caller, 8)
    assert caller.run(counter) == 0  # Others go on meanwhile.
    run.cancel()
    with fails(Code.CANCELLED, "caller cancelled"):
        pull.result()
    assert caller.run(counter) == 0


def test_deleting_a_session_cancels_its_steps_and_frees_its_state(servers, sqlite_journal):
    with StockCaller(servers("worker", sqlite_journal).start().address) as caller:
        run, _, _ = stalled(caller, 9)
        assert state_of(sqlite_journal, STREAM, MACHINE).graphs.variables
        caller.client.delete_session(caller.handle)
        assert "was deleted while this step ran" in run.exception().details()
    left = state_of(sqlite_journal, STREAM, MACHINE).graphs
    assert (left.variables, left.graphs, list(left.steps), left.graph_bytes) == ({}, {}, [], 0)


def test_orphaned_steps_and_partial_runs_expire(servers, sqlite_journal):
    server = servers("worker", sqlite_journal, "--step-timeout", 1).start()
    with StockCaller(server.address) as caller:
        graph = Graph()
        subgraph = caller.register(caller.subgraph(graph.placeholder("x")))
        request = caller.request(subgraph, fetches=[], is_partial=True)
        caller.call(methods.RUN_GRAPH, request)
        server.start()
        with fails(Code.ABORTED, "expired after 1 s"):
            caller.pull(1, "anything")
        (ended,) = wait_until(
            lambda: events_of(sqlite_journal, STREAM, MACHINE, pb.PartialRunEnded)
        )
        assert "expired" in ended.failure
        with fails(Code.INVALID_ARGUMENT, "has finished, failed or expired"):
            caller.call(methods.RUN_GRAPH, request)


def test_a_resent_step_is_answered_from_the_journal(servers, journal):
    server = servers("worker", journal).start()
    with StockCaller(server.address) as caller:
        graph, counter, counted = counting(caller)
        subgraph = caller.register(caller.subgraph(counted, graph.send(counted, "n", to="chief")))
        request = caller.request(subgraph)
        first = caller.call(methods.RUN_GRAPH, request)
        assert caller.call(methods.RUN_GRAPH, request) == first
        caller.call(methods.RUN_GRAPH, caller.request(subgraph))

        server.start()
        assert tensors.decode(caller.pull(request.step_id, "n").tensor) == 1
        assert caller.call(methods.RUN_GRAPH, request) == first

        caller.call(methods.CLEANUP_GRAPH, step_id=request.step_id)
        caller.call(methods.RUN_GRAPH, caller.request(subgraph))
        with fails(Code.ABORTED, "was not applied again"):
            caller.call(methods.RUN_GRAPH, request)
        assert caller.run(counter) == 3


def test_a_late_copy_of_an_early_call_does_not_run_a_partial_run_again(caller):
    graph, counter, counted = counting(caller)
    x = graph.placeholder("x")
    subgraph = caller.register(caller.subgraph(counted, x))
    first = caller.request(subgraph, fetches=[], is_partial=True)
    same_run = {"step_id": first.step_id, "is_partial": True}
    second = caller.request(subgraph, fetches=[counted], **same_run)
    last = caller.request(subgraph, {x: 2.0}, [x], is_last_partial_run=True, **same_run)
    for request in (first, second, last):
        caller.call(methods.RUN_GRAPH, request)
    caller.call(methods.CLEANUP_GRAPH, step_id=first.step_id)
    assert caller.run(counted) == 2  # With this commit, the run's record goes.
    for request in (first, second, last):
        with fails(Code.INVALID_ARGUMENT, "has finished"):
            caller.call(methods.RUN_GRAPH, request)
    assert caller.run(graph.op("ReadVariableOp", counter)) == 2


def test_a_finished_partial_run_answers_only_a_resend_of_its_last_call(caller):
    graph = Graph()
    x = graph.placeholder("x")
    subgraph = caller.register(caller.subgraph(-x))
    last = caller.request(subgraph, {x: 2.0}, is_partial=True, is_last_partial_run=True)
    first = caller.call(methods.RUN_GRAPH, last)
    assert tensors.decode(first.recv[0].tensor) == -2
    assert caller.call(methods.RUN_GRAPH, last) == first
    last.request_id += 1
    with fails(Code.INVALID_ARGUMENT, "has finished"):
        caller.call(methods.RUN_GRAPH, last)


def test_a_save_in_fast_mode_keeps_the_answer_to_a_partial_runs_last_call(servers, sqlite_journal):
    server = servers("worker", sqlite_journal, "--save-variables-every", 1000).start()
    graph, step = Graph(), {"step_id": 7, "is_partial": True}
    a, b = graph.placeholder("a"), graph.placeholder("b")
    added = graph.op("AssignAdd", graph.variable("total"), a)
    product = added * b
    with StockCaller(server.address) as caller:
        caller.run(graph.op("Assign", graph.variable("total"), 1.0))
        subgraph = caller.register(caller.subgraph(added, product))
        caller.call(methods.RUN_GRAPH, caller.request(subgraph, {a: 2}, [added], **step))
        last = caller.request(subgraph, {b: 4}, [product], is_last_partial_run=True, **step)
        answer = caller.call(methods.RUN_GRAPH, last)
        assert server.stop() == 0
        server.start()
        assert caller.call(methods.RUN_GRAPH, last) == answer
        assert caller.run(graph.variable("total")) == 3
