"""Unchanged programs train under `ParameterServerStrategy`, with two parameter servers of ours."""

import itertools
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from runtime.sessions import Session
from tests.peers.conftest import stock_process
from tests.support.commands import perdure
from tests.support.ports import free_address

TRAININGS = [
    ("custom_loop", "tf_keras", "adam"),
    ("custom_loop", "keras", "adagrad"),
    ("fit", "adagrad"),
    ("tickets", 5),
    ("eager_work",),
    ("random_functions", (0, 2, 20, 37)),
]
MORE_TRAININGS = [
    ("custom_loop", "keras", "adam"),
    ("custom_loop", "keras", "sgd"),
    ("custom_loop", "tf_keras", "adadelta"),
    ("custom_loop", "tf_keras", "sgd", 6, "bfloat16"),
]
ON_THE_CHIEF = "/job:chief/task:0"


@pytest.fixture(scope="module")
def chief():
    """It has the two variables that docs/tensorflow.md gives for a job with no relay."""
    riding = {"GRPC_FAIL_FAST": "false", "TF_COORDINATOR_IGNORE_TRANSIENT_PS_FAILURES": "1000000"}
    # Its workers share one pool, in which each blocks a thread for as long as a step lasts.
    with stock_process(**riding, TF_NUM_INTEROP_THREADS="8") as call:
        yield lambda name, *arguments, **options: call(
            f"strategy_job.{name}", *arguments, **options
        )


@pytest.fixture(scope="module")
def on_stock(chief, tmp_path_factory):
    """What each training gives with stock servers, and a checkpoint that they wrote."""
    prefix = str(tmp_path_factory.mktemp("stock") / "saved")
    chief(
        "connect", free_address(), [free_address()], [free_address(), free_address()], stock_ps=True
    )
    assert chief("save", prefix) is None
    return {each: chief(*each) for each in TRAININGS + MORE_TRAININGS} | {"prefix": prefix}


@pytest.fixture
def cluster(chief, servers, sqlite_journal):
    def start(*options, workers=1, relayed=False):
        ours = [
            servers("worker", sqlite_journal, "--job=ps", "--task", task, *options).launch()
            for task in range(2)
        ]
        fronts = [servers("relay", "", "--worker", ps.address).launch() for ps in ours * relayed]
        addresses = [server.wait_ready().address for server in ours + fronts][-2:]
        chief("connect", free_address(), [free_address() for _ in range(workers)], addresses)
        return ours

    yield start
    chief("disconnect")


@contextmanager
def dying(server, points):
    """It dies at each point in turn, while the block lasts. Yields the list of its deaths."""
    deaths, is_over = [], threading.Event()

    def keep_starting():
        for point in itertools.cycle(points):
            server.launch({"PERDURE_CRASH_AT": point})
            while server.is_running():
                if is_over.wait(0.01):
                    return
            deaths.append(point)

    (thread := threading.Thread(target=keep_starting)).start()
    try:
        yield deaths
    finally:
        is_over.set()
        thread.join()
        server.start()


def assert_close(ours, theirs):
    for found, expected in zip(ours, theirs, strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.astype("d"), expected.astype("d"), rtol=2e-4, atol=1e-5)


def test_training_matches_stock_and_ends_with_the_same_bits_through_kills(chief, on_stock, cluster):
    first, second = cluster(relayed=True)
    calm = {each: chief(*each) for each in TRAININGS}
    for each, results in calm.items():
        assert_close(results, on_stock[each])
    chief("connect_again")  # Or seeded ops would go on with their sequences.
    points = ["after-pull:20", "before-reply:90", "before-send:25", "before-commit:90"]
    with dying(first, points) as deaths, dying(second, points[::-1]) as more:
        shaken = {each: chief(*each) for each in TRAININGS}
    assert set(deaths + more) == set(points)
    for each, results in calm.items():
        assert [x.tobytes() for x in shaken[each]] == [x.tobytes() for x in results], each


def test_with_no_relay_training_matches_stock_and_lacking_ops_are_named(chief, on_stock, cluster):
    cluster()
    for each in [*MORE_TRAININGS, ("eager_work",)]:
        assert_close(chief(*each), on_stock[each])
    in_a_step, alone, count = chief("lacking_op")
    assert "no kernel for 'Digamma'" in in_a_step
    assert "no kernel for 'Lgamma'" in alone
    assert count == 0


def test_two_workers_lose_no_update_and_ride_through_kills_with_no_relay(chief, cluster):
    first, _ = cluster(workers=2)
    assert [int(count) for count in chief("custom_loop", "tf_keras", "sgd", 20)[:2]] == [
        20,
        20 * 16,
    ]
    counter, total, _, taken, _ = chief("tickets", 30)
    assert (counter, total, sorted(taken)) == (30, 30, [*range(1, 31)])

    chief("begin_counting")
    # Only the two that follow the commit can make a step count twice.
    points = ["after-pull:5", "before-reply:6", "before-send:5", "before-clean-up:5"]
    with dying(first, points) as deaths:
        scheduled = 0
        while len(deaths) < len(points):
            scheduled += chief("count", 5)
    chief("count", 1)
    counter, total = chief("counts")
    assert counter == total
    assert 2 <= counter - scheduled - 1 <= 2 * len(deaths)


def test_checkpoints_on_the_servers_are_those_of_stock(chief, on_stock, cluster, tmp_path):
    folder = shutil.copytree(Path(on_stock["prefix"]).parent, tmp_path / "shared")
    cluster("--checkpoint-dir", folder)
    assert chief("restore", f"{folder}/saved") is True
    assert chief("save", f"{folder}/ours/saved") is None
    assert chief("restore", f"{folder}/ours/saved", ON_THE_CHIEF) is True
    assert "outside this worker's --checkpoint-dir" in chief("save", f"{folder}-outside/saved")
    assert not list(tmp_path.glob("shared-outside/**/part-0000[01]-*"))  # The chief's is the third.

    backup = f"{folder}/backup"
    assert chief("fit", "adagrad", backup=backup, stop_at=1) is None
    iterations, history, *weights = chief("fit", "adagrad", backup=backup)
    assert (iterations, history.shape[1]) == (8, 1)
    assert_close(weights, on_stock["fit", "adagrad"][2:])


def test_with_no_folder_the_chief_keeps_the_files(
    chief, on_stock, cluster, tmp_path, sqlite_journal
):
    first, _ = cluster()
    for refused in (chief("save", f"{tmp_path}/a"), chief("restore", on_stock["prefix"])):
        assert "experimental_io_device" in refused
    assert chief("save", f"{tmp_path}/b", ON_THE_CHIEF) is None
    assert chief("restore", f"{tmp_path}/b", ON_THE_CHIEF) is True

    assert perdure("checkpoint", "import", on_stock["prefix"], "--worker", first.address).stdout
    name = "table/.ATTRIBUTES/VARIABLE_VALUE"
    with Session(first.address) as session:
        session.variable(name).scatter([63], [[-1] * 8])
    perdure("checkpoint", "export", sqlite_journal, tmp_path / "c", "--only", "*/VARIABLE_VALUE")
    exported = chief("read_checkpoint", f"{tmp_path}/c")
    assert exported[name].ravel().tolist() == [*range(63 * 8), *[-1] * 8]
    assert exported["words/.ATTRIBUTES/VARIABLE_VALUE"].tolist() == [b"a" * 200, b""]
