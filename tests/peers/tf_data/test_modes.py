"""Unchanged tf.data programs and stock workers, against our dispatcher."""

import itertools
from collections import Counter

import pytest

from runtime.data import Dataset
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.peers.tf_data.remote import RemoteError, served
from tests.support.data import DataCluster
from tests.support.waiting import wait_until


@pytest.fixture
def cluster(servers, sqlite_journal, tf_process):
    listed = "--worker-addresses", "127.0.0.1,127.0.0.1:%port%"
    cluster = DataCluster(servers, sqlite_journal, *listed, workers=0)
    tf_process.start_workers(cluster.dispatcher.address, 2)
    return cluster


def test_every_sharding_mode(cluster, tf_process, tmp_path):
    address = cluster.dispatcher.address
    for part in range(4):
        (tmp_path / f"{part}.txt").write_text("".join(f"{n}\n" for n in range(part, 100, 4)))

    def pipeline(tf, mode):
        files = tf.data.Dataset.list_files(f"{tmp_path}/*.txt", shuffle=False)
        if mode == "HINT":
            files = files.shard(tf.data.experimental.SHARD_HINT, tf.data.experimental.SHARD_HINT)
        return served(tf, files.flat_map(tf.data.TextLineDataset), address, mode)

    for mode in ("OFF", "DYNAMIC", "FILE", "DATA", "FILE_OR_DATA", "HINT"):
        lines = tf_process.read(lambda tf, mode=mode: pipeline(tf, mode))
        assert Counter(map(int, lines)) == dict.fromkeys(range(100), 2 if mode == "OFF" else 1), (
            mode
        )
    tf_process.run(lambda tf, kept: delattr(kept, "iterator"))
    wait_until(lambda: not cluster.state().jobs, "unnamed jobs to go with their clients")


def test_registered_datasets_with_and_without_compression(cluster, tf_process):
    target = f"grpc://{cluster.dispatcher.address}"

    def build(tf, compression):
        service = tf.data.experimental.service
        keys = tf.lookup.KeyValueTensorInitializer(tf.range(9, dtype=tf.int64), list("abcdefghi"))
        table = tf.lookup.StaticHashTable(keys, "?")
        dataset = tf.data.Dataset.range(10).map(lambda n: {"letter": table.lookup(n)})
        name = service.register_dataset(target, dataset, compression, f"letters-{compression}")
        return service.from_dataset_id(service.ShardingPolicy.DYNAMIC, target, name)

    for compression in ("AUTO", None):
        elements = tf_process.read(lambda tf, compression=compression: build(tf, compression))
        assert b"".join(sorted(element["letter"] for element in elements)) == b"?abcdefghi"
    assert list(cluster.state().compression_disabled) == ["letters-AUTO"]


def test_a_named_job_is_shared_over_epochs_and_warns_when_used_again(cluster, tf_process):
    address = cluster.dispatcher.address

    def build(tf):
        return served(tf, tf.data.Dataset.range(300), address, job_name="shared")

    def two_consumers(tf, kept):
        consumers, epochs = [build(tf), build(tf)], []
        for _ in range(2):
            turns = itertools.zip_longest(*(c.as_numpy_iterator() for c in consumers))
            epochs.append([[n for n in got if n is not None] for got in zip(*turns, strict=True)])
        return epochs

    for first, second in tf_process.run(two_consumers):
        assert sorted(first + second) == list(range(300))
        assert min(len(first), len(second)) > 0
    assert tf_process.read(build) == []
    assert "needs a new job_name" in cluster.dispatcher.log.read_text()


def test_the_cross_trainer_cache_gives_each_trainer_everything(cluster, tf_process):
    address = cluster.dispatcher.address

    def build(tf, trainer):
        cache = tf.data.experimental.service.CrossTrainerCache(trainer_id=trainer)
        dataset = tf.data.Dataset.range(10**6).repeat()
        return served(tf, dataset, address, "OFF", job_name="cached", cross_trainer_cache=cache)

    for trainer in ("one", "two"):
        tf_process.open(lambda tf, trainer=trainer: build(tf, trainer))
        assert 0 in tf_process.take(20)


def test_tags_and_targets_choose_the_workers(servers, sqlite_journal, tf_process, victim):
    address = servers("dispatcher", sqlite_journal).start().address
    tf_process.start_workers(address)

    def start_tagged(tf, kept):
        from tensorflow.core.protobuf.service_config_pb2 import WorkerConfig

        config = WorkerConfig(
            dispatcher_address=address,
            worker_address="127.0.0.1:%port%",
            protocol="grpc",
            worker_tags=["COLOCATED"],
        )
        kept.tagged = tf.data.experimental.service.WorkerServer(config)

    victim.run(start_tagged)

    def build(tf, target):
        slow = tf.data.Dataset.range(10**6).repeat()
        return served(tf, slow, address, "OFF", target_workers=target)

    for target, workers in [("AUTO", 1), ("LOCAL", 1), ("ANY", 2)]:
        tf_process.open(lambda tf, target=target: build(tf, target))
        seen = Counter(tf_process.take(300))
        while seen[0] < workers:
            seen.update(tf_process.take(100))
        assert seen[0] == workers


def test_a_pipeline_that_draws_no_splits_is_warned_of(cluster, tf_process):
    address = cluster.dispatcher.address

    def build(tf):
        shuffled = tf.data.Dataset.range(5).shuffle(5)
        return served(tf, shuffled.interleave(tf.data.Dataset.from_tensors, 1), address)

    assert len(tf_process.read(build)) == 10
    (warning,) = cluster.events(pb.JobWarning)
    assert "without drawing a split" in warning.text


def test_refusals_reach_the_program_and_the_dispatcher_goes_on(cluster, tf_process, tmp_path):
    address = cluster.dispatcher.address
    (csv := tmp_path / "a.csv").write_text("1\n")

    def from_csv(tf, mode):
        return served(tf, tf.data.experimental.CsvDataset(str(csv), [tf.int32]), address, mode)

    def named(tf, mode):
        return served(tf, tf.data.Dataset.range(3), address, mode, job_name="fixed")

    def unknown(tf):
        return tf.data.experimental.service.from_dataset_id("parallel_epochs", address, "nothing")

    def snapshot(tf):
        from tensorflow.python.data.experimental.ops.distributed_save_op import distributed_save

        distributed_save(tf.data.Dataset.range(3), str(tmp_path / "snapshot"), address)

    assert len(tf_process.read(lambda tf: named(tf, "DYNAMIC"))) == 3
    for build, message in [
        (lambda tf: from_csv(tf, "DYNAMIC"), "UnimplementedError.*cannot split a CSVDatasetV2"),
        (lambda tf: named(tf, "OFF"), "InvalidArgumentError.*another sharding policy"),
        (unknown, "Failed to fetch element spec for dataset id nothing"),
        (snapshot, "UnimplementedError.*does not write distributed snapshots"),
    ]:
        with pytest.raises(RemoteError, match=message):
            tf_process.read(build)
    assert tf_process.read(lambda tf: from_csv(tf, "OFF")) == [(1,), (1,)]


def test_each_kind_of_worker_gets_only_its_own_kind_of_pipeline(cluster, tf_process):
    address = cluster.dispatcher.address
    cluster.add_workers(1)
    assert (
        len(tf_process.read(lambda tf: served(tf, tf.data.Dataset.range(5), address, "OFF"))) == 10
    )
    with cluster.loader(Dataset.range(500)) as loader:
        assert list(loader) == list(range(500))
    kinds = [
        (":" in e.task.worker, e.task.HasField("stock")) for e in cluster.events(pb.TaskCreated)
    ]
    assert kinds == [(True, True), (True, True), (False, False)]


def test_the_dispatcher_never_loads_tensorflow(cluster, tf_process):
    address = cluster.dispatcher.address
    assert len(tf_process.read(lambda tf: served(tf, tf.data.Dataset.range(5), address))) == 5
    with open(f"/proc/{cluster.dispatcher.pid}/maps") as mapped:
        assert "tensorflow" not in mapped.read()
