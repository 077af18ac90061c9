"""A stock job's steps, with the worker killed at each failpoint."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runtime.sessions import SGD, Code, Graph, Session, StatusError
from runtime.tools.crashtest.stock_task import StockTask
from runtime.tools.crashtest.workloads.relayed import Trainer
from runtime.worker.state import MACHINE
from tests.crash.test_variables import through_a_crash
from tests.crash.test_worker import assert_verifies
from tests.sessions.support import STREAM, fails
from tests.support.certificates import issue
from tests.support.journals import state_of
from tests.support.waiting import wait_until

SIZE = 40_000  # So that snapshots, and then pruning, come within a few dozen steps.
GRADIENT = np.arange(SIZE)
# A start is a commit too. A step's sends are of the weights, a draw, and the weights again.
IN_A_STEP = [
    *("before-send:1", "before-send:3", "after-pull"),
    *("before-commit:2", "before-reply:2", "before-clean-up"),
]


@pytest.fixture
def task():
    with StockTask() as task:
        yield task


def through_crashes(server, points, work):
    """Repeat the work until the worker has died at each point in turn, and then let it finish."""
    with ThreadPoolExecutor(1) as pool:
        doing = pool.submit(lambda: None)
        for point in points:
            server.launch({"PERDURE_CRASH_AT": point})
            while server.is_running():
                if doing.done():
                    doing.result()
                    doing = pool.submit(work)
                wait_until(lambda doing=doing: doing.done() or not server.is_running())
            assert server.wait() == -signal.SIGKILL
        server.start()
        doing.result()


@pytest.mark.slow
def test_with_a_relay_nobody_notices(servers, sqlite_journal, task, tmp_path):
    journal = sqlite_journal
    tls = issue(tmp_path).env
    server = servers("worker", journal, "--retain=1MB", env=tls).start()
    relay = servers("relay", "", "--worker", server.address, env=tls).start()
    task.connect(relay.address)
    trainer = Trainer(task, SIZE)
    upkeep = ["during-recovery", "during-snapshot", "during-pruning"]
    through_crashes(server, IN_A_STEP + upkeep, lambda: trainer.step(GRADIENT))
    commits = ["before-commit:3", "before-reply:3"]  # The first holds the amounts.
    through_crashes(server, commits, lambda: trainer.add(GRADIENT))
    through_crashes(server, ["before-reply:2"], trainer.check)
    trainer.check()

    task.connect(relay.address)
    calm = Trainer(task, 1)
    for _ in trainer.draws:
        calm.step(GRADIENT[:1])
    assert trainer.draws == calm.draws
    assert_verifies(journal)


@pytest.mark.slow
def test_with_no_relay_no_step_is_torn_and_none_that_was_acknowledged_is_lost(
    servers, sqlite_journal, task
):
    server = servers("worker", sqlite_journal).start()
    task.connect(server.address)
    trainer, applied = Trainer(task, 3), []

    def answers():
        try:
            task.enqueue(sync_remote_executor_for_stream=b"")
        except StatusError:
            return False
        return True

    trainer.step(GRADIENT[:3])
    for point in IN_A_STEP:
        server.start({"PERDURE_CRASH_AT": point})
        wait_until(answers)
        with fails(Code.UNAVAILABLE):
            trainer.step(GRADIENT[:3])
        assert server.wait(60) == -signal.SIGKILL
        kept = state_of(sqlite_journal, STREAM, MACHINE).graphs.variables.values()
        weights, count = (table.array for table in kept)
        assert weights.tolist() == (count * GRADIENT[:3]).tolist()
        applied.append(int(count) - len(trainer.draws))
        trainer.weights, trainer.draws = weights.copy(), trainer.draws + [None] * applied[-1]
    assert applied == [0, 1, 0, 0, 1, 1]


def test_a_relay_follows_a_standby_and_gives_up_after_its_longest_outage(
    servers, sqlite_journal, task
):
    owner = servers("worker", sqlite_journal).start()
    standby = servers("worker", sqlite_journal, "--standby").launch()
    addresses = f"{owner.address},{standby.address}"
    task.connect(servers("relay", "", "--worker", addresses).start().address)
    trainer = Trainer(task, 3)
    step, answer = task.begin("step", *trainer.variables)
    task.pull(step, "count")
    owner.kill()
    task.offer(step, "gradient", GRADIENT[:3])
    assert task.pull(step, "after").tolist() == [0, 1, 2]
    answer.result()

    impatient = servers("relay", "", "--worker", owner.address, "--max-outage=0.2").start()
    with fails(Code.UNAVAILABLE, "raise --max-outage"):
        task.connect(impatient.address)


@pytest.mark.parametrize("mode", [(), ("--save-variables-every", 600)], ids=["durable", "fast"])
def test_a_seeded_op_goes_on_with_its_sequence(servers, sqlite_journal, mode):
    server = servers("worker", sqlite_journal, *mode).start()
    with Session(server.address) as session:
        session.variable("total", np.zeros(2, np.float32))

        def draws(between):
            graph = Graph()
            alone, summed = (graph.op("RandomUniform", [2], dtype=np.float32, seed=3) for _ in "ab")
            fetches = [alone], [summed, graph.op("AssignAdd", graph.variable("total"), summed)]
            first = [session.run(each)[0].tolist() for each in fetches]
            between()
            return first, [session.run(each)[0].tolist() for each in fetches]

        def restart():
            if mode:  # The fast mode keeps a sequence as far as it keeps the variables.
                server.stop()
            server.start()

        restarted = draws(restart)
        assert restarted == draws(lambda: None)
        assert restarted[0] != restarted[1]


@pytest.mark.parametrize("point", ["before-commit:2", "before-reply:2"])
def test_an_update_that_also_gathers_is_applied_once(servers, sqlite_journal, point):
    server = servers("worker", sqlite_journal).start()
    with Session(server.address) as session:
        table = session.variable("table", np.zeros((3, 1)))

        def step():
            return table.apply_gradient(
                SGD(1), [[1], [2], [4]], indices=[2, 0, 2], then_gather=[2, 1]
            )

        assert step().tolist() == [[-5], [0]]
        assert through_a_crash(server, point, step).tolist() == [[-10], [0]]


def test_in_the_fast_mode_handles_and_functions_come_back(servers, sqlite_journal, task):
    server = servers("worker", sqlite_journal, "--save-variables-every", 600).start()
    task.connect(servers("relay", "", "--worker", server.address).start().address)
    trainer = Trainer(task, 3)
    trainer.step(GRADIENT[:3])
    read = task.op("ReadVariableOp", trainer.variables[0])
    task.release(task.variable(GRADIENT))
    server.start()
    assert task.get(read).tolist() == [0, 1, 2]
    trainer.step(GRADIENT[:3])
    trainer.check()
