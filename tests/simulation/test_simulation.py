"""A short round of the simulation, and proof that it repeats itself and that it can fail."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from eventstore.databases import postgres, sqlite
from eventstore.hosting.committer import Committer
from eventstore.hosting.host import Host
from eventstore.replica import Replica
from runtime.coordination.decide import rounds
from runtime.data.worker import decide
from runtime.graphs.commit.committer import StepCommitter
from runtime.graphs.execution.manager import GraphMgr
from runtime.tools.scratch_postgres import INSTALL_HINT, find_binaries
from tests.simulation import checker
from tests.simulation.databases import scratch_database
from tests.simulation.scheduler import Violation
from tests.simulation.servers import Server
from tests.simulation.weather import Weather
from tests.simulation.workloads import rendezvous
from tests.simulation.world import simulate

SEEDS = 8
MOST_SEEDS = 60  # In which a planted bug must show.


@pytest.fixture(scope="module")
def on_sqlite():
    with scratch_database("sqlite") as database:
        yield database


@pytest.fixture(scope="module")
def on_postgres():
    if find_binaries() is None:
        pytest.skip(INSTALL_HINT)
    with scratch_database("postgres") as database:
        yield database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(f"on_{request.param}")


def test_the_promises_hold(database):
    runs = [simulate(database, seed) for seed in range(SEEDS)]
    assert len({run.trace.digest() for run in runs}) == SEEDS
    counts = sum((run.counts for run in runs), Counter())
    for fault in (
        *("crashes", "ambiguous commits", "lost messages", "repeats answered"),
        *("takeovers from a live owner", "loads from a snapshot", "streams pruned"),
    ):
        assert counts[fault], f"the round had no {fault}"


def test_a_seed_gives_the_same_trace_again(database):
    assert simulate(database, 2).trace.digest() == simulate(database, 2).trace.digest()


@pytest.mark.slow
def test_a_seed_gives_the_same_trace_in_another_process(on_sqlite):
    ours = []
    for seed in range(3):
        simulate(on_sqlite, seed, echo=ours.append)
    theirs = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seeds=3", "--trace"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert theirs.stdout.splitlines()[: len(ours)] == ours


def only_repeat_messages(monkeypatch, chance):
    weather = dict.fromkeys(vars(Weather()), 0) | {"repeated_messages": chance}
    monkeypatch.setattr(Weather, "draw", lambda self, random: vars(self).update(weather))


def test_copies_that_overlap_their_original_get_its_answer(on_sqlite, monkeypatch):
    only_repeat_messages(monkeypatch, 0.8)
    monkeypatch.setattr(Server, "suffer", lambda self: None)
    monkeypatch.setattr("tests.simulation.world.SPELLS", 1)
    monkeypatch.setattr("tests.simulation.network.COPY_DELAYS", [0.02])
    assert simulate(on_sqlite, 0, workload="training").counts["repeats answered"] > 100


def broken(database, seed, workload):
    """The promise that a run breaks, if any, with how and when."""
    try:
        simulate(database, seed, workload=workload)
    except Violation as violation:
        return violation.promise, str(violation), violation.__notes__
    return None


def assert_caught(database, promise, workload):
    """Some seed breaks that promise, and breaks it again in the same way."""
    for seed in range(MOST_SEEDS):
        if (failure := broken(database, seed, workload)) and failure[0] == promise:
            assert broken(database, seed, workload) == failure
            return
    pytest.fail(f"{MOST_SEEDS} seeds did not notice the bug")


@pytest.mark.parametrize("workload", ["training", "data", "coordination"])
def test_a_reply_before_its_commit_is_caught(on_sqlite, monkeypatch, workload):
    monkeypatch.setattr(Committer, "hold", lambda self: None)
    assert_caught(on_sqlite, checker.DURABLE, workload)


def test_a_commit_with_no_epoch_check_is_caught(database, monkeypatch):
    def without(statement, check, harmless):
        assert check in statement
        return statement.replace(check, harmless)

    insert, check = sqlite._insert, "(SELECT epoch FROM streams WHERE name = ?1) = ?"
    monkeypatch.setattr(sqlite, "_insert", lambda rows: without(insert(rows), check, "? > 0"))
    for name in ("_APPEND_ONE", "_APPEND_MANY"):
        statement = without(getattr(postgres, name), "epoch = %s", "%s::int8 > 0")
        monkeypatch.setattr(postgres, name, statement)
    assert_caught(database, checker.FENCED, "coordination")


@pytest.mark.parametrize("workload", ["data", "coordination"])
def test_ignoring_request_ids_is_caught(on_sqlite, monkeypatch, workload):
    def every_time(self, request_id, decide, request, reply_type):
        return self.execute(decide, request)

    monkeypatch.setattr(Host, "execute_once", every_time)
    assert_caught(on_sqlite, checker.ONCE, workload)


def test_a_step_that_runs_again_when_resent_is_caught(on_sqlite, monkeypatch):
    monkeypatch.setattr(StepCommitter, "record_of", lambda *arguments: None)
    monkeypatch.setattr(GraphMgr, "was_applied", lambda *arguments: False)
    assert_caught(on_sqlite, checker.ONCE, "training")


def test_answering_without_a_lease_is_caught(on_sqlite, monkeypatch):
    def freeze_the_owner(server):
        for process in [process for process in server.processes if process.is_serving]:
            server.freeze(process)

    # It shows only when a request reaches an owner just as it thaws, so make that likely.
    only_repeat_messages(monkeypatch, 0.5)
    monkeypatch.setattr(Server, "suffer", freeze_the_owner)
    monkeypatch.setattr(Host, "_check_lease", lambda self: None)
    assert_caught(on_sqlite, checker.SILENT, "coordination")


def test_a_snapshot_that_forgets_something_is_caught(on_sqlite, monkeypatch):
    restore = Replica.restore

    def forgetful(machine, head, parts):
        replica = restore(machine, head, parts)
        replica.replies.last_client = 0
        return replica

    monkeypatch.setattr(Replica, "restore", forgetful)
    assert_caught(on_sqlite, checker.REPLAY, "coordination")


def test_a_straggler_that_can_write_in_a_later_round_is_caught(on_sqlite, monkeypatch):
    def lenient(runs, who):
        return runs.open.get(who.run) or require_member(runs, who)

    require_member = rounds.require_member
    monkeypatch.setattr(rounds, "require_member", lenient)
    assert_caught(on_sqlite, rendezvous.FENCED, "rendezvous")


def test_a_worker_that_never_reports_is_caught(on_sqlite, monkeypatch):
    heartbeat = decide.heartbeat

    def tacit(state, worker):
        request = heartbeat(state, worker)
        request.ClearField("completed")
        return request

    monkeypatch.setattr(decide, "heartbeat", tacit)
    assert_caught(on_sqlite, checker.PROGRESS, "data")
