"""A loader's own workers: their deaths, their forking, and what the journal hears of them."""

import io
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest

from runtime.data import DataError, Dataset, Loader
from runtime.processes import StartError
from runtime.replay import Journal
from tests.data.lanes.corpora import plain, tokens
from tests.support.commands import perdure
from tests.support.data import flat, take
from tests.support.processes import children, command_line, descendants, is_alive
from tests.support.waiting import wait_until

DATASET = Dataset.range(3000).shuffle(seed=1)
both_ways = pytest.mark.parametrize("fork", [False, True])

TRAINER = """
import os, subprocess, sys, time
from runtime.data import Dataset, Loader

def double(x):
    if x == 0:
        subprocess.Popen(["sleep", "600"])
    while x > 20:
        pass
    return 2 * x

print("once", end=" ")
loader = Loader(Dataset.range(10**9).map(double), batch_size=3, fork=sys.argv[1] == "True")
print(next(iter(loader)).tolist(), flush=True)
if (bystander := os.fork()) == 0:
    time.sleep(600)
print(bystander, flush=True)
sys.stdin.read()
"""


def started_since(before):
    return [
        p for pid in children(os.getpid()) if pid not in before for p in (pid, *descendants(pid))
    ]


@both_ways
@pytest.mark.parametrize("name", ["augmented", "filtered", "packed"])
def test_the_batches_are_the_same_whatever_is_killed(fork, name):
    dataset = {
        "augmented": DATASET.map(lambda n: n + random.random()),
        "filtered": DATASET.filter(lambda _: random.random() < 0.9),
        "packed": Dataset.mix([DATASET, DATASET]).map(tokens).pack(8).map(lambda r: r["input_ids"]),
    }[name]
    before = children(os.getpid())
    with Loader(dataset, batch_size=100, fork=fork, prefetch_bytes=1) as loader:
        batches = take(loader, 1)
        wait_until(lambda: len(started_since(before)) == 3)
        for victims in (slice(1, 2), slice(1, 3), slice(0, 1), slice(0, 3)):
            for pid in started_since(before)[victims]:
                os.kill(pid, signal.SIGKILL)
            batches += take(loader, 5)
        assert flat([*batches, *loader]) == plain(list(dataset))
        started = started_since(before)
    wait_until(lambda: not any(map(is_alive, started)))


@both_ways
@pytest.mark.parametrize("ending", ["killed", "returns without closing"])
def test_nothing_outlives_the_trainer(tmp_path, ending, fork):
    (tmp_path / "train.py").write_text(TRAINER)
    (temporary := tmp_path / "tmp").mkdir()
    env, shared = {**os.environ, "TMPDIR": str(temporary)}, set(os.listdir("/dev/shm"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, tmp_path / "train.py", str(fork)]
    with subprocess.Popen(command, env=env, **pipes) as trainer:
        assert trainer.stdout.readline() == "once [0, 2, 4]\n"
        bystander = int(trainer.stdout.readline())
        try:
            started = set(descendants(trainer.pid)) - {bystander}
            assert "sleep 600 " in map(command_line, started)
            trainer.kill() if ending == "killed" else trainer.stdin.close()
            wait_until(lambda: not any(map(is_alive, started)))
        finally:
            os.kill(bystander, signal.SIGKILL)
    assert list(temporary.iterdir()) == []
    assert not [name for name in set(os.listdir("/dev/shm")) - shared if "perdure" in name]


@both_ways
def test_a_record_that_ends_its_worker_is_named_in_its_turn(fork):
    dataset, seen = Dataset.range(200).map(lambda n: os._exit(3) if n == 150 else n), []
    with Loader(dataset, batch_size=10, fork=fork) as loader:
        with pytest.raises(DataError, match=r"record 150 ended .* 3 times, with exit status 3"):
            seen.extend(loader)
        assert 120 <= len(flat(seen)) == 10 * loader.state_dict()["batches"] <= 150


def test_an_error_comes_after_the_batches_before_it():
    seen = []
    with Loader(Dataset.range(99).map(lambda n: 9 // (n - 77)), batch_size=7, fork=True) as loader:
        with pytest.raises(DataError, match="on record 77: ZeroDivisionError"):
            seen.extend(loader)
        assert len(seen) == 11


def test_a_stuck_record_is_named_and_does_not_hold_up_the_next_pass(monkeypatch):
    monkeypatch.setattr("runtime.data.loader.fetching.local.STALL_SECONDS", 0)
    monkeypatch.setattr("runtime.data.loader.fetching.local.ORPHAN_SECONDS", 0)
    dataset = Dataset.range(64).map(lambda n: time.sleep(600) if n == 5 else n)
    options = {"batch_size": 32, "fork": True, "num_workers": 1}
    with Loader(Dataset.range(64).map(int), **options) as other:
        take(other, 1)
    with Loader(dataset, timeout=3, **options) as loader:
        with pytest.raises(TimeoutError, match="stuck on record 5"):
            take(loader, 1)
        loader.load_state_dict(other.state_dict())
        assert flat(loader) == list(range(32, 64))


def test_a_fork_takes_what_cannot_be_pickled_as_it_was_then():
    lock, offset, before = threading.Lock(), [0], children(os.getpid())
    dataset = Dataset.range(3000).map(lambda n: n + offset[0] + lock.locked())
    with pytest.raises(DataError, match=r"cannot be sent.*Loader\(fork=True\)"):
        Loader(dataset, batch_size=100)
    with Loader(dataset, batch_size=100, fork=True, prefetch_bytes=1) as loader:
        batches, offset[0] = take(loader, 1), 7
        for pid in started_since(before)[1:]:
            os.kill(pid, signal.SIGKILL)
        assert flat([*batches, *loader]) == list(range(3000))


@both_ways
@pytest.mark.parametrize("kind", ["text", "bytes", "in memory"])
def test_each_worker_has_its_own_place_in_an_open_file(tmp_path, kind, fork):
    (path := tmp_path / "a.txt").write_text(text := "".join(f"{n:9}\n" for n in range(9000)))
    with io.StringIO(text) if kind == "in memory" else path.open("r" + kind[0]) as file:
        numbers = Dataset.range(9000).shuffle(seed=1)
        seeking = numbers.map(lambda n: (file.seek(10 * n), int(file.readline()))[1])
        with Loader(seeking, batch_size=500, fork=fork) as loader:
            assert flat(loader) == list(numbers)
        assert file.tell() == 0
        with (
            Loader(numbers.map(lambda _: file.readline()), batch_size=9, fork=fork) as loader,
            pytest.raises(DataError, match="reads on from wherever"),
        ):
            take(loader, 1)


def test_a_fork_is_safe_beside_grpc_and_torchs_threads(cluster):
    torch = pytest.importorskip("torch")
    matrix = torch.ones(300, 300)
    matrix @ matrix
    products = Dataset.range(8).map(lambda n: int((matrix @ matrix)[0, 0]) + n)
    with cluster.loader(DATASET, 100, prefetch_bytes=1) as served:
        batches = take(served, 1)
        with Loader(products, batch_size=8, fork=True, timeout=60) as forked:
            assert flat(forked) == list(range(300, 308))
        assert flat([*batches, *served]) == list(DATASET)


def test_closing_leaves_no_lock_held_that_a_fork_shares():
    lock, is_busy = multiprocessing.Lock(), multiprocessing.RawValue("b")

    def slow(number):
        with lock:
            is_busy.value = number > 0
            time.sleep(0.02)
        return number

    with Loader(Dataset.range(10**6).map(slow), batch_size=1, num_workers=1, fork=True) as loader:
        next(_running := iter(loader))
        wait_until(lambda: is_busy.value)
    assert lock.acquire(block=False)


def test_a_fork_of_the_trainer_is_refused_the_loader():
    data = pytest.importorskip("torch.utils.data")

    class Wrapper(data.IterableDataset):
        def __iter__(self):
            return iter(loader)

    place = {"rank": 0, "world_size": 1}
    with Loader(Dataset.range(4), batch_size=None, fork=True, **place) as loader:
        with pytest.raises(ValueError, match="each fork of that, such as a DataLoader's worker"):
            list(data.DataLoader(Wrapper(), num_workers=2))
        assert list(loader) == [0, 1, 2, 3]


@both_ways
def test_the_journal_names_each_batchs_records_and_workers_and_a_death(sqlite_journal, fork):
    before, options = children(os.getpid()), {"journal": sqlite_journal, "prefetch_bytes": 1}
    with Loader(DATASET, batch_size=100, job="run", fork=fork, **options) as loader:
        batches = take(loader, 3)
        template = next(pid for pid in started_since(before) if children(pid))
        os.kill(children(template)[0], signal.SIGKILL)
        batches += loader
        for _ in range(5):
            assert len(list(loader)) == 30
    with Journal(sqlite_journal) as journal:
        for number in (0, 29):
            (batch,) = journal.batches(number)
            assert [record.index for record in batch.records] == batches[number].tolist()
            assert set() < set(batch.workers) <= {"data-worker/run/0", "data-worker/run/1"}
        assert journal.batches(179)[0].epoch == 5
        (finding,) = journal.audit()
    assert finding.rule == "worker-lost"
    assert "ended by signal 9" in finding.message


def test_a_named_journal_keeps_commits_and_serves_two_jobs(sqlite_journal):
    options = {"batch_size": 100, "num_workers": 1, "journal": sqlite_journal}
    with Loader(DATASET, job="train", **options) as loader:
        batches = take(loader, 4)
        loader.commit()
    with (
        Loader(DATASET, job="train", **options) as loader,
        Loader(Dataset.range(3), job="test", **options) as other,
    ):
        assert flat([*batches, *loader]) == list(DATASET)
        assert flat(other) == [0, 1, 2]
    assert perdure("replay", "verify", sqlite_journal).returncode == 0


def test_a_journal_that_cannot_be_used_is_explained(tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a journal" * 20)
    before = children(os.getpid())
    with pytest.raises(StartError, match="is not a Perdure journal"):
        Loader(DATASET, batch_size=1, journal=path)
    assert not started_since(before)


def test_a_dispatcher_that_dies_comes_back_on_the_journal_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = children(os.getpid())
    with Loader(DATASET, batch_size=100, num_workers=1, journal="relative.db", job="j") as loader:
        (elsewhere := tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(elsewhere)
        for pid in started_since(before):
            os.kill(pid, signal.SIGKILL)
        assert flat(loader) == list(DATASET)
        loader.commit()
    assert list(elsewhere.iterdir()) == []
    with Journal(tmp_path / "relative.db") as journal:
        assert journal.batches(29)[0].workers == ["data-worker/j/0"]
