"""Reading through a running data service."""

import gzip
import json
import os
import random
import time

import numpy as np
import pytest
import torch

from runtime.data import Dataset, Loader, StateError
from runtime.data.loader.batch_log import unpack
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb.data_pb2 import OUTCOME_FINISHED
from tests.support.data import flat, take
from tests.support.waiting import wait_until

SHUFFLED = Dataset.range(1000).shuffle(seed=1)
RAGGED = SHUFFLED.filter(lambda x: x % 7).flat_map(lambda x: [x * 10 + n for n in range(x % 3)])


def test_lines_of_files_come_in_order_and_one_file_is_shared_among_workers(cluster, tmp_path):
    lines = [f"line {n}" for n in range(5000)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"zipped\n"))
    dataset = Dataset.text_lines(tmp_path / "*", split_bytes=1000).map(lambda s: (s, os.getpid()))
    with cluster.loader(dataset) as loader:
        got, makers = zip(*loader, strict=True)
    assert list(got) == [*lines, "zipped"]
    assert len(set(makers[:-1])) == 2

    def line_counts():
        return {s: n for e in cluster.events(pb.SplitsReceived) for s, n in e.line_counts.items()}

    wait_until(lambda: line_counts().keys() >= set(range(48)))
    assert (
        sum(line_counts()[split] for split in range(48))
        == "\n".join(lines)[:47_999].count("\n") + 1
    )


@pytest.mark.parametrize(
    "dataset",
    [
        SHUFFLED.map(lambda x: (x, random.random(), np.random.rand())),
        RAGGED.map_split(sorted),
        Dataset.from_shards(range(20), lambda n: range(n * 100, n * 103))
        .map(lambda x: (x, random.random()))
        .shuffle(seed=2, interleave=4, buffer_size=10),
        Dataset.range(0),
    ],
    ids=["augmented", "ragged", "interleaved", "empty"],
)
def test_the_order_is_that_of_reading_in_process(cluster, dataset):
    with cluster.loader(dataset, prefetch_bytes=1) as loader:
        assert list(loader) == list(dataset)
        assert list(loader) == list(dataset.iterate(epoch=1))


def test_a_generator_may_reuse_its_buffer(cluster):
    def refill(_):
        buffer = np.zeros(1)
        for buffer[0] in range(5):
            yield buffer

    with cluster.loader(Dataset.from_shards([0], refill), 5) as loader:
        assert flat(loader) == [[0], [1], [2], [3], [4]]


def test_a_for_goes_on_after_a_break_and_epochs_can_be_chosen(cluster):
    with cluster.loader(SHUFFLED, 64) as loader:
        assert (len(loader), loader.epoch) == (16, 0)
        begun = take(loader, 3)
        loader.set_epoch(0)
        assert (len(loader), loader.batches_left) == (16, 13)
        assert flat([*begun, *loader]) == list(SHUFFLED)
        assert loader.epoch == 1
        loader.set_epoch(7)
        assert flat(loader) == list(SHUFFLED.iterate(epoch=7))


def test_repeat_reads_on_in_full_batches(cluster):
    dataset = Dataset.range(10).shuffle(seed=1)
    expected = [x for epoch in range(7) for x in dataset.iterate(epoch=epoch)]
    with cluster.loader(dataset, 16, repeat=True) as loader:
        assert flat(take(loader, 2)) == expected[:32]
        assert loader.epoch == 3
        loader.load_state_dict(loader.state_dict())
        assert flat(take(loader, 2)) == expected[32:64]
        with pytest.raises(TypeError, match="it repeats"):
            len(loader)


@pytest.mark.parametrize("dataset", [SHUFFLED, RAGGED], ids=["known", "unknown"])
def test_a_state_counts_what_was_yielded_and_resumes_anywhere(cluster, dataset):
    with cluster.loader(dataset, 50) as loader:
        states, batches = [loader.state_dict()], []
        for batch in loader:
            batches.append(batch)
            states.append(json.loads(json.dumps(loader.state_dict())))
    with cluster.loader(dataset, 50) as loader:
        for place in (0, 7, len(batches) - 1, len(batches)):
            loader.load_state_dict(states[place])
            assert loader.state_dict() == states[place]
            assert flat(loader) == flat(batches[place:])
            assert loader.epoch == 1


def test_finished_splits_are_not_computed_again(cluster, tmp_path):
    def read(shard):
        (tmp_path / str(shard)).touch()
        return range(10)

    dataset = Dataset.from_shards(range(6), read)
    with cluster.loader(dataset, 10) as loader:
        state = [loader.state_dict() for _ in loader][3]
        for path in tmp_path.iterdir():
            path.unlink()
        loader.load_state_dict(state)
        assert len(list(loader)) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["4", "5"]


def test_a_state_minds_the_version_but_not_the_code(cluster):
    with cluster.loader(SHUFFLED.map(lambda x: x), version="v1") as loader:
        take(loader, 10)
        state = loader.state_dict()
    with cluster.loader(SHUFFLED.map(lambda x: -x), version="v1") as loader:
        loader.load_state_dict(state)
        assert [-x for x in loader] == list(SHUFFLED)[10:]
    with (
        cluster.loader(SHUFFLED.map(lambda x: x), version="v2") as loader,
        pytest.raises(StateError, match="its version was 'v1'"),
    ):
        loader.load_state_dict(state)


@pytest.mark.parametrize("dataset", [SHUFFLED, RAGGED], ids=["known", "unknown"])
def test_four_ranks_go_on_as_two_and_then_seven(cluster, dataset):
    seen, states = [], None
    for size, batches in [(4, 3), (2, 5), (7, 1000)]:
        saved = []
        for rank in range(size):
            with cluster.loader(dataset, 16, rank=rank, world_size=size, uneven="allow") as loader:
                if states:
                    loader.load_state_dict(states)
                seen += flat(take(loader, batches + rank))
                saved.append(loader.state_dict())
        states = saved
    assert sorted(seen) == sorted(dataset)


def test_drop_last_gives_every_rank_the_same_number_of_batches(cluster):
    dataset = Dataset.range(47)  # Shares of 15, 16 and 16, and later of 11 and 12.

    def read(rank, size, states=None, limit=100):
        with cluster.loader(dataset, 4, rank=rank, world_size=size, drop_last=True) as loader:
            if states:
                loader.load_state_dict(states)
            return len(loader), loader.batches_left, len(take(loader, limit)), loader.state_dict()

    assert [read(rank, 3)[:3] for rank in range(3)] == [(3, 3, 3)] * 3
    states = [read(rank, 3, limit=2)[3] for rank in range(3)]
    assert [read(rank, 2, states)[:3] for rank in range(2)] == [(5, 2, 2)] * 2


def test_replicas_of_a_rank_get_the_same_batches(cluster):
    seat = {"job": "replicas", "rank": 1, "world_size": 2}
    with (
        cluster.loader(SHUFFLED, 50, **seat) as first,
        cluster.loader(SHUFFLED, 50, replica=1, **seat) as second,
    ):
        assert flat(first) == flat(second) == list(SHUFFLED)[500:]


def test_pytorch_users_get_tensors(cluster):
    source = torch.utils.data.TensorDataset(torch.arange(8.0).reshape(4, 2), torch.arange(4))
    noisy = Dataset.from_indexable(source).map(lambda pair: (pair[0] + torch.rand(2), int(pair[1])))
    with cluster.loader(noisy, 4) as loader:
        ((images, labels),) = loader
    assert torch.equal(images, torch.stack([image for image, _ in noisy]))
    assert torch.equal(labels, torch.arange(4))
    with cluster.loader(noisy, 4, arrays="numpy") as loader:
        assert np.array_equal(next(iter(loader))[0], images.numpy())
    with cluster.loader(Dataset.range(3), 2, arrays="torch") as loader:
        assert [type(batch) for batch in loader] == [torch.Tensor] * 2
    with cluster.loader(Dataset.range(3), 2, collate_fn=tuple) as loader:
        assert list(loader) == [(0, 1), (2,)]


def test_each_batchs_records_and_the_trainers_steps_reach_the_journal(cluster):
    dataset = RAGGED.batch(2)
    with cluster.loader(dataset, 8, job="logged", collate_fn=np.concatenate) as loader:
        yielded = {}
        for number, batch in enumerate(loader):
            assert loader.source_indices == (batch // 10).tolist()
            yielded[number] = loader.source_indices
            loader.mark(step=100 + number)

        def journaled():
            reports = [event for event in cluster.events(pb.BatchesRead) if event.job == "logged"]
            return sum(len(report.marks) for report in reports) == len(yielded) and reports

        reports = wait_until(journaled)
    logs = [log for report in reports for log in report.logs]
    assert {number: indices for log in logs for number, indices in unpack(log)} == yielded
    marks = [(mark.step, mark.batches) for report in reports for mark in report.marks]
    assert marks == [(100 + number, number + 1) for number in yielded]
    tasks = {event.task.task for event in cluster.events(pb.TaskCreated)}
    assert tasks >= {task for log in logs for made in log.makers for task in made.tasks} != set()


def test_prefetch_is_bounded_and_a_stalled_reader_blocks_nobody(cluster, tmp_path):
    def megabyte(index):
        (tmp_path / str(index)).touch()
        return bytes(1 << 20)

    with cluster.loader(Dataset.range(2000).map(megabyte), prefetch_bytes=4 << 20) as stalled:
        next(iter(stalled))
        # Each of these takes turns with the stalled reader, which would run on if it could.
        for _ in range(30):
            with cluster.loader(SHUFFLED, 100) as other:
                assert len(list(other)) == 10
        assert len(list(tmp_path.iterdir())) < 60


def test_closing_early_waits_for_no_computation(cluster, tmp_path):
    def held(index):
        while index >= 32 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return index

    loader = cluster.loader(Dataset.range(1000).map(held), job="early")
    try:
        assert next(iter(loader)) == 0
        loader.close()
        wait_until(lambda: "early" not in cluster.state().jobs)
    finally:
        (tmp_path / "go").touch()
    assert loader.state_dict()["batches"] == 1
    with pytest.raises(ValueError, match="closed"):
        next(iter(loader))


def test_a_worker_never_runs_a_stale_import(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for factor in (2, 30):
        (tmp_path / "scaling.py").write_text(f"def scale(x): return x * {factor}")
        scaling = __import__("scaling")
        with cluster.loader(Dataset.range(3).map(scaling.scale)) as loader:
            assert list(loader) == [0, factor, 2 * factor]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0, "world_size": 2}, r'hangs DDP. Pass repeat=True.*uneven="allow"'),
        ({"rank": 0, "world_size": 50, "repeat": True}, "32 splits for 50 ranks"),
        ({"rank": 2, "world_size": 2}, "rank must be from 0 to 1"),
        ({"rank": 0}, "go together"),
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"dispatcher": "nowhere"}, "HOST:PORT"),
        ({"dispatcher": "127.0.0.1:1", "journal": "x.db"}, "--journal"),
        ({"job": "a\nb"}, "printable"),
        ({"timeout": 0}, "timeout"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, message):
    with pytest.raises(ValueError, match=message):
        Loader(RAGGED, **{"batch_size": 4, **options})


@pytest.mark.parametrize("variable", ["WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE"])
def test_a_launchers_processes_never_silently_get_the_same_data(cluster, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    with pytest.raises(ValueError, match=f"{variable} shows 4 processes"):
        list(cluster.loader(SHUFFLED))
    with cluster.loader(SHUFFLED, rank=3, world_size=4) as loader:
        assert len(loader) == 250


def test_every_finished_epoch_is_journaled_as_finished(cluster):
    with cluster.loader(Dataset.range(5), job="epochs") as loader:
        assert [len(list(loader)) for _ in range(20)] == [5] * 20

        def outcomes():
            return [e.outcome for e in cluster.events(pb.IterationClosed) if e.job == "epochs"]

        wait_until(lambda: len(outcomes()) == 20)
    assert set(outcomes()) == {OUTCOME_FINISHED}
