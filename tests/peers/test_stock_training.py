"""An unchanged TensorFlow client trains with its variables on our workers."""

import json
import random
import signal
import time

import numpy as np
import pytest

from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.worker.state import MACHINE
from tests.sessions.support import cpu
from tests.support.certificates import issue
from tests.support.commands import perdure
from tests.support.journals import events_of, state_of
from tests.support.servers import free_address
from tests.support.waiting import wait_until

STREAM = "worker/ps/0"


@pytest.fixture
def cluster(stock, servers, sqlite_journal):
    """Starts a static cluster, with a parameter server of each kind given: ours or stock."""

    def start(*kinds, journal=sqlite_journal):
        chief, addresses = free_address(), [free_address() for _ in kinds]
        spec = json.dumps({"chief": [chief], "ps": addresses})
        ours = [
            servers("worker", journal, "--job", "ps", "--task", n, "--cluster", spec, listen=at)
            for n, at in enumerate(addresses)
            if kinds[n] == "ours"
        ]
        for server in ours:
            server.start()
        stock_tasks = [n for n, kind in enumerate(kinds) if kind == "stock"]
        return stock("stock_training.start_cluster", chief, addresses, stock_tasks), *ours

    return start


def assert_same_weights(ours, theirs, *, exactly):
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert ours[name].dtype == expected.dtype
        if exactly:
            assert ours[name].tobytes() == expected.tobytes(), name
        else:
            np.testing.assert_allclose(ours[name], expected, rtol=2e-4, atol=2e-6, err_msg=name)


@pytest.mark.parametrize(
    ("stock", "kills"),
    [({}, 25), ({"GRPC_FAIL_FAST": "false", "GRPC_MAX_RETRIES": "100"}, 6)],
    ids=["as it comes", "with retries"],
    indirect=["stock"],
)
def test_one_session_trains_through_kills_to_the_weights_of_a_stock_run(
    stock, kills, cluster, sqlite_journal
):
    target, server = cluster("ours")
    stock("stock_training.begin_surviving", target)
    moments = random.Random(4)
    for _ in range(kills):
        goal = stock("stock_training.steps_survived") + 3
        wait_until(lambda goal=goal: stock("stock_training.steps_survived") >= goal, "more steps")
        time.sleep(moments.uniform(0, 0.03))  # Not a wait: it picks the moment within a step.
        server.start()
    weights, errors = stock("stock_training.end_surviving")

    steps = int(weights["net/step"])
    print(f"{errors} errors in {steps} steps")
    assert steps >= 3 * kills
    (undisturbed,) = cluster("stock")
    assert_same_weights(
        weights, stock("stock_training.train", undisturbed, steps=steps), exactly=True
    )
    assert perdure("replay", "verify", sqlite_journal).returncode == 0


def test_behind_a_relay_a_session_notices_no_kill(stock, cluster, servers, sqlite_journal):
    chief, front = free_address(), free_address()
    spec = json.dumps({"chief": [chief], "ps": [front]})
    server = servers("worker", sqlite_journal, "--job=ps", "--cluster", spec).start()
    servers("relay", "", "--worker", server.address, listen=front).start()
    stock(
        "stock_training.begin_surviving", stock("stock_training.start_cluster", chief, [front], [])
    )
    for point in ("after-pull:5", "before-reply:4"):
        assert server.start({"PERDURE_CRASH_AT": point}).wait(60) == -signal.SIGKILL
    server.start()
    weights, errors = stock("stock_training.end_surviving")
    calm = stock("stock_training.train", cluster("stock")[0], steps=int(weights["net/step"]))
    assert errors == 0
    assert_same_weights(weights, calm, exactly=True)


def test_each_optimizer_matches_a_stock_server(stock, cluster):
    (ours, _), (theirs,) = cluster("ours"), cluster("stock")
    for optimizer in ("sgd", "momentum", "adagrad", "adam", "ftrl"):
        for resource in (True, False):
            print(model := {"optimizer": optimizer, "resource": resource, "sparse": True})
            stock("stock_training.reset", theirs)
            results = [stock("stock_training.train", at, **model) for at in (ours, theirs)]
            assert_same_weights(*results, exactly=optimizer in ("sgd", "momentum"))


@pytest.mark.parametrize("resource", [True, False])
def test_the_whole_network_runs_on_our_task(stock, cluster, resource):
    model = {"whole": True, "sparse": True, "resource": resource}
    results = [
        stock("stock_training.train", cluster(kind)[0], **model) for kind in ("ours", "stock")
    ]
    assert_same_weights(*results, exactly=False)


@pytest.mark.parametrize("kinds", [("ours", "ours"), ("stock", "ours"), ("ours", "stock")])
def test_two_parameter_servers_commit_in_the_phases_that_minimize_forces(stock, cluster, kinds):
    model = {"ps_tasks": 2, "optimizer": "adam", "steps": 8}
    targets = cluster(*kinds)[0], cluster("stock", "stock")[0]
    assert_same_weights(
        *(stock("stock_training.train", t, **model) for t in targets), exactly=False
    )


def test_a_propagated_cluster_gets_isolated_variables(stock, cluster, servers, journal):
    ours = [servers("worker", journal, "--task", n).start().address for n in range(2)]
    weights = stock("stock_training.train_propagated", ours)
    expected = stock("stock_training.train", cluster("stock", "stock")[0], ps_tasks=2)
    assert_same_weights(weights, expected, exactly=True)
    graphs = state_of(journal, "worker/worker/0", MACHINE).graphs
    assert (graphs.variables, graphs.graphs, list(graphs.steps)) == ({}, {}, [])


def test_concurrent_steps_lose_no_update_and_each_reads_its_own(stock, cluster):
    target, _ = cluster("ours")
    for resource in (True, False):
        assert stock("stock_training.count_in_threads", target, resource) == ([*range(1, 801)], 800)


def test_writes_commit_together_unless_the_graph_forces_phases(stock, cluster, sqlite_journal):
    target, _ = cluster("ours")
    errors, (counter, table) = stock("stock_training.one_bad_write_among_two", target)
    assert [error is None for error in errors] == [False, True, False]
    assert (counter, table.tolist()) == (1, [0, 1])

    assert stock("stock_training.round_trip", target, 4) == [2, 6, 12, 20]
    found = events_of(sqlite_journal, STREAM, MACHINE, pb.PhasesFound)
    assert [len(event.phases) for event in found] == [0, 1]


def test_branches_partial_runs_and_traces(stock, cluster):
    target, _ = cluster("ours")
    for resource in (True, False):
        assert stock("stock_training.branches", target, resource) == [1, 10, 2, 20]
    assert stock("stock_training.partial", target) == (3, 12)
    nodes, trace = stock("stock_training.traced", target)
    assert nodes[cpu("ps", 0)].count("product") == 1
    assert "MatMul" in trace
    assert stock("stock_training.monitored", target) == 1


def test_savers_resets_and_a_second_initialisation(stock, cluster, sqlite_journal, tmp_path):
    target, server = cluster("ours")
    saw = stock("stock_training.housekeeping", target, str(tmp_path))
    assert saw["restored"] == saw["next session"] == [1, 2]
    assert saw["before"][0] == saw["reset"][0] == "FailedPreconditionError"
    assert (saw["sharded"][0], saw["loop"][0]) == ("PermissionDeniedError", "NotFoundError")
    assert "Saver(sharded=False)" in saw["sharded"][1]
    assert "'Enter'" in saw["loop"][1]
    (again,) = events_of(sqlite_journal, STREAM, MACHINE, pb.VariableReinitialised)
    assert (again.variable.name, again.updates_lost) == ("kept", 2)
    assert "initialises variable 'kept' again" in server.log.read_text()


def test_beside_tls_a_stock_cluster_uses_the_stock_ports(
    stock, cluster, servers, sqlite_journal, tmp_path
):
    chief, addresses, env = free_address(), [free_address(), free_address()], issue(tmp_path).env
    spec = json.dumps({"chief": [chief], "ps": addresses})
    for task, address in enumerate(addresses):
        options = "--job=ps", "--task", task, "--cluster", spec, "--stock-listen", address
        servers("worker", sqlite_journal, *options, env=env).start()
    ours = stock("stock_training.start_cluster", chief, addresses, [])
    (theirs,) = cluster("stock", "stock")
    weights = (stock("stock_training.train", target, ps_tasks=2) for target in (ours, theirs))
    assert_same_weights(*weights, exactly=True)
