"""Where a job's time went, on journals of trainers whose every moment the test dictates."""

import itertools
import random
from collections import Counter

import pytest

from eventstore.journal_pb2 import ServerStarted
from runtime.replay import Journal
from runtime.replay.roles import ROLES
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.replay.support import SECOND, as_json, perdure, refusal, writing

NOW = 1_790_000_000 * SECOND
STEP = SECOND // 10


class Rank:
    """A loader, which reports once a second."""

    def __init__(self, run, rank, job):
        self.run, self.logs, self.sequence = run, [], 0
        self.number = next(run.readers)
        name = job or f"unnamed-{self.number:016x}"
        self.sender = {"reader": self.number, "job": name, "rank": rank}
        info = data.ReaderInfo(job=name, rank=rank, key=self.number, host=f"host{rank}")
        if name not in run.jobs:
            run.jobs.add(name)
            run.add(pb.JobOpened(job=name, fingerprint="f", world_size=4))
        run.add(pb.ReaderOpened(reader=self.number, info=info))
        self.due = run.now + SECOND + run.random.randrange(SECOND)

    def take(self, batch, time, waited):
        self.report_until(time)
        log = self.logs[-1] if self.logs else None
        if log is None or log.first_batch + log.sizes.lengths[0] != batch:
            log = data.BatchLog(first_batch=batch, sizes=data.Runs(gaps=[1], lengths=[0]))
            self.logs.append(log)
            if self.run.has_times:
                log.first_at, log.first_waited_us = time, waited
        log.sizes.lengths[0] += 1
        log.waited_us += waited
        log.last_at = time * self.run.has_times

    def report_until(self, time):
        while self.due <= time:
            self.report(self.due)
            self.due += SECOND

    def report(self, time):
        if self.logs:
            self.sequence += 1
            report = pb.BatchesRead(logs=self.logs, sequence=self.sequence, **self.sender)
            self.run.add(report, time)
        self.logs = []

    def close(self):
        self.report(self.run.now)
        self.run.add(pb.ReaderClosed(reader=self.number, job=self.sender["job"]))


class Run:
    """Ranks in step, and the truth about their time."""

    def __init__(self, journal, job="train", has_times=True):
        self.journal, self.job, self.has_times = journal, job, has_times
        self.now, self.batch, self.furthest, self.truth = NOW, 0, 0, Counter()
        self.events, self.ranks, self.jobs = [], {}, set()
        self.readers, self.random = itertools.count(1), random.Random(0)

    def add(self, event, time=None):
        self.events.append((time or self.now, event))

    def spend(self, purpose, micros):
        self.truth[purpose] += micros / SECOND
        self.now += micros
        for rank in self.ranks.values():
            rank.report_until(self.now)

    def start(self, ranks, purpose, seconds):
        self.ranks |= {rank: Rank(self, rank, self.job) for rank in ranks}
        self.spend(purpose, seconds * SECOND)

    def train(self, steps, waits=(), step=STEP):
        waits = dict(waits)
        for _ in range(steps):
            for number, rank in self.ranks.items():
                rank.take(self.batch, self.now + waits.get(number, 0), waits.get(number, 0))
            self.spend("waiting_for_data", max(waits.values(), default=0))
            self.spend("useful" if self.batch >= self.furthest else "repeated", step)
            self.batch += 1
            self.furthest = max(self.furthest, self.batch)

    def end(self, killed=()):
        for number in killed:
            del self.ranks[number]

    def close(self, ranks=None):
        for number in list(self.ranks) if ranks is None else ranks:
            self.ranks.pop(number).close()

    def goodput(self):
        self.close()
        with writing(self.journal, "dispatcher", ROLES["dispatcher"].machine) as writer:
            for time, event in sorted(self.events, key=lambda pair: pair[0]):
                writer.add(event, time=time)
        with Journal(self.journal) as journal:
            return journal.goodput()

    def checked(self, seconds):
        (found,) = self.goodput()
        assert found.seconds == pytest.approx(
            {p: self.truth[p] for p in found.seconds}, abs=seconds
        )
        return found


@pytest.mark.parametrize("job", ["train", None])
@pytest.mark.parametrize("has_times", [True, False], ids=["now", "0.1.0"])
def test_each_share_and_interruption_through_a_kill_and_a_rollback(sqlite_journal, job, has_times):
    run = Run(sqlite_journal, job, has_times)
    run.start(range(4), "start_up", 7)
    run.train(200)
    run.train(100, {2: STEP, 1: STEP // 4})
    run.end(killed=[3])
    run.spend("recovery", 20 * SECOND)  # The others hang in their all-reduce.
    run.close()
    run.start(range(4), "recovery", 5)
    run.batch = 250
    run.train(150)
    run.batch = 320
    run.train(200)
    found = run.checked(seconds=0.6 if has_times else 1.2)
    kill, rollback = found.interruptions
    assert (kill.cause, kill.hosts) == ("Rank 3 died or went silent.", ["host3"])
    assert kill.seconds == pytest.approx(30, abs=1.2)
    assert kill.batches_repeated == pytest.approx(50, abs=5)
    assert rollback.cause == "Ranks 0 to 3 loaded an earlier state."
    assert (rollback.seconds, rollback.batches_repeated) == (pytest.approx(8, abs=0.6), 80)
    slowest = [(slow.rank, slow.host, round(slow.seconds)) for slow in found.waited_for]
    assert slowest == [(2, "host2", 10), (1, "host1", pytest.approx(2.5, abs=0.5))]


def test_steps_that_are_longer_than_a_report(sqlite_journal):
    run = Run(sqlite_journal)
    run.start(range(2), "start_up", 60)
    run.train(20, step=30 * SECOND)
    run.train(5, {1: 10 * SECOND}, step=30 * SECOND)
    run.train(20, step=30 * SECOND)
    run.end(killed=range(2))
    run.start(range(2), "recovery", 100)
    run.batch = 40
    run.train(20, step=30 * SECOND)
    run.checked(seconds=15.1)  # Nothing shows where in a step it died.


def test_a_second_crash_while_catching_up_counts_nothing_twice(sqlite_journal):
    run = Run(sqlite_journal)
    run.start([0], "start_up", 1)
    for steps in 400, 100:
        run.train(steps)
        run.end(killed=[0])
        run.start([0], "recovery", 10)
        run.batch = 100
    run.train(400)
    found = run.checked(seconds=1)
    assert [each.seconds for each in found.interruptions] == pytest.approx([20, 40], abs=1)


def test_a_rank_that_is_replaced_in_place(sqlite_journal):
    run = Run(sqlite_journal)
    run.start(range(4), "start_up", 1)
    run.train(205)
    run.end(killed=[2])
    run.start([2], "recovery", 4)
    run.train(200)
    (only,) = run.checked(seconds=0.2).interruptions
    assert (only.ranks, only.batches_repeated) == ([2], 0)


def test_a_job_that_shrinks_and_grows_was_not_down_between(sqlite_journal):
    run = Run(sqlite_journal)
    run.start(range(4), "start_up", 1)
    for size in 2, 4:
        run.train(300)
        run.close()
        run.start(range(size), "recovery", 5)
    run.train(300)
    costs = sorted(each.seconds for each in run.checked(seconds=0.3).interruptions)
    assert costs == pytest.approx([0, 0, 5, 5], abs=0.2)


def test_unnamed_loaders_side_by_side_are_two_jobs(sqlite_journal):
    run = Run(sqlite_journal, job=None)
    run.ranks = {number: Rank(run, 0, None) for number in range(2)}
    run.train(50)
    assert [found.interruptions for found in run.goodput()] == [[], []]


def test_a_dispatchers_outage_costs_the_waiting_that_it_brought(sqlite_journal):
    run = Run(sqlite_journal)
    run.add(ServerStarted(owner="process 1 on a"))
    run.start([0], "start_up", 1)
    run.train(200, {0: STEP // 10})
    run.add(ServerStarted(owner="process 2 on b"), run.now + 3 * SECOND)
    run.ranks[0].due = run.now + 4 * SECOND
    run.train(1, {0: 3 * SECOND})
    run.train(200, {0: STEP // 10})
    (only,) = run.checked(seconds=0.2).interruptions
    assert only.cause.startswith("dispatcher crashed, and was down for at most")
    assert (only.hosts, only.seconds) == (["a"], pytest.approx(3, abs=0.4))


def test_the_command(incidents, sqlite_journal):
    (found,) = as_json("goodput", incidents.journal, "--job", "train")
    assert sum(found["shares"].values()) == pytest.approx(1, abs=0.001)
    (rollback,) = found["interruptions"]
    assert rollback["batches_repeated"] == 2 * (incidents.bad_step + 1 - 20)
    shown = perdure("replay", "goodput", incidents.journal).stdout
    assert "Rank 0 loaded an earlier state. 10 batches came again." in shown
    assert "Did you mean train?" in refusal("replay", "goodput", incidents.journal, "--job", "trai")
    with writing(sqlite_journal) as writer:
        writer.create("s")
    assert "no Loader has reported" in refusal("replay", "goodput", sqlite_journal)
