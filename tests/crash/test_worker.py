"""A real worker, killed with SIGKILL, loses nothing that it acknowledged and doubles nothing."""

import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime.sessions import Code, Device, WorkerClient
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.worker.state import MACHINE
from tests.sessions.support import STREAM, cpu, fails, handles
from tests.support.commands import perdure
from tests.support.journals import events_of, state_of
from tests.support.marks import slow_on
from tests.support.waiting import wait_until


def master(incarnation, task="chief"):
    return {"master_task": task, "master_incarnation": incarnation}


def assert_verifies(journal):
    result = perdure("replay", "verify", journal)
    assert result.returncode == 0, result.stderr


def test_all_that_a_worker_knows_outlives_a_kill(servers, journal):
    server = servers("worker", journal).start()
    with WorkerClient(server.address) as client:
        client.create_session("collected", **master(1))
        client.create_session("live", cluster={"ps": ["a:1"]}, job="ps", isolated=True, **master(2))
        remote = Device(name=cpu("t", 0), incarnation=2**64 - 1)
        client.update_session("live", cluster={"t": ["b:1"]}, remote_devices=[remote])
        client.set_logging(True)
        before = client.devices(), client.list_sessions()

        server.start()

        assert (client.devices(), client.list_sessions()) == before
        with fails(Code.ABORTED, "collected when its master 'chief' restarted"):
            client.get_session("collected")
        with fails(Code.FAILED_PRECONDITION, "was replaced"):
            client.create_session("late", **master(1))
        client.create_session("next", **master(3))
        assert handles(client) == ["next"]


@slow_on("sqlite")
@pytest.mark.parametrize(("point", "left"), [("before-commit", "old"), ("before-reply", "new")])
def test_a_collection_and_its_create_commit_together_and_once(servers, journal, point, left):
    server = servers("worker", journal).start()
    with WorkerClient(server.address) as client, ThreadPoolExecutor() as pool:
        client.create_session("old", **master(1))
        server.start({"PERDURE_CRASH_AT": f"{point}:2"})  # The start itself is the first commit.
        create = pool.submit(client.create_session, "new", **master(2))
        assert server.wait(60) == -signal.SIGKILL
        assert list(state_of(journal, STREAM, MACHINE).sessions) == [left]
        assert not create.done()

        server.start()
        create.result()
        assert handles(client) == ["new"]
    assert [e.handles for e in events_of(journal, STREAM, MACHINE, pb.SessionsCollected)] == [
        ["old"]
    ]


@slow_on("postgres")
def test_a_retried_delete_spares_the_handles_next_session(servers, journal):
    server = servers("worker", journal).start()
    with WorkerClient(server.address) as client, ThreadPoolExecutor() as pool:
        client.create_session("s")
        server.start({"PERDURE_CRASH_AT": "before-reply:2"})
        delete = pool.submit(client.delete_session, "s")
        assert server.wait(60) == -signal.SIGKILL
        # At another address, so that this create is sure to come before the retry.
        with servers("worker", journal).start() as other, WorkerClient(other.address) as second:
            second.create_session("s", isolated=True)
        server.start()
        delete.result()
        assert client.get_session("s").isolated


@slow_on("sqlite")
@pytest.mark.parametrize("point", ["before-commit:2", "before-reply:2", "during-recovery"])
def test_a_worker_killed_in_its_first_start_gets_one_incarnation(servers, journal, point):
    server = servers("worker", journal).launch({"PERDURE_CRASH_AT": point})
    assert server.wait(60) == -signal.SIGKILL
    with WorkerClient(server.start().address) as client:
        (device,) = client.devices()
    (configured,) = events_of(journal, STREAM, MACHINE, pb.WorkerConfigured)
    assert configured.devices[0].incarnation == device.incarnation


@slow_on("postgres")
@pytest.mark.parametrize("point", ["during-snapshot", "during-pruning"])
def test_a_kill_amid_housekeeping_loses_no_session(servers, journal, point):
    server = servers("worker", journal, "--retain", "1MB").start({"PERDURE_CRASH_AT": point})
    bulky = {"ps": [f"{'h' * 250}:{port}" for port in range(2000)]}
    revived = threading.Event()

    def churn(client):
        kept = []
        while not revived.is_set():
            client.create_session("bulky", cluster=bulky, job="ps", **master(len(kept)))
            kept.append(f"kept-{len(kept):04}")
            client.create_session(kept[-1])
        return kept

    with ThreadPoolExecutor() as pool, WorkerClient(server.address) as client:
        kept = pool.submit(churn, client)
        assert server.wait(60) == -signal.SIGKILL
        server.start()
        revived.set()
        expected = ["bulky", *kept.result()]
        assert handles(client) == expected
    assert_verifies(journal)


class RandomMaster:
    """Creates, deletes and restarts at random, and notes what the worker should make of it."""

    def __init__(self, name):
        self.name, self.random = name, random.Random(name)
        self.live, self.created, self.deleted, self.collected = [], [], [], []
        self.incarnation = 0

    def run(self, address, stop):
        with WorkerClient(address) as client:
            while not stop.is_set():
                self.step(client)

    def step(self, client):
        roll = self.random.random()
        if roll < 0.3 and self.live:
            self.deleted.append(self.live.pop(self.random.randrange(len(self.live))))
            client.delete_session(self.deleted[-1])
            return
        if roll > 0.9:
            self.incarnation += 1
            self.collected += self.live
            self.live = []
        handle = f"{self.name}-{len(self.created)}"
        client.create_session(handle, **master(self.incarnation, self.name))
        self.created.append(handle)
        self.live.append(handle)


@slow_on("postgres")
def test_random_kills_under_load_leave_each_event_exactly_once(servers, journal):
    server = servers("worker", journal).start()
    masters, stop = [RandomMaster(f"m{number}") for number in range(4)], threading.Event()
    moments = random.Random(0)

    def of_all(field):
        return Counter(handle for each in masters for handle in list(getattr(each, field)))

    with ThreadPoolExecutor(len(masters)) as pool:
        runs = [pool.submit(each.run, server.address, stop) for each in masters]
        try:
            for _ in range(5):
                goal = of_all("created").total() + moments.randrange(5, 80)
                wait_until(lambda goal=goal: of_all("created").total() >= goal, "more sessions")
                server.start()
        finally:
            stop.set()
        for run in runs:
            run.result()

    def journaled(kind):
        return events_of(journal, STREAM, MACHINE, kind)

    with WorkerClient(server.address) as client:
        assert handles(client) == sorted(of_all("live"))
    assert Counter(e.session.handle for e in journaled(pb.SessionCreated)) == of_all("created")
    assert Counter(e.handle for e in journaled(pb.SessionDeleted)) == of_all("deleted")
    collected = Counter(handle for e in journaled(pb.SessionsCollected) for handle in e.handles)
    assert collected == of_all("collected") != Counter()
    assert_verifies(journal)
