"""Six incidents, staged on real processes in one journal. Tests see only a copy of it."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest

from runtime.coordination import Agent, Config
from runtime.data import Dataset
from runtime.sessions import Session, StatusError, WorkerClient
from runtime.wire.pb import data_worker_events_pb2 as worker_pb
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.replay.support import perdure
from tests.support.data import DataCluster, take
from tests.support.servers import server_maker
from tests.support.waiting import wait_until

BAD_LINE = 1234


@pytest.fixture(scope="package")
def incidents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incidents")
    live, planted = str(folder / "live.db"), SimpleNamespace(journal=str(folder / "run.db"))
    with server_maker(folder) as servers:
        worker = servers("worker", live, "--job", "ps").launch()
        coordinator = servers("coordinator", live, "--tasks", 3).launch()
        cluster = DataCluster(servers, live, "--worker-timeout", 600, workers=1)
        _restart_a_master(worker.wait_ready())
        _crash_before_a_report(cluster)
        _spoil_a_variable(worker)
        _train_on_a_bad_record(cluster, folder, planted)
        _miss_a_barrier(coordinator.wait_ready())
        _kill_a_busy_worker(cluster, planted)
        worker.stop()
    copied = perdure("journal", "copy", live, planted.journal)
    assert copied.returncode == 0, copied.stderr
    return planted


def _restart_a_master(worker):
    with WorkerClient(worker.address) as client:
        client.create_session("train", master_task="chief", master_incarnation=1)
        worker.start()
        client.create_session("train-again", master_task="chief", master_incarnation=2)


def _crash_before_a_report(cluster):
    worker = cluster.workers[0].start({"PERDURE_CRASH_AT": "before-report"})
    with cluster.loader(Dataset.range(100), 10, job="warm-up") as loader:
        list(loader)
        assert worker.wait(60) == -signal.SIGKILL
    worker.start()
    wait_until(lambda: cluster.worker_events(kind=worker_pb.CompletionReported))


def _spoil_a_variable(worker):
    with Session({"ps": [worker.address]}, master_task="trainer") as session:
        table = session.variable("embeddings", np.zeros((50, 4), np.float32))
        for update in range(1, 21):
            table.scatter_add([update], np.full((1, 4), np.nan if update == 13 else 1, np.float32))


def _train_on_a_bad_record(cluster, folder, planted):
    """The loss jumps, and the trainer goes back to its checkpoint and meets the record again."""
    planted.corpus = folder / "corpus.txt"
    lines = ("1e30" if line == BAD_LINE else "0.5" for line in range(1, 2001))
    planted.corpus.write_text("\n".join(lines))
    dataset = Dataset.text_lines(planted.corpus, split_bytes=1000).map(float)
    with cluster.loader(dataset, 25, job="train") as loader:
        step = 0
        for _ in range(2):
            batches = iter(loader)
            while max(np.concatenate(take(batches, 2))) < 1:
                loader.mark(step=step)
                if (step := step + 1) == 20:
                    checkpoint = loader.state_dict()
            loader.mark(step=step)
            planted.bad_step, step = step, 20
            loader.load_state_dict(checkpoint)

        def marks():
            return [mark.step for e in cluster.events(pb.BatchesRead) for mark in e.marks]

        wait_until(lambda: marks().count(planted.bad_step) == 2)


def _miss_a_barrier(coordinator):
    agents = [Agent() for _ in range(3)]
    try:
        for index, agent in enumerate(agents):
            agent.initialize("worker", index, Config(), coordinator.address)
            agent.connect()
        agents[0].insert("checkpoint/latest", "step-20")
        agents[0].delete("checkpoint")
        with pytest.raises(StatusError):
            agents[0].barrier("saved", timeout=0.5, tasks=[agents[0].task, agents[2].task])
        for agent in agents:
            agent.shutdown()
    finally:
        for agent in agents:
            agent.close()


def _kill_a_busy_worker(cluster, planted):
    """Splits are larger than all buffers, so the worker dies with one half sent."""
    dataset = Dataset.from_shards(range(2), lambda shard: (bytes(1 << 20) for _ in range(60)))
    with cluster.loader(dataset, job="images", prefetch_bytes=1 << 20) as loader:
        elements = iter(loader)
        next(elements)
        cluster.workers[0].kill()
        cluster.add_workers(1)
        assert sum(1 for _ in elements) == 119
        wait_until(lambda: not cluster.state().iterations)
    moves = [
        e for e in cluster.events(pb.SplitsAssigned) if e.span.split == 0 and e.moved_from_task
    ]
    planted.dead_task = moves[0].moved_from_task
