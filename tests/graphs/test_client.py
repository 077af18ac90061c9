"""Our own master, against a real worker."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runtime.sessions import SGD, Adagrad, Adam, Code, Ftrl, Graph, Momentum, Session, WorkerClient
from tests.sessions.support import cpu, fails, handles


def test_a_run_gives_arrays_for_what_it_fetches(session):
    graph = Graph()
    x = graph.placeholder("x", shape=(None, 2))
    y = 1 - np.eye(2) @ x * 2
    unique = graph.op("Unique", ["b", "a", "b"])
    got = session.run([y, unique, unique.output(1), graph.op("NoOp")], {x: [[1, 2], [3, 4]]})
    assert (got[0].dtype, got[0].tolist()) == (np.float32, [[-1, -3], [-5, -7]])
    assert (got[1].tolist(), got[2].tolist(), got[3]) == ([b"b", b"a"], [0, 1, 0], None)
    assert got[0].flags.writeable


def test_only_the_taken_branch_runs(session):
    total, graph = session.variable("total", 0.0), Graph()
    choice = graph.placeholder("choice", bool)
    switch = graph.op("Switch", 5.0, choice)
    added = graph.op("AssignAdd", graph.variable("total"), switch.output(1))
    merged = graph.op("Merge", -switch, added)
    results = [session.run([merged, merged.output(1)], {choice: c}) for c in (False, True, False)]
    assert results == [[-5, 0], [5, 1], [-5, 0]]
    with fails(Code.INVALID_ARGUMENT, "branch that was not taken"):
        session.run([added, switch], {choice: True})
    assert total.read() == 5


def test_a_step_reads_its_own_writes_dense_and_sparse(session):
    session.variable("t", np.zeros((4, 1), np.float32))
    graph = Graph()
    table = graph.variable("t")
    first = graph.op("ResourceScatterAdd", table, [3, 1, 3], [[1.0], [2.0], [4.0]])
    second = graph.op("ResourceScatterAdd", table, [0, 1], 10.0, after=[first])
    rows = graph.op("ResourceGather", table, [3, 2, 1], after=[second])
    whole = graph.op("ReadVariableOp", table, after=[second])
    got = session.run([table, rows, whole])
    assert [x.ravel().tolist() for x in got] == [[0, 0, 0, 0], [5, 0, 12], [10, 12, 0, 5]]


BIG = 1 << 20


@pytest.mark.parametrize(
    ("code", "match", "build"),
    [
        (3, r"index 3 is not in \[0, 3\)", lambda g, v: g.op("ResourceScatterAdd", v, [0, 3], 1.0)),
        (3, "index -1 is not", lambda g, v: g.op("ResourceGather", v, [-1])),
        (3, "cannot be negative", lambda g, v: g.op("ResourceGather", v, [0], batch_dims=-1)),
        (3, "must be integers", lambda g, v: g.op("ResourceGather", v, [0.5])),
        (
            3,
            "cannot be assigned a float32.2.",
            lambda g, v: g.op("AssignVariableOp", v, [1.0, 2.0]),
        ),
        (3, "cannot be assigned a int32", lambda g, v: g.op("AssignVariableOp", v, [1, 2, 3])),
        (3, "match in type and shape", lambda g, v: g.op("AssignAddVariableOp", v, 1.0)),
        (3, "must be one float32", lambda g, v: g.op("ResourceApplyGradientDescent", v, v, v)),
        (3, "must be a variable", lambda g, v: g.op("AssignVariableOp", 1.0, 1.0)),
        (3, "must have one type", lambda g, v: g.op("Mul", v, [1, 2, 3])),
        (3, "lacks the attr 'axis'", lambda g, v: g.op("Pack", v, axis="last")),
        (3, "broadcast", lambda g, v: v + np.ones(2)),
        (3, "takes it for int32", lambda g, v: g.variable("v", np.int32)),
        (3, "needs a feed for 'x'", lambda g, v: v + g.placeholder("x")),
        (9, "'absent' is not initialised", lambda g, v: g.variable("absent")),
        (5, "no kernel for 'Nonsense'", lambda g, v: g.op("Nonsense")),
        (8, "past the limit", lambda g, v: g.op("Fill", [BIG, BIG], 0.0)),
        (8, "past the limit", lambda g, v: g.op("Tile", v, [2**30])),
        (8, "past the limit", lambda g, v: g.op("Range", 0, 2**31 - 1, 1)),
        (8, "past the limit", lambda g, v: g.op("RandomUniform", [BIG, BIG], dtype=np.float32)),
        (8, "past the", lambda g, v: g.op("Fill", [BIG, 1], 0.0) + g.op("Fill", [1, BIG], 0.0)),
        (8, "past the", lambda g, v: g.op("Fill", [BIG, 1], 0.0) @ g.op("Fill", [1, BIG], 0.0)),
    ],
)
def test_a_step_that_fails_changes_no_variable(session, code, match, build):
    variable, graph = session.variable("v", [1.0, 2.0, 3.0]), Graph()
    handle = graph.variable("v", shape=(3,))
    good = graph.op("AssignAddVariableOp", handle, np.ones(3, np.float32))
    with fails(Code(code), match):
        session.run([good, build(graph, handle)])
    assert variable.read().tolist() == [1, 2, 3]


def test_mistakes_in_using_the_client_are_named(session, shared_server):
    graph = Graph()
    x, table = graph.placeholder("x", np.int32, shape=(1,)), session.variable("t", shape=(2, 2))
    mistakes = {
        "cannot be taken for int32": lambda: session.run(x, {x: [2**40]}),
        "float64.1. cannot be taken": lambda: session.run(x, {x: [0.5]}),
        r"expects int32\[1\]": lambda: session.run(x, {x: [1, 2]}),
        "cannot hold None": lambda: session.run(x, {x: None}),
        "not a placeholder": lambda: session.run(x, {"x": [1]}),
        "needs a Node": lambda: session.run("x"),
        "not of this graph": lambda: x + Graph().constant(1),
        "cannot name a node": lambda: graph.placeholder("x"),
        "has no task ps:3. It has ps:0": lambda: session.run(Graph("ps:3").constant(1)),
        "is not a task": lambda: Graph("ps 3"),
        r"exists as float32\[2,2\]": lambda: session.variable("t", shape=(3, 2)),
        "need a gradient of": lambda: table.apply_gradient(SGD(1), [1.0], indices=[0]),
        "not an optimizer": lambda: table.apply_gradient(0.1, np.ones((2, 2))),
        "are one worker": lambda: Session({"ps": [shared_server.address] * 2}),
        "has no tasks": lambda: Session({}),
    }
    for match, mistake in mistakes.items():
        with fails(Code.INVALID_ARGUMENT, match):
            mistake()
    session.close()
    with fails(Code.FAILED_PRECONDITION, "is closed"):
        table.read()


def test_a_mask_is_not_taken_for_the_indices_0_and_1(session):
    table, mask = session.variable("t", shape=(3,)), np.array([False, False, True])
    for mistake in (
        lambda: table.gather(mask),
        lambda: table.scatter(mask, 1.0),
        lambda: table.scatter_add(mask, 1.0),
        lambda: table.apply_gradient(SGD(1), np.ones(3), indices=mask),
    ):
        with fails(Code.INVALID_ARGUMENT, "not a mask"):
            mistake()
    assert table.read().tolist() == [0, 0, 0]


def test_a_variable_that_is_opened_wrongly_is_told_the_fix(session):
    session.variable("counter", 0)
    with fails(Code.INVALID_ARGUMENT, "holds int32.*Declare it with the dtype"):
        session.variable("counter")
    assert session.variable("counter", dtype=np.int32).read() == 0
    for shape in ((None, 2), (-1, 2)):
        with fails(Code.INVALID_ARGUMENT, "needs every size"):
            session.variable("t", shape=shape)


def test_dropping_a_task_leaves_the_runs_of_the_others_alone(
    session, shared_server, servers, sqlite_journal
):
    other, graph = servers("worker", sqlite_journal).start(), Graph("ps:0")
    session.update({"ps": [shared_server.address, other.address]})
    a, b = graph.placeholder("a"), graph.placeholder("b")
    first, second, sent = a + 1, a * b, graph.send(1.0, "x", to="ps:1")
    session.run(sent)
    with session.partial_run([first, second]) as run:
        assert run.run(first, {a: 2}) == 3
        session.update(shared_server.address)
        assert run.run(second, {b: 4}) == 8
    with fails(Code.INVALID_ARGUMENT, "has no task ps:1"):
        session.run(sent)


def test_shared_variables_outlive_their_session_and_isolated_ones_do_not(session, shared_server):
    with Session(shared_server.address) as first:
        table = first.variable("t", np.zeros((3, 2), np.float64))
        table.assign(np.ones((3, 2)))
        table.add(np.ones((3, 2)))
        table.scatter([0], [[5, 6]])
        table.scatter_add([2, 2], [[1, 1], [1, 2]])
    with Session(shared_server.address, isolated=True) as apart:
        assert apart.variable("t", 7).read() == 7
        apart.variable("own", 1.0)
    again = session.variable("t", np.zeros((3, 2), np.float64))
    assert again.gather([[2], [0], [1]]).tolist() == [[[4, 5]], [[5, 6]], [[2, 2]]]
    with fails(Code.FAILED_PRECONDITION, "'own' is not initialised"):
        session.variable("own")


def test_four_threads_of_200_increments_make_800(session):
    counter = session.variable("counter", 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [counter.add(1) for _ in range(200)], range(4)))
    assert counter.read() == 800


def test_optimizer_steps_match_pytorchs(session):
    torch = pytest.importorskip("torch")
    optim = torch.optim
    pairs = [
        (SGD(0.1), lambda p: optim.SGD(p, 0.1)),
        (Momentum(0.1, momentum=0.5), lambda p: optim.SGD(p, 0.1, momentum=0.5)),
        (Adagrad(0.1), lambda p: optim.Adagrad(p, 0.1, initial_accumulator_value=0.1)),
        (Adam(0.1), lambda p: optim.Adam(p, 0.1)),
    ]
    for number, (ours, make) in enumerate(pairs):
        weights = torch.linspace(-1, 1, 6).reshape(3, 2).requires_grad_()
        theirs = make([weights])
        dense, sparse = (session.variable(f"{kind}{number}", weights) for kind in "ds")
        for _ in range(3):
            theirs.zero_grad()
            (weights - 3).square().sum().backward()
            theirs.step()
            dense.apply_gradient(ours, weights.grad)
            sparse.apply_gradient(ours, weights.grad[[2, 0, 0, 2]] / 2, indices=[2, 0, 0, 2])
        expected = weights.detach().numpy()
        np.testing.assert_allclose(dense.read(), expected, atol=1e-4)
        np.testing.assert_allclose(sparse.gather([0, 2]), expected[[0, 2]], atol=1e-4)
        np.testing.assert_allclose(sparse.gather(1), [-0.2, 0.2], atol=1e-6)


def test_ftrl_keeps_weights_with_small_gradients_at_zero(session):
    weights = session.variable("w", shape=(3,))
    weights.apply_gradient(Ftrl(1.0, l1=1.0, initial_accumulator=7), [0.5, 3.0], indices=[0, 2])
    assert weights.read().tolist() == [0, 0, -0.5]


def test_a_partial_run_refuses_mistakes_and_goes_on(session):
    total, graph = session.variable("total", 0.0), Graph()
    a, b, c = (graph.placeholder(name) for name in "abc")
    added = graph.op("AssignAdd", graph.variable("total"), a + b)
    product = added * c
    run = session.partial_run([added, product])
    with fails(Code.INVALID_ARGUMENT, "needs a feed for 'b'"):
        run.run(added, {a: 1})
    assert run.run(added, {a: 1, b: 2}) == total.read() == 3
    with fails(Code.INVALID_ARGUMENT, "'a' has already been fed"):
        run.run(product, {a: 1, c: 4})
    assert run.run(product, {c: 4}) == 12
    with fails(Code.INVALID_ARGUMENT, "has finished"):
        run.run(product)


def test_an_executors_error_ends_a_partial_run(session):
    graph = Graph()
    index = graph.placeholder("index", np.int32)
    fetches = [graph.op("Gather", [1.0], index), graph.constant(1)]
    with session.partial_run(fetches) as run:
        with fails(Code.INVALID_ARGUMENT, "index 5 is not in"):
            run.run(fetches[0], {index: 5})
        with fails(Code.INVALID_ARGUMENT, "has finished, failed or expired"):
            run.run(fetches[1])


def test_it_names_a_master_task_only_when_given_one(session, shared_server):
    with WorkerClient(shared_server.address) as client:
        assert client.get_session(session.handle).master_task is None
        with (
            Session(shared_server.address, master_task="trainer") as old,
            Session(shared_server.address, master_task="trainer") as new,
        ):
            assert client.get_session(new.handle).master_incarnation == new.incarnation
            with fails(Code.ABORTED, "was collected"):
                old.run(Graph().constant(1))
        assert handles(client) == [session.handle]


def test_logging_times_each_node_of_a_step(session, shared_server):
    graph = Graph()
    square = graph.op("Fill", [700, 700], 1.0)
    with WorkerClient(shared_server.address) as client, session.step() as step:
        client.set_logging(True)
        step.run(graph.op("Sum", graph.op("MatMul", square, square, name="product"), [0, 1]))
        client.set_logging(False)
        (entry,) = (entry for entry in client.get_logs(step.id) if entry.node == "product")
    assert (entry.device, entry.duration_micros > 0) == (cpu("ps", 0), True)


def test_neither_the_client_nor_the_worker_loads_a_framework(shared_server):
    script = f"""
import sys
sys.modules.update(tensorflow=None, torch=None, jax=None)
import runtime.sessions
assert "grpc" not in sys.modules and "numpy" not in sys.modules
import runtime.tools.servers.worker
from runtime.sessions import *
with Session({shared_server.address!r}, isolated=True) as session:
    assert session.variable("v", 2).read() == 2
    assert "ml_dtypes" not in sys.modules
    assert session.variable("w", 1.5, dtype="bfloat16").read().dtype.name == "bfloat16"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
