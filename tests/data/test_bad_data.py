"""Pipelines that fail. The workers are shared, so each test also shows that they survive."""

import ctypes
import os
import signal
import sys
import threading

import pytest

from runtime.data import DataError, Dataset
from runtime.data.encoding.pickling import MAX_PICKLE_BYTES
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.support.data import flat, take
from tests.support.marks import slow
from tests.support.waiting import wait_until


def test_an_exception_comes_with_its_traceback_and_record_after_all_before_it(cluster, tmp_path):
    def parse(line):
        if line == "bad" and not (tmp_path / "mended").exists():
            raise KeyError(line)
        return len(line)

    (tmp_path / "a.txt").write_text("fine\n" * 250 + "bad\n" + "fine\n" * 49)
    dataset = Dataset.text_lines(tmp_path / "a.txt", split_bytes=300).map(parse)
    with cluster.loader(dataset, 100, job="raises") as loader:
        assert len(take(loader, 2)) == 2
        with pytest.raises(DataError, match=r"a\.txt', line 251: KeyError: 'bad'") as caught:
            next(iter(loader))
        assert "in parse\n    raise KeyError(line)" in str(caught.value)
        assert dataset.locate(caught.value.index).endswith("line 251")
        (closed,) = wait_until(
            lambda: [e for e in cluster.events(pb.IterationClosed) if e.job == "raises"]
        )
        assert closed.failure.record == caught.value.index
        (tmp_path / "mended").touch()
        assert flat(loader) == [4] * 50 + [3] + [4] * 49


@pytest.mark.parametrize(
    ("crash", "message"),
    [
        (lambda: ctypes.string_at(0), "3 times, by signal 11"),
        (lambda: os._exit(7), "3 times, with exit status 7"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "6 times, by signal 9.*out of memory"),
        (lambda: sys.exit(3), "SystemExit: 3"),
    ],
    ids=["segfault", "exit", "kill", "sys.exit"],
)
def test_a_record_that_ends_its_process_is_located_and_the_fleet_lives(cluster, crash, message):
    dataset = Dataset.range(200).shuffle(seed=1).map(lambda x: crash() if x == 77 else x)
    with cluster.loader(dataset) as loader, pytest.raises(DataError, match=message) as caught:
        list(loader)
    assert caught.value.index == 77
    assert "record 77" in str(caught.value)
    assert all(worker.is_running() for worker in cluster.workers)


def test_a_few_kills_on_one_record_are_not_held_against_it(cluster, tmp_path):
    def unlucky(x):
        if x == 40 and (deaths := len(list(tmp_path.iterdir()))) < 4:
            (tmp_path / str(deaths)).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    with cluster.loader(Dataset.range(100).map(unlucky)) as loader:
        assert list(loader) == list(range(100))


@pytest.mark.parametrize("second_time", [[9, 1, 2, 3], [0]], ids=str)
def test_a_split_that_comes_out_differently_is_named(cluster, tmp_path, second_time):
    def read(shard):
        return second_time if (tmp_path / "changed").exists() else [0, 1, 2, 3]

    with cluster.loader(Dataset.from_shards(["only"], read)) as loader:
        take(loader, 2)
        (tmp_path / "changed").touch()
        loader.load_state_dict(state := loader.state_dict())
        with pytest.raises(DataError, match=r"split 0 of epoch 0 \(shard 0 \('only'\)\) came out"):
            list(loader)
        loader.load_state_dict(state, strict=False)
        assert list(loader) == second_time[2:]


def test_a_split_that_differs_after_a_crash_is_named_too(cluster, tmp_path):
    def read(shard):
        yield from (os.urandom(1 << 20) for _ in range(4))
        os._exit(1)

    with (
        cluster.loader(Dataset.from_shards([0], read)) as loader,
        pytest.raises(DataError, match="came out differently"),
    ):
        list(loader)


def test_a_file_that_changes_between_epochs_is_named(cluster, tmp_path):
    (path := tmp_path / "a.txt").write_text("one\n")
    with cluster.loader(Dataset.text_lines(path)) as loader:
        assert list(loader) == ["one"]
        path.write_text("one\ntwo\n")
        with pytest.raises(DataError, match=r"a\.txt' has changed"):
            list(loader)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: object(), r"record 0: an element holds a builtins\.object"),
        (lambda x: bytes(257 << 20), "record 0: an element is over 256 MiB"),
        slow(lambda x: bytes(600 << 20), "record 0: an element is over 256 MiB"),
    ],
)
def test_an_element_that_cannot_travel_is_located(cluster, make, message):
    with (
        cluster.loader(Dataset.range(1).map(make)) as loader,
        pytest.raises(DataError, match=message),
    ):
        list(loader)


def test_a_pipeline_that_cannot_travel_is_refused(cluster):
    lock = threading.Lock()
    with pytest.raises(DataError, match=r"cannot be sent.*lock"):
        cluster.loader(Dataset.range(1).map(lambda x: lock))
    with pytest.raises(DataError, match="over 200 MiB"):
        cluster.loader(Dataset.from_indexable([bytes(MAX_PICKLE_BYTES)]))


def test_a_module_that_the_workers_lack_is_named(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "vanishing.py").write_text("def same(x): return x")
    dataset = Dataset.range(1).map(__import__("vanishing").same)
    path.unlink()
    with (
        cluster.loader(dataset) as loader,
        pytest.raises(DataError, match=r"could not be loaded.*No module named 'vanishing'"),
    ):
        list(loader)


def test_repeating_nothing_is_an_error_and_not_a_hang(cluster):
    with (
        cluster.loader(Dataset.range(5).filter(lambda x: False), repeat=True) as loader,
        pytest.raises(DataError, match="no elements"),
    ):
        next(iter(loader))


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_passing_error_at_a_splits_end_changes_nothing(cluster, tmp_path, interleaved):
    def keep(x):
        if x == 9 and not (tmp_path / "mended").exists():
            raise OSError
        return x != 9

    dataset = Dataset.from_shards(range(0, 60, 10), lambda start: range(start, start + 10))
    if interleaved:
        dataset = dataset.shuffle(seed=1, interleave=2, buffer_size=1)
    seen = []
    with cluster.loader(dataset := dataset.filter(keep)) as loader:
        with pytest.raises(DataError, match="OSError"):
            seen.extend(loader)
        (tmp_path / "mended").touch()
        assert [*seen, *loader] == list(dataset)


def test_a_preemptions_signal_is_never_held_against_a_record(cluster, tmp_path):
    def preempted(x):
        if (deaths := len(list(tmp_path.iterdir()))) < 7:
            (tmp_path / str(deaths)).touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return x

    with cluster.loader(Dataset.range(3).map(preempted)) as loader:
        assert list(loader) == [0, 1, 2]


def test_a_module_that_was_edited_under_the_trainer_is_named(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited.py").write_text("def same(x): return x")
    with cluster.loader(Dataset.range(3).map(__import__("edited").same)) as loader:
        path.write_text("def same(x): return -x")
        with pytest.raises(DataError, match=r"edited\.py' differs"):
            list(loader)
