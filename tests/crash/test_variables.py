"""Our own client, with no error handling, against workers that are killed."""

import json
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runtime.graphs.commit.committer import INLINE_BYTES
from runtime.graphs.variables.tables import Name
from runtime.sessions import SGD, Code, Graph, Session, WorkerClient
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.worker.state import MACHINE
from tests.crash.test_worker import assert_verifies
from tests.sessions.support import STREAM, fails, handles
from tests.support.commands import perdure
from tests.support.journals import events_of, state_of
from tests.support.marks import slow, slow_on
from tests.support.waiting import wait_until


def train(session, losses, keep_going):
    """Two layers, with all of the arithmetic on the worker."""
    draw, graph = np.random.default_rng(0), Graph()
    stored = [
        session.variable(name, draw.normal(size=shape) / 3, dtype=np.float32)
        for name, shape in (("hidden", (8, 12)), ("out", (12, 3)))
    ]
    first, second = (graph.variable(variable.name) for variable in stored)
    x, labels = graph.placeholder("x"), graph.placeholder("labels", np.int64)
    hidden = graph.op("Relu", x @ first)
    loss = graph.op("SparseSoftmaxCrossEntropyWithLogits", hidden @ second, labels)
    back = graph.op(
        "ReluGrad", graph.op("MatMul", loss.output(1), second, transpose_b=True), hidden
    )
    gradients = [
        graph.op("MatMul", x, back, transpose_a=True),
        graph.op("MatMul", hidden, loss.output(1), transpose_a=True),
    ]
    updates = [
        graph.op("ResourceApplyGradientDescent", variable, 2**-7, gradient)
        for variable, gradient in zip((first, second), gradients, strict=True)
    ]
    while keep_going():
        feeds = {x: draw.normal(size=(16, 8)), labels: draw.integers(3, size=16)}
        losses.append(session.run([loss, *updates], feeds)[0].tobytes())
    return [variable.read().tobytes() for variable in stored]


@pytest.mark.parametrize(("database", "kills"), [slow("sqlite", 25), ("postgres", 5)])
def test_training_through_kills_matches_an_undisturbed_run(request, servers, database, kills):
    journal = request.getfixturevalue(f"{database}_journal")
    server, moments = servers("worker", journal).start(), random.Random(1)
    losses, expected, stop = [], [], threading.Event()
    with Session(server.address) as session, ThreadPoolExecutor() as pool:
        weights = pool.submit(train, session, losses, lambda: not stop.is_set())
        try:
            for _ in range(kills):
                goal = len(losses) + moments.randrange(1, 20)
                wait_until(lambda goal=goal: len(losses) >= goal or weights.done(), "more steps")
                server.start()
        finally:
            stop.set()
        weights.result()
    with Session(server.address, isolated=True) as session:
        assert train(session, expected, lambda: len(expected) < len(losses)) == weights.result()
    assert losses == expected
    assert_verifies(journal)


def through_a_crash(server, point, call, while_down=lambda: None):
    server.start({"PERDURE_CRASH_AT": point})  # The start itself is the first commit.
    with ThreadPoolExecutor() as pool:
        result = pool.submit(call)
        assert server.wait(60) == -signal.SIGKILL
        while_down()
        server.start()
        return result.result()


def journaled(journal, *names):
    variables = state_of(journal, STREAM, MACHINE).graphs.variables
    return [variables[Name(name)].array.tolist() for name in names]


@pytest.mark.parametrize(("point", "left"), [("before-commit", 1), ("before-reply", 2)])
def test_a_steps_writes_commit_together_and_once(servers, sqlite_journal, point, left):
    server, graph = servers("worker", sqlite_journal).start(), Graph()
    with Session(server.address) as session:
        both = [graph.op("AssignAdd", graph.variable(name), 1.0) for name in "ab"]
        session.variable("a", 0.0), session.variable("b", 0.0), session.run(both)

        def check():
            assert journaled(sqlite_journal, "a", "b") == [left, left]

        assert through_a_crash(server, f"{point}:2", lambda: session.run(both), check) == [2, 2]
        assert session.run(both) == [3, 3]


@slow_on("postgres")
def test_a_partial_run_goes_on_after_a_restart(servers, journal):
    server, graph = servers("worker", journal).start(), Graph()
    a, b, c = (graph.placeholder(name) for name in "abc")
    total = a + b
    counted = graph.op("AssignAdd", graph.variable("count"), total)
    product, later = total * c, graph.op("AssignAdd", counted, c)
    with Session(server.address) as session:
        count = session.variable("count", 0.0)
        run = session.partial_run([total, counted, product, later])
        assert run.run([total, counted], {a: 1, b: 2}) == [3, 3]
        server.start()
        with fails(Code.INVALID_ARGUMENT, "already been fed"):
            run.run(product, {b: 2, c: 4})
        assert through_a_crash(
            server, "before-reply:3", lambda: run.run([product, later], {c: 4})
        ) == [12, 7]
        assert count.read() == 7
    assert not state_of(journal, STREAM, MACHINE).graphs.partial_runs


@pytest.mark.slow
def test_tensors_pass_between_tasks_that_restart_move_and_leave(servers, sqlite_journal):
    one, two = (servers("worker", sqlite_journal, "--task", n).start() for n in range(2))
    source, sink = Graph("ps:0"), Graph("/job:ps/task:1")
    send = source.send(source.op("AssignAdd", source.variable("n"), 1.0), "n", to="ps:1")
    received = sink.receive("n", source="ps:0") * 10
    with Session(one.address) as session, ThreadPoolExecutor() as pool:
        counter = session.variable("n", 0.0)
        session.update({"ps": [one.address, two.address]})
        with session.step() as step:
            step.run(send)
            one.start(), two.start()
            assert step.run(received) == 10

        with session.step() as step:
            one.kill()
            waiting = pool.submit(step.run, received), pool.submit(step.run, send)
            moved = servers("worker", sqlite_journal, "--task", 0).start()
            session.update({"ps": [moved.address, two.address]})
            assert [each.result() for each in waiting] == [20, None]

        session.update(moved.address)
        assert counter.read() == 2
        with WorkerClient(two.address) as client:
            assert handles(client) == []


@pytest.mark.slow
def test_a_large_table_is_staged_and_a_sparse_step_journals_only_its_rows(servers, sqlite_journal):
    server = servers("worker", sqlite_journal).start()
    values = np.random.default_rng(0).random((INLINE_BYTES // 200, 64), np.float32)
    with Session(server.address) as session:
        table = session.variable("table", shape=values.shape)
        table.assign(values + 1)

        def check():
            left = state_of(sqlite_journal, STREAM, MACHINE).graphs
            assert left.staged
            assert np.array_equal(left.variables[Name("table")].array, values + 1)

        through_a_crash(server, "before-reply:4", lambda: table.assign(values), check)
        table.apply_gradient(SGD(1.0), np.full((2, 64), np.nan), indices=[5, 70_000])
        server.start()
        values[[5, 70_000]] = np.nan
        np.testing.assert_array_equal(table.read(), values)
    assert events_of(sqlite_journal, STREAM, MACHINE, pb.StepCommitted)[-1].ByteSize() < 1000
    assert_verifies(sqlite_journal)

    for command in ("log", "state"):
        text = perdure("replay", command, sqlite_journal).stdout
        assert "<float32[83886,64]" in text
        assert max(map(len, text.splitlines())) < 600
    state = json.loads(perdure("replay", "state", sqlite_journal, "--json").stdout)["state"]
    (variable,) = state["variables"]
    assert (variable["variable"], variable["updates"], variable["value"]["nan"]) == (
        "table",
        3,
        128,
    )


def test_fast_mode_goes_back_to_a_consistent_save_and_says_so(servers, sqlite_journal):
    server, graph = (
        servers("worker", sqlite_journal, "--save-variables-every", 0.1).start(),
        Graph(),
    )
    row = graph.placeholder("row", np.int64)
    both = [
        graph.op("AssignAddVariableOp", graph.variable("steps"), 1.0),
        graph.op("ResourceScatterAdd", graph.variable("rows"), row, 1.0),
    ]
    with Session(server.address) as session:
        steps, rows = session.variable("steps", 0.0), session.variable("rows", shape=(50,))
        done = 0
        while len(saves := events_of(sqlite_journal, STREAM, MACHINE, pb.VariablesSaved)) < 6:
            for _ in range(20):
                session.run(both, {row: (done := done + 1) % 50})
        assert saves[-1].writes[1].HasField("rows")
        server.arguments[-1] = "1000"
        server.start()
        saved = steps.read()
        assert 0 < saved == rows.read().sum() <= done

        session.run(both, {row: 0})
        server.start()
        assert steps.read() == saved
        assert "variables went back to their values of" in server.log.read_text()
        reports = len(events_of(sqlite_journal, STREAM, MACHINE, pb.VariablesWentBack))

        session.run(both, {row: 0})
        assert server.stop() == 0
        server.start()
        assert steps.read() == rows.read().sum() == saved + 1
    assert len(events_of(sqlite_journal, STREAM, MACHINE, pb.VariablesWentBack)) == reports > 0
    assert len(events_of(sqlite_journal, STREAM, MACHINE, pb.StepCommitted)) == 0
    assert_verifies(sqlite_journal)
