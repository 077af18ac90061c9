"""Stock programs, while their workers and our dispatcher are killed."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from runtime.data import DataError, Dataset, register
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.peers.tf_data.remote import RemoteError, served
from tests.support.data import DataCluster
from tests.support.waiting import wait_until


def shuffled(address, count):
    return lambda tf: served(tf, tf.data.Dataset.range(count).shuffle(1000), address)


def splits_of(event):
    return {split for drawn in event.splits for split in range(drawn.start, drawn.stop)}


def read_until_drawn(tf_process, cluster, worker):
    def has_drawn():
        state = cluster.state()
        return any(set(s.drawn) & state.workers[worker].tasks for s in state.sharing.values())

    seen = tf_process.take(1000)
    while not has_drawn():
        seen += tf_process.take(100)
    return seen


@pytest.mark.timeout(900)  # Each element is a split, and so a commit.
@pytest.mark.parametrize(("policy", "count"), [("reissue", 20_000), ("drop", 4000)])
def test_a_worker_is_killed_and_never_returns(
    servers, sqlite_journal, tf_process, victim, policy, count
):
    options = "--worker-timeout", 4, "--on-worker-loss", policy
    cluster = DataCluster(servers, sqlite_journal, *options, workers=0)
    address = cluster.dispatcher.address
    # At the stock interval of 30 s, so that only probing can tell the living from the dead.
    (doomed,) = victim.start_workers(address, heartbeat_interval_ms=30_000)
    tf_process.start_workers(address, heartbeat_interval_ms=30_000)
    tf_process.open(shuffled(address, count))
    seen = read_until_drawn(tf_process, cluster, doomed)
    victim.kill()
    seen = Counter(seen + tf_process.take())

    (orphaned,) = cluster.events(pb.SplitsOrphaned)
    assert (orphaned.worker, orphaned.reissued) == (doomed, policy == "reissue")
    lost, repeated = set(range(count)) - set(seen), {n for n in seen if seen[n] > 1}
    if policy == "reissue":
        assert (lost, repeated - splits_of(orphaned)) == (set(), set())
    else:
        assert set() < lost <= splits_of(orphaned)
        assert not repeated
        assert "may be lost" in cluster.dispatcher.log.read_text()
    later = tf_process.read(lambda tf: served(tf, tf.data.Dataset.range(3), address, "OFF"))
    assert later == [0, 1, 2]


def test_a_worker_that_restarts_has_its_splits_issued_again(
    servers, sqlite_journal, tf_process, victim
):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 3000, workers=0)
    address = cluster.dispatcher.address
    (worker,) = victim.start_workers(address)
    tf_process.open(shuffled(address, 1500))
    seen = tf_process.take(200)
    victim.kill()
    tf_process.start_workers(address, port=int(worker.split(":")[1]))
    assert set(seen + tf_process.take()) == set(range(1500))
    assert [e.reason for e in cluster.events(pb.TaskRetired)] == [pb.TaskRetired.WORKER_RESTARTED]


def test_a_lost_workers_shard_goes_to_another(servers, sqlite_journal, tf_process, victim):
    options = "--worker-timeout", 4, "--worker-addresses", "127.0.0.1,127.0.0.1"
    address = servers("dispatcher", sqlite_journal, *options).start().address
    victim.start_workers(address)
    tf_process.start_workers(address)
    tf_process.open(lambda tf: served(tf, tf.data.Dataset.range(1000), address, "DATA"))
    seen = tf_process.take(100)
    victim.kill()
    assert set(seen + tf_process.take()) == set(range(1000))


def test_the_epoch_ends_although_the_dispatcher_is_killed(servers, journal, tf_process):
    cluster = DataCluster(servers, journal, workers=0)
    address = cluster.dispatcher.address
    tf_process.start_workers(address, 2)
    tf_process.open(shuffled(address, 4000))
    seen = []
    for _ in range(2):
        seen += tf_process.take(500)
        cluster.dispatcher.launch()
    seen += tf_process.take()
    assert len(set(seen)) == len(seen) >= 4000 - 2 * 2  # Each worker can lose one reply to a kill.


def test_coordinated_reads_stay_paired_as_workers_join_and_leave(
    servers, sqlite_journal, tf_process, victim
):
    cluster = DataCluster(servers, sqlite_journal, "--worker-timeout", 4, workers=0)
    address = cluster.dispatcher.address
    tf_process.start_workers(address)

    def begin(tf, kept):
        numbers = tf.data.Dataset.range(10**9).repeat()
        options = {"job_name": "paired", "num_consumers": 2}
        consumers = [
            served(tf, numbers, address, "OFF", consumer_index=n, **options) for n in (0, 1)
        ]
        iterators = [consumer.as_numpy_iterator() for consumer in consumers]
        pool = ThreadPoolExecutor(2)  # A round needs both to ask at once, as two trainers would.
        kept.iterator = iter(lambda: tuple(pool.map(next, iterators)), None)

    def read_until(condition):
        def read():
            pairs.extend(tf_process.take(20))
            return condition()

        wait_until(read, timeout=120)

    def members():
        (sharing,) = cluster.state().sharing.values()
        return len(sharing.members)

    pairs = []
    tf_process.run(begin)
    read_until(lambda: len(pairs) > 100)
    (joiner,) = victim.start_workers(address)
    read_until(lambda: [first for first, _ in pairs].count(0) == 2)
    cluster.dispatcher.start()
    read_until(lambda: members() == 2)
    victim.kill()
    read_until(lambda: joiner not in cluster.state().workers)
    assert members() == 1
    assert {(first % 2, second - first) for first, second in pairs} == {(0, 1)}


def from_id(address, dataset_id, mode="distributed_epoch"):
    return lambda tf: tf.data.experimental.service.from_dataset_id(mode, address, dataset_id)


def test_a_stock_client_reads_a_python_dataset(servers, sqlite_journal, tf_process):
    cluster = DataCluster(servers, sqlite_journal)
    address = cluster.dispatcher.address

    def record(n):
        return {"z": n, "a": (f"é{n}\0", np.full(n % 3, 0.5, np.float32)), "t": torch.ones(2, 1)}

    dataset = register(Dataset.range(100).shuffle(seed=1).map(record), dispatcher=address)
    elements = sorted(tf_process.read(from_id(address, dataset)), key=lambda element: element["z"])
    assert [(e["z"], e["a"][0], e["a"][1].tolist(), e["t"].tolist()) for e in elements] == [
        (n, f"é{n}\0".encode(), [0.5] * (n % 3), [[1], [1]]) for n in range(100)
    ]
    numbers = register(Dataset.range(70), dispatcher=address)
    assert Counter(tf_process.read(from_id(address, numbers, "parallel_epochs"))) == dict.fromkeys(
        range(70), 2
    )
    changing = register(Dataset.range(9).map(lambda n: n if n < 5 else "five"), dispatcher=address)
    with pytest.raises(RemoteError, match="record 5: its keys, types or numbers of dimensions"):
        tf_process.read(from_id(address, changing))
    with pytest.raises(DataError, match="cannot take this NoneType"):
        register(Dataset.from_indexable([None]), dispatcher=address)


def test_a_python_dataset_loses_nothing_to_kills(servers, sqlite_journal, tf_process):
    cluster = DataCluster(servers, sqlite_journal, workers=1)
    address = cluster.dispatcher.address
    tf_process.open(from_id(address, register(Dataset.range(2000), dispatcher=address)))
    seen = []
    for server in (cluster.dispatcher, cluster.workers[0]):
        seen += tf_process.take(300)
        server.launch()
    assert set(seen + tf_process.take()) == set(range(2000))
