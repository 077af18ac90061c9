"""Unchanged JAX processes under `perdure run`, on a coordinator that keeps dying."""

import importlib.util
import signal
import subprocess
import time

import pytest

from eventstore.journal_pb2 import ServerStarted
from runtime.wire.pb import coordination_events_pb2 as pb
from tests.support.coordination import PEERS, Program, attempt_in, events, jax_pair

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("jax") is None, reason="install the `peers` extra"
)

ROUNDS = 250
HEARTBEAT_TIMEOUT = 6  # As in the program.


def coordinator_for(servers, journal, *options):
    options = "--tasks", 2, "--heartbeat-timeout", HEARTBEAT_TIMEOUT, *options
    return servers("coordinator", journal, *options)


def assert_trained(pair):
    results = [process.until("tickets") for process in pair]
    assert [process.wait() for process in pair] == [0, 0]
    tickets = sorted(ticket for result in results for ticket in result["tickets"])
    assert tickets == list(range(1, 2 * ROUNDS + 1))
    for result in results:
        assert (result["total"], result["keys"]) == (ROUNDS**2, 2 * ROUNDS)


def test_a_job_outlives_ten_kills_and_then_runs_again_on_the_same_journal(servers, journal):
    coordinator = coordinator_for(servers, journal).start()
    with jax_pair(coordinator.address, "train", ROUNDS) as pair:
        pair[0].until("step", 5)
        # Every other life ends between a commit and its reply, the worst moment there is.
        for life in range(5):
            coordinator.start({"PERDURE_CRASH_AT": f"before-reply:{60 + life}"})
            assert coordinator.wait(60) == -signal.SIGKILL
            coordinator.start()
            pair[0].until("step", 30 * (life + 1))
        assert_trained(pair)
    assert len(events(journal, ServerStarted)) == 11
    assert len(events(journal, pb.KeyIncremented)) == 2 * ROUNDS

    with jax_pair(coordinator.address, "train", ROUNDS) as pair:
        assert_trained(pair)
    assert [opened.number for opened in events(journal, pb.AttemptOpened)] == [1, 2]
    assert attempt_in(journal).keys.values["counter"] == b"%d" % (2 * ROUNDS)
    assert not events(journal, pb.TaskFailed)


def test_a_preemption_notice_is_heard_after_an_outage_longer_than_the_heartbeat_timeout(
    servers, sqlite_journal
):
    coordinator = coordinator_for(servers, sqlite_journal).start()
    with jax_pair(coordinator.address, "preemption") as pair:
        pair[0].until("step", 3)
        coordinator.kill()
        time.sleep(1.5 * HEARTBEAT_TIMEOUT)  # The outage itself.
        coordinator.start()
        pair[1].send_signal(signal.SIGTERM)
        first, second = (process.until("preempted_at") for process in pair)
        assert first == second
        assert [process.wait() for process in pair] == [0, 0]


def test_jax_reads_our_answers_and_errors(servers, sqlite_journal):
    with jax_pair(coordinator_for(servers, sqlite_journal).start().address, "tour") as pair:
        for process in pair:
            saw = process.until("listing")
            assert saw["again"].startswith("ALREADY_EXISTS")
            assert saw["absent"].startswith("NOT_FOUND")
            assert saw["listing"] == [["d/0", 5_000_000], ["d/1", 5_000_000]]
            assert saw["live"] == [0, 1]
            assert saw["late"].startswith("DEADLINE_EXCEEDED")
            assert "Missing, though registered: worker/1" in saw["late"]
            assert saw["deleted"] == []
        assert [process.wait() for process in pair] == [0, 0]


def test_a_dead_process_ends_its_peer_and_a_killed_job_can_run_again_at_once(
    servers, sqlite_journal
):
    address = coordinator_for(servers, sqlite_journal).start().address
    with jax_pair(address, "idle", stderr=subprocess.PIPE) as (survivor, victim):
        survivor.until("step")
        victim.until("step")
        victim.kill_all()
        assert "task worker/1 sent no heartbeat for 6 s" in survivor.stderr.read()
        assert survivor.wait() != 0
    for _ in range(2):
        with jax_pair(address, "idle") as pair:
            for process in pair:
                process.until("step")
    assert len(events(sqlite_journal, pb.AttemptOpened)) == 3


def test_a_recoverable_process_is_replaced_and_joins_the_round_that_is_due(servers, sqlite_journal):
    coordinator = coordinator_for(servers, sqlite_journal, "--recoverable").start()
    address, env = coordinator.address, {"JAX_ENABLE_RECOVERABILITY": "true"}
    with jax_pair(address, "recovery", env=env) as (survivor, victim):
        victim.until("step")
        victim.kill_all()
        assert survivor.until("live") == {"live": [0]}
        coordinator.start()
        with Program(address, PEERS / "jax_job.py", "recovery", 1, env=env) as replacement:
            assert survivor.until("life") == {"life": 1, "live": [0, 1]}
            assert replacement.until("life") == {"life": 2, "live": [0, 1]}
            assert (survivor.wait(), replacement.wait()) == (0, 0)
    passed = events(sqlite_journal, pb.BarrierPassed)
    assert [end.counter for end in passed if end.barrier == "step"] == [0, 1, 2, 3, 4]
    assert len(events(sqlite_journal, pb.AttemptOpened)) == 1
