"""`Journal.batch_of` gives back what the trainer got."""

import collections
import itertools
import random
import subprocess
import sys

import numpy as np
import pytest

from runtime.data import Dataset, Loader
from runtime.replay import Journal, JournalError
from runtime.wire.pb.dispatcher_events_pb2 import BatchesRead
from tests.data.lanes.corpora import plain, shards_of
from tests.support.data import quick_and_slow
from tests.support.waiting import wait_until

Pair = collections.namedtuple("Pair", "left right")
names = (f"again-{number}" for number in itertools.count())


def noisy(number):
    return {"x": np.full(2, number + np.random.rand()), "pair": Pair(number, random.random())}


def train(loader, steps, batches=1):
    """Each step's batches, epoch after epoch."""
    endless, got = itertools.chain.from_iterable(itertools.repeat(loader)), {}
    for step in steps:
        got[step] = [plain(batch) for batch in itertools.islice(endless, batches)]
        loader.mark(step=step)
    return {step: each if batches > 1 else each[0] for step, each in got.items()}


@pytest.fixture
def journal(cluster):
    with Journal(cluster.journal) as opened:
        yield opened


SHARDS = Dataset.from_shards(shards_of([40, 0, 7, 300, 25]), iter)
RELEASED = {
    "indexed": Dataset.range(203).shuffle(seed=1).map(noisy),
    "batched": Dataset.range(203).map(noisy).batch(3).map(lambda batch: batch["x"].sum()),
    "random filter": Dataset.range(400).filter(lambda _: random.random() < 0.5),
    "interleaved": SHARDS.shuffle(seed=2, interleave=3, buffer_size=9).flat_map(range),
    "whole splits": SHARDS.map_split(lambda numbers: itertools.accumulate(numbers)),
}
IN_LANES = ["augmented table", "late shuffle", "expanded mix", "best fit", "mixed rows"]


@pytest.mark.parametrize("repeat", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", quick_and_slow([*RELEASED, *IN_LANES], "indexed", "mixed rows"))
def test_any_step_of_any_dataset(cluster, journal, datasets, name, repeat):
    dataset, job = RELEASED.get(name) or datasets[name], next(names)
    options = {"job": job, "rank": 1, "world_size": 2, "repeat": repeat, "uneven": "allow"}
    with cluster.loader(dataset, 7, **options) as loader:
        got = train(loader, range(50))
    for step in 0, 14, 15, 24, 25, 49:
        assert plain(journal.batch_of(dataset, step=step, job=job)) == got[step]


@pytest.mark.parametrize("name", quick_and_slow(["augmented table", "packed"], "packed"))
def test_through_a_resize_a_rollback_and_a_skip(cluster, journal, datasets, name):
    dataset, job, got, states = datasets[name], next(names), [], None
    for size, steps, skip in (2, range(8), None), (4, range(5, 12), {"batches": [13]}):
        got.append([])
        saved = []
        for rank in range(size):
            options = {"job": job, "rank": rank, "world_size": size, "repeat": True, "skip": skip}
            with cluster.global_loader(dataset, 8, **options) as loader:
                if states:
                    loader.load_state_dict(states)
                got[-1].append(train(loader, steps[:5], batches=2))
                saved.append(loader.state_dict())
                got[-1][rank] |= train(loader, steps[5:], batches=2)
        states = saved

    def again(step, rank, **options):
        return plain(journal.batch_of(dataset, step=step, rank=rank, job=job, **options))

    assert again(2, 1) == got[0][1][2]
    assert again(6, 1) == again(6, 1, attempt=2) == got[1][1][6]
    assert again(6, 1, attempt=1) == got[0][1][6]
    assert again(11, 3) == got[1][3][11]
    with pytest.raises(JournalError, match="made 2 attempts"):
        again(6, 1, attempt=3)
    with pytest.raises(JournalError, match="give one of the ranks, which are 0, 1, 2 and 3"):
        again(6, None)


@pytest.mark.parametrize("length", ["known", "unknown"])
def test_a_late_step_takes_little_more_work_than_its_own_splits(cluster, journal, length):
    calls = []

    def counted(number):
        calls.append(number)
        return number

    dataset, job = Dataset.range(60_000).shuffle(seed=1).map(counted), next(names)
    dataset = dataset if length == "known" else dataset.filter(bool)
    with cluster.loader(dataset, 32, job=job) as loader:
        got = train(loader, range(1800))
    assert plain(journal.batch_of(dataset, step=1790, job=job)) == got[1790]
    assert len(calls) == 32 if length == "known" else len(calls) <= 2048 + 3 * 32


DYING = """
import os, sys
from runtime.data import Dataset, Loader
options = {"job": "dying", "rank": 1, "world_size": 2, "dispatcher": sys.argv[1]}
with Loader(Dataset.range(90).shuffle(seed=1), batch_size=4, **options) as loader:
    for step, batch in enumerate(batch for _ in range(2) for batch in loader):
        print(batch.tolist(), flush=True)
        if step == 14:
            os._exit(1)
        loader.mark(step=step)
        if step == 9:
            sys.stdin.readline()
"""


def test_the_steps_that_a_dead_rank_never_reported(cluster, journal, caplog):
    dataset = Dataset.range(90).shuffle(seed=1)
    with cluster.loader(dataset, 4, job="dying", rank=0, world_size=2) as survivor:
        train(survivor, range(14))
    command = [sys.executable, "-c", DYING, cluster.dispatcher.address]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as rank:
        wait_until(lambda: (1, 9) in marks_of(cluster, "dying"))
        got = rank.communicate("\n")[0].splitlines()
    for step in 9, 11, 12, 14:
        assert str(journal.batch_of(dataset, step=step, rank=1, job="dying").tolist()) == got[step]
    assert "rank 1 left no mark of step 14" in caplog.text
    with pytest.raises(JournalError, match=r"step 15 .* was not recorded for rank 1"):
        journal.batch_of(dataset, step=15, rank=1, job="dying")


def marks_of(cluster, job):
    reports = (event for event in cluster.events(BatchesRead) if event.job == job)
    return {(event.rank, mark.step) for event in reports for mark in event.marks}


def test_the_dataset_picks_its_job_and_another_is_refused(tmp_path):
    def source(size=40, seed=1, keep=bool, then=float, first=0):
        items = list(range(first, first + size))
        return Dataset.from_indexable(items).shuffle(seed=seed).filter(keep).map(then)

    options = {"journal": tmp_path / "run.db", "num_workers": 1, "version": 3}
    with Loader(source(), batch_size=4, **options) as loader:
        got = train(loader, range(5))
    with Loader(Dataset.range(9), batch_size=None, **options) as loader:
        train(loader, range(5))
    with Journal(tmp_path / "run.db") as journal:
        assert plain(journal.batch_of(source(), step=3)) == got[3]
        assert journal.batch_of(Dataset.range(9), 3) == 3
        assert plain(journal.batch_of(source(then=lambda n: -n), 3)) == [-n for n in got[3]]
        for other in source(size=41), source(seed=2), source(first=1), Dataset.mix([source()]):
            with pytest.raises(
                JournalError, match=r"read another dataset: .*as the trainer made it"
            ):
                journal.batch_of(other, step=3)
        with pytest.raises(JournalError, match="other records than the trainer got"):
            journal.batch_of(source(keep=lambda n: n % 2), step=3)
        with pytest.raises(JournalError, match="steps from 0 to 4"):
            journal.batch_of(source(), step=5)
        with pytest.raises(TypeError, match="not a list"):
            journal.batch_of([1], step=3)


def test_it_is_collated_as_it_was_or_as_asked(cluster, journal, caplog):
    dataset = Dataset.range(8).map(lambda n: Pair(n, [n, -n]))
    with cluster.loader(dataset, 2, job=(job := next(names)), lists="transpose") as loader:
        got = train(loader, range(2))
    assert plain(journal.batch_of(dataset, 1, job=job)) == got[1] == [[2, 3], [[2, 3], [-2, -3]]]
    assert journal.batch_of(dataset, 1, job=job, collate_fn=repr) == "[(2, [2, -2]), (3, [3, -3])]"
    assert type(journal.batch_of(dataset, 1, job=job, arrays="torch")[0]).__name__ == "Tensor"
    with cluster.loader(dataset, 2, job=(job := next(names)), collate_fn=len) as loader:
        train(loader, range(2))
    assert journal.batch_of(dataset, 0, job=job) == [(0, [0, 0]), (1, [1, -1])]
    assert "had a collate_fn" in caplog.text
