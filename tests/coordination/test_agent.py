"""Our agent against real coordinators, which are killed at the worst moments."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from runtime.coordination import Agent, Client, ClientCache, Code, Config, StatusError, Task
from runtime.coordination.decide.checks import MAX_VALUE_BYTES
from runtime.errors import ConfigError
from runtime.tools.crashtest.proxy import Proxy
from runtime.wire.addresses import parse_address
from runtime.wire.pb import coordination_events_pb2 as pb
from tests.sessions.support import fails
from tests.support.commands import perdure
from tests.support.coordination import attempt_in, events
from tests.support.marks import slow_on
from tests.support.waiting import wait_until

W0, W1, W2 = (Task("worker", index) for index in range(3))


def test_the_two_ways_to_initialise_and_the_cache(coordinator):
    address = coordinator("--tasks", "worker=2").start().address
    cluster, leader = {"ps": [address], "worker": ["a:1", "b:1"]}, Task("ps", 0)
    config = Config(leader=leader, jobs={"worker": 2})
    with (
        ClientCache(cluster) as cache,
        grpc.insecure_channel(address) as channel,
        Agent() as first,
        Agent() as second,
    ):
        assert cache.shared(leader) is cache.shared("/job:ps/task:0")
        with cache.owned(leader) as own:
            assert own is not cache.shared(leader)
        with pytest.raises(ConfigError, match="has no /job:ps/replica:0/task:1"):
            cache.shared(Task("ps", 1))
        with fails(Code.FAILED_PRECONDITION, "not been initialised"):
            first.connect()
        with pytest.raises(ConfigError, match="leader"):
            first.initialize_from_server_def(Config().server_def(cluster, W0), cache)
        assert not first.is_initialized

        first.initialize_from_server_def(config.server_def(cluster, W0), cache)
        second.initialize("worker", 1, config, channel)
        for agent, task in ((first, W0), (second, W1)):
            assert (agent.is_initialized, agent.task) == (True, task)
            with fails(Code.FAILED_PRECONDITION, "already initialised"):
                agent.initialize("worker", 0, config, cache.shared(leader))
            with fails(Code.FAILED_PRECONDITION, "already initialised"):
                agent.initialize_from_server_def(config.server_def(cluster, W0), cache)
            agent.connect()
        first.insert("k", "v")
        assert second.get("k") == b"v"


def test_keys_devices_and_rosters(coordinator, agents, pool):
    server = coordinator("--tasks", 2).start()
    (first,) = agents(server, 0)
    before = first.roster()
    assert [status.state for status in before.tasks.values()] == ["connected", "disconnected"]
    with fails(Code.DEADLINE_EXCEEDED, "a task to change"):
        first.watch(before.version, timeout=0.1)
    watching = pool.submit(first.watch, before.version, job="worker")
    (second,) = agents(server, 1)
    assert watching.result().tasks[W1].state == "connected"

    waiting = pool.submit(first.get, "/dir//count")
    with fails(Code.DEADLINE_EXCEEDED, "'absent'"):
        first.get("absent", timeout=0.1)
    assert (second.increment("dir/count", 5), waiting.result()) == (5, b"5")
    for key in ("dir", "dirx", "dir/a/b"):
        second.insert(key, b"\xff")
    assert first.directory("dir") == {"dir/a/b": b"\xff", "dir/count": b"5"}
    first.delete("dir")
    assert [first.try_get(key) for key in ("dir", "dir/a/b", "dirx")] == [None, None, b"\xff"]

    devices = pool.submit(second.wait_for_all_tasks, [b"c"])
    assert first.wait_for_all_tasks([b"a", b"b"]) == devices.result() == [b"a", b"b", b"c"]


def test_bad_input_is_refused_and_the_service_goes_on(coordinator, agents):
    server = coordinator("--tasks", 2).start()
    (agent,) = agents(server, 0)
    agent.insert("text", "x")
    agent.insert("most", str(2**63 - 1))
    agent.barrier("alone", timeout=60, tasks=[W0])
    for code, call in (
        (Code.INVALID_ARGUMENT, lambda: agents(server, 2)),
        (Code.INVALID_ARGUMENT, lambda: agent.roster([W2])),
        (Code.INVALID_ARGUMENT, lambda: agent.watch(0, job="nobody")),
        (Code.INVALID_ARGUMENT, lambda: agent.alive_tasks([W1])),
        (Code.INVALID_ARGUMENT, lambda: agent.barrier("alone", timeout=60)),
        (Code.INVALID_ARGUMENT, lambda: agent.barrier("b", timeout=60, tasks=[])),
        (Code.INVALID_ARGUMENT, lambda: agent.barrier("perdure::shutdown", timeout=60)),
        (Code.INVALID_ARGUMENT, lambda: agent.get("k" * 5000)),
        (Code.INVALID_ARGUMENT, lambda: agent.report_error(StatusError(Code.OK, "fine"))),
        (Code.RESOURCE_EXHAUSTED, lambda: agent.insert("big", bytes(MAX_VALUE_BYTES + 1))),
        (Code.ALREADY_EXISTS, lambda: agent.insert("text", "x")),
        (Code.FAILED_PRECONDITION, lambda: agent.increment("text")),
        (Code.OUT_OF_RANGE, lambda: agent.increment("most")),
    ):
        with fails(code):
            call()
    agent.barrier("alone", timeout=float("inf"), tasks=[W0])
    agent.insert("\0\x1b[2J'; --", "v")
    assert agent.error is None


@slow_on("postgres")
def test_nothing_is_lost_or_doubled_when_replies_are(servers, journal, agents, pool):
    server = servers("coordinator", journal, "--tasks", 2, "--shutdown-timeout", 60).start()

    def work(agent):
        tickets = []
        for step in range(25):
            agent.insert(f"{step}/{agent.task.index}", "v")
            agent.get(f"{step}/{1 - agent.task.index}")
            tickets.append(agent.increment("counter"))
            assert list(agent.alive_tasks()) == [W0, W1]
            agent.barrier("step", timeout=600)
        agent.shutdown()
        return tickets

    both = agents(server, 0, 1)
    server.kill()
    working = [pool.submit(work, agent) for agent in both]
    for commits in (5, 6, 7, 8, 9):
        server.start({"PERDURE_CRASH_AT": f"before-reply:{commits}"})
        assert server.wait(60) == -signal.SIGKILL
    server.start()
    assert sorted(ticket for each in working for ticket in each.result()) == list(range(1, 51))
    assert len(events(journal, pb.AliveAgreed)) == 25
    assert [agent.error for agent in both] == [None, None]


@pytest.mark.slow
def test_a_deadline_outlives_a_restart_and_the_outage_expires_nobody(
    coordinator, agents, pool, sqlite_journal
):
    server = coordinator("--tasks", 3, "--heartbeat-timeout", 3).start()
    first, second = agents(server, 0, 1)
    waiting = pool.submit(first.barrier, "b", timeout=4)
    (opened,) = wait_until(lambda: events(sqlite_journal, pb.BarrierOpened))
    server.kill()
    with fails(Code.DEADLINE_EXCEEDED, "waiting for the key"):
        second.get("k", timeout=1)
    time.sleep(2)  # The rest of the outage.
    server.start()
    with fails(Code.DEADLINE_EXCEEDED, "registered: worker/1. Missing, and never .*: worker/2"):
        waiting.result()
    assert events(sqlite_journal, pb.BarrierOpened) == [opened]
    assert not events(sqlite_journal, pb.TaskFailed)

    server.stop()
    log = perdure("replay", "log", sqlite_journal, "--json").stdout.splitlines()
    (arrival,) = [line for line in map(json.loads, log) if line["kind"] == "TaskArrived"]
    assert arrival["time"]
    assert arrival["subjects"] == ["barrier:b", "task:worker/0"]
    for command in ("state", "verify"):
        assert perdure("replay", command, sqlite_journal).returncode == 0


def test_the_first_error_reaches_each_callback_once_and_reset_clears_it(
    coordinator, agents, pool, sqlite_journal
):
    server, heard = coordinator("--tasks", 2, "--heartbeat-timeout", 3).start(), []
    first, second = agents(server, 0, 1, on_error=heard.append)
    first.report_error(StatusError(Code.DATA_LOSS, "NaN"))
    second.report_error(StatusError(Code.INTERNAL, "later"))
    wait_until(lambda: len(heard) == 2)
    assert first.roster().tasks[W0].error.code is Code.DATA_LOSS
    for agent in (first, second):
        agent.reset()
    for agent in (first, second):
        agent.connect()
    passing = pool.submit(first.barrier, "b", timeout=60)
    second.barrier("b", timeout=60)
    passing.result()
    assert (len(heard), first.error) == (2, None)

    second.close()
    wait_until(lambda: len(heard) == 3)
    assert heard[2] is first.error
    assert first.error.code is Code.UNAVAILABLE
    assert "worker/1 sent no heartbeat" in first.error.message
    assert attempt_in(sqlite_journal).opened.number == 1


def test_an_exception_in_the_block_is_reported_and_a_new_run_starts_empty(coordinator, agents):
    server = coordinator("--tasks", 2).start()
    first, second = agents(server, 0, 1)
    first.insert("k", "old")
    with pytest.raises(ZeroDivisionError), first:
        _ = 1 / 0
    assert "ZeroDivisionError" in wait_until(lambda: second.error).message
    (new,) = agents(server, 0)
    assert new.try_get("k") is None
    with fails(Code.INTERNAL, "another run"):
        second.insert("k", "old")
    (newer,) = agents(server, 0)  # A conflict, which it retries by itself.
    assert wait_until(lambda: new.error)
    assert newer.increment("n") == 1


def test_an_outage_past_the_bound_is_an_error(coordinator):
    server, heard = coordinator("--tasks", 1, "--heartbeat-timeout", 2).start(), []
    with Client(server.address, max_outage=1) as client, Agent() as agent:
        agent.initialize("worker", 0, Config(), client, on_error=heard.append)
        agent.connect()
        server.kill()
        with fails(Code.UNAVAILABLE, "no answer from the coordinator"):
            agent.get("k")
        assert wait_until(lambda: heard)[0].code is Code.UNAVAILABLE


@pytest.mark.slow
def test_connections_that_keep_breaking_are_not_one_long_outage(coordinator):
    server = coordinator("--tasks", 1, "--heartbeat-timeout", 24).start()
    with (
        ThreadPoolExecutor() as pool,
        Proxy(parse_address(server.address)) as proxy,
        Client(f"127.0.0.1:{proxy.port}", max_outage=8) as client,
        Agent() as agent,
    ):
        agent.initialize("worker", 0, Config(), client)
        agent.connect()
        waiting = pool.submit(agent.get, "late")
        for _ in range(20):  # Past the bound and a hold, for the beats and for the waiting call.
            time.sleep(1)
            proxy.cut()
        agent.insert("late", "here")
        assert (waiting.result(), agent.error) == (b"here", None)


def test_agents_follow_a_restart_with_a_shorter_heartbeat_timeout(coordinator, agents):
    server = coordinator("--tasks", 2, "--recoverable", "--heartbeat-timeout", 600).start()
    (healthy,) = agents(server, 0)
    server.arguments[-1] = "3"
    server.start()
    for _ in range(2):  # Each expiry shows that a whole time-out has passed.
        agents(server, 1)[0].close()
        wait_until(lambda: healthy.roster().tasks[W1].state == "error")
    assert (healthy.roster().tasks[W0].state, healthy.error) == ("connected", None)


def test_a_failing_exit_from_the_block_is_reported(coordinator, agents):
    first, second = agents(coordinator("--tasks", 2).start(), 0, 1)
    with pytest.raises(SystemExit), first:
        raise SystemExit(3)
    assert second.roster().tasks[W0].state == "error"
    assert "SystemExit(3)" in wait_until(lambda: second.error).message


def test_the_whole_store_works_through_a_kill(coordinator, agents, pool):
    server = coordinator("--tasks=2").start()
    first, second = agents(server, 0, 1)
    both, item = pool.submit(second.get_many, ["a", "b"]), pool.submit(second.pop, "work")
    assert first.compare_and_set("lock", None, "mine")
    assert not second.compare_and_set("lock", None, "yours")
    first.append("log", "x")
    server.start()
    assert second.compare_and_set("lock", "mine", "yours")
    first.append("log", "y")
    first.set_many({"a": "1", "b": b"2"})
    for value in "pq":
        first.push("work", value)
    assert (both.result(), item.result()) == ([b"1", b"2"], b"p")
    assert (first.queue_length("work"), first.try_pop("work"), first.try_pop("work")) == (
        1,
        b"q",
        None,
    )
    assert (first.get("log"), first.keys()) == (b"xy", ["a", "b", "lock", "log"])
    assert (first.has(["a", "log"]), first.has(["a", "work"])) == (True, False)
    for wait in (
        lambda: first.wait(["a", "c"], timeout=0.1),
        lambda: first.pop("work", timeout=0.1),
    ):
        with pytest.raises(StatusError, match="gave up after"):
            wait()
