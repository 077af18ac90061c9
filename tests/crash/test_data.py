"""The data service's processes die, and the batches stay the same."""

import random
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runtime.data import Dataset
from runtime.wire.pb import data_worker_events_pb2 as worker_pb
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.support.commands import perdure
from tests.support.data import DataCluster, flat, take
from tests.support.marks import slow_on
from tests.support.waiting import wait_until

# Splits take several chunks, so that kills land inside them.
SHARDS = (
    Dataset.from_shards(range(60), lambda shard: range(shard * 400, shard * 400 + 400))
    .shuffle(seed=1, interleave=3)
    .filter(lambda x: x % 11)
    .map(lambda x: (x, random.random(), np.random.rand(), bytes(20_000)))
)
NUMBERS = Dataset.range(20_000).shuffle(seed=1)


def assert_sound(cluster):
    wait_until(lambda: not cluster.state().tasks, "every task to end")
    received = Counter((e.iteration, e.run) for e in cluster.events(pb.SplitsReceived))
    assert max(received.values()) == 1
    result = perdure("replay", "verify", cluster.journal)
    assert result.returncode == 0, result.stderr


@slow_on("sqlite")
def test_random_kills_change_no_element_and_no_order(servers, journal):
    cluster = DataCluster(servers, journal)
    chance = random.Random(1)
    victims = [cluster.dispatcher, *cluster.workers] * 3
    chance.shuffle(victims)
    kills = dict(zip(chance.sample(range(20_000), len(victims)), victims, strict=True))
    with cluster.loader(SHARDS, prefetch_bytes=4 << 20) as loader:
        for number, (got, expected) in enumerate(zip(loader, SHARDS, strict=True)):
            assert got == expected
            if number in kills:
                kills.pop(number).launch()
    assert not kills
    assert_sound(cluster)


@slow_on("postgres")
@pytest.mark.parametrize("point", ["before-commit", "before-reply"])
def test_the_dispatcher_dies_around_each_of_its_first_commits(servers, journal, point):
    cluster = DataCluster(servers, journal, workers=1)
    cluster.dispatcher.kill()
    with cluster.loader(NUMBERS, 100, job="j") as loader, ThreadPoolExecutor() as pool:
        reading = pool.submit(flat, loader)
        for commit in (2, 3, 3, 3):  # The start itself is the first.
            cluster.dispatcher.launch({"PERDURE_CRASH_AT": f"{point}:{commit}"})
            assert cluster.dispatcher.wait(120) == -signal.SIGKILL
        cluster.dispatcher.start()
        assert reading.result(120) == list(NUMBERS)
        assert_sound(cluster)
    assert len(cluster.events(pb.ReaderOpened)) == len(cluster.events(pb.IterationOpened)) == 1


@slow_on("sqlite")
@pytest.mark.parametrize(("point", "counted"), [("before-report", 0), ("after-report", 1)])
def test_a_completion_outlives_its_worker_and_counts_once(servers, journal, point, counted):
    cluster = DataCluster(servers, journal, "--worker-timeout", 600, workers=1)
    worker = cluster.workers[0].start({"PERDURE_CRASH_AT": point})
    with cluster.loader(NUMBERS, 100) as loader:
        assert flat(loader) == list(NUMBERS)
        assert worker.wait(60) == -signal.SIGKILL
    assert cluster.worker_state().unreported == {1}
    assert cluster.state().tasks_completed == counted
    worker.start()
    wait_until(lambda: cluster.worker_events(kind=worker_pb.CompletionReported))
    assert [event.task for event in cluster.events(pb.TaskCompleted)] == [1]
    assert_sound(cluster)


def test_a_frozen_dispatcher_blames_nobody_for_its_own_silence(servers, sqlite_journal):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 2.5, workers=1)
    with cluster.loader(NUMBERS, 100, prefetch_bytes=1 << 18) as loader:
        batches = take(loader, 3)
        cluster.dispatcher.send(signal.SIGSTOP)
        wait_until(lambda: "waiting for the dispatcher" in cluster.workers[0].log.read_text())
        cluster.dispatcher.send(signal.SIGCONT)
        assert flat([*batches, *loader]) == list(NUMBERS)
    assert cluster.events(pb.WorkerLost) == []


CONSUMER = """
import os, sys
from runtime.data import Dataset, Loader

dataset = Dataset.range(20_000).shuffle(seed=1)
with Loader(dataset, batch_size=1000, dispatcher=sys.argv[1], job="consumer") as loader:
    for number, batch in enumerate(loader):
        if number == 7:
            os.kill(os.getpid(), 9)
        print(*batch, flush=True)
        loader.commit()
"""


@slow_on("postgres")
def test_a_killed_consumer_resumes_at_its_commit(servers, journal):
    cluster = DataCluster(servers, journal, workers=1)
    command = [sys.executable, "-c", CONSUMER, cluster.dispatcher.address]
    runs = []
    for _ in range(3):
        runs.append(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False))
        cluster.dispatcher.launch()
    assert [run.returncode for run in runs] == [-9, -9, 0]
    assert [int(x) for run in runs for x in run.stdout.split()] == list(NUMBERS)
