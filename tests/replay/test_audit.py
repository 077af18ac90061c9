"""Each rule finds its fault when that is planted, and tells it from work in flight."""

from contextlib import ExitStack

import numpy as np
import pytest

from eventstore.journal_pb2 import Stamp
from runtime.replay import Journal
from runtime.replay.roles import ROLES
from runtime.wire import tensors
from runtime.wire.pb import coordination_events_pb2 as coordinator
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as worker_pb
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import graphs_journal_pb2 as graphs
from runtime.wire.pb import sessions_journal_pb2 as sessions
from tests.replay.support import SECOND, as_json, writing

LATER = 100 * SECOND  # Past the grace.


@pytest.fixture
def stream(sqlite_journal):
    with ExitStack() as stack:
        yield lambda role, name=None: stack.enter_context(
            writing(sqlite_journal, name or role, ROLES[role].machine)
        )


@pytest.fixture
def levels(sqlite_journal):
    def audit(**options):
        with Journal(sqlite_journal) as journal:
            return {f.rule: f.level for f in journal.audit(**options) if f.rule != "open-iteration"}

    return audit


class Service:
    """A dispatcher and a worker that agree on one running task, whose plan is splits 0 to 9."""

    def __init__(self, stream):
        self.dispatcher, self.worker = stream("dispatcher"), stream("data-worker")
        self.id = self.worker.store.claim.identity
        self.dispatcher.add(
            pb.WorkerRegistered(info=data.WorkerInfo(worker=self.id, name="data-worker")),
            pb.JobOpened(job="j", world_size=1),
            pb.ReaderOpened(reader=1, info=data.ReaderInfo(job="j")),
            pb.IterationOpened(iteration=1, reader=1, job="j", plan=[data.Span(end_split=10)]),
            pb.TaskCreated(task=self.task(1)),
        )
        self.worker.add(worker_pb.TaskAccepted(task=self.task(1), seen=self.seen()))

    def task(self, number, **fields):
        return data.TaskDef(task=number, iteration=number, worker=self.id, **fields)

    def seen(self, ahead=0):
        position = self.dispatcher.replica.head.position + ahead
        return Stamp(identity=self.dispatcher.store.claim.identity, position=position)

    def heartbeat_much_later(self):
        self.dispatcher.add(pb.TaskCreated(task=self.task(9)), time=LATER)
        accepted = worker_pb.TaskAccepted(task=self.task(9), seen=self.seen())
        self.worker.add(accepted, time=LATER, cause="heartbeat")


@pytest.fixture
def service(stream):
    return Service(stream)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(0, 0, 4), (0, 4, 10)], {}),
        ([(0, 0, 10), (1, 3, 5), (1, 5, 7), (2, 0, 1)], {}),
        ([(0, 0, 4), (0, 5, 10)], {"split-lost": "fault"}),
        ([(0, 0, 9), (1, 0, 10)], {"split-lost": "fault"}),
        ([(0, 0, 10), (1, 3, 5), (1, 6, 7)], {"split-lost": "fault"}),
        ([(0, 0, 4), (0, 4, 10), (0, 3, 4)], {"split-repeated": "fault"}),
        ([(0, 0, 4), (0, 3, 10)], {"split-repeated": "fault", "split-unread": "note"}),
        ([(0, 0, 9)], {"split-unread": "note"}),
    ],
)
def test_runs_must_cover_the_plan_exactly(service, levels, runs, expected):
    for run, (epoch, start, stop) in enumerate(runs, 1):
        span = data.Span(epoch=epoch, split=start, end_split=stop)
        service.dispatcher.add(
            pb.SplitsAssigned(iteration=1, run=run, span=span, task=1),
            pb.SplitsReceived(iteration=1, run=run, task=1),
        )
    service.dispatcher.add(pb.IterationClosed(iteration=1, job="j", outcome=data.OUTCOME_FINISHED))
    assert levels() == expected


@pytest.mark.parametrize(
    ("reissued", "expected"), [(True, {"split-repeated": "note"}), (False, {"split-lost": "fault"})]
)
def test_the_splits_of_a_dead_stock_worker(stream, levels, sqlite_journal, reissued, expected):
    sharing = pb.Sharing(job="j", cursors=[pb.Sharing.Cursor()])
    splits = [pb.SplitRange(start=0, stop=1)]
    stream("dispatcher").add(
        pb.WorkerRegistered(info=data.WorkerInfo(worker="host:1", name="host:1")),
        pb.JobOpened(job="j", stock=pb.StockJob(id=1)),
        pb.IterationOpened(iteration=1, job="j", sharing=sharing),
        pb.TaskCreated(task=data.TaskDef(task=1, iteration=1, worker="host:1")),
        pb.SplitDrawn(iteration=1, task=1, split=0),
        pb.SplitsOrphaned(
            iteration=1, job="j", task=1, worker="host:1", splits=splits, reissued=reissued
        ),
    )
    assert levels() == expected
    with Journal(sqlite_journal) as journal:
        assert journal.story("split:0").summary[-1].endswith("when host:1 died.")
        assert "given 1 task" in journal.story("worker:host:1").summary[-1]


def test_a_completion_is_in_flight_until_the_dispatcher_has_long_gone_on(service, levels):
    service.worker.add(worker_pb.TaskFinished(task=1, seen=service.seen()))
    assert levels() == {"unacknowledged-completion": "in flight"}
    service.dispatcher.add(pb.JobOpened(job="other"), time=LATER)
    assert levels() == {"unacknowledged-completion": "fault"}
    assert levels(grace=200) == {"unacknowledged-completion": "in flight"}
    service.dispatcher.add(pb.TaskCompleted(task=1), time=LATER)
    assert levels() == {"unacknowledged-completion": "in flight"}
    service.worker.add(worker_pb.CompletionReported(task=1, seen=service.seen()))
    assert levels() == {}


def test_a_completion_whose_worker_was_given_up_is_a_fault(service, levels):
    service.worker.add(worker_pb.TaskFinished(task=1, seen=service.seen()))
    service.dispatcher.add(pb.TaskRetired(task=1, reason=pb.TaskRetired.WORKER_LOST))
    assert levels() == {"unacknowledged-completion": "fault"}


@pytest.mark.parametrize("change", ["retired", "created"])
def test_a_difference_is_a_fault_once_it_outlives_a_heartbeat(
    service, levels, sqlite_journal, change
):
    created = pb.TaskCreated(task=service.task(2))
    service.dispatcher.add(created if change == "created" else pb.TaskRetired(task=1))
    service.dispatcher.add(pb.JobOpened(job="other"), time=LATER)
    assert "task-disagreement" in [f["rule"] for f in as_json("audit", sqlite_journal, status=0)]
    service.heartbeat_much_later()
    assert levels() == {"task-disagreement": "fault"}


def test_what_no_heartbeat_could_explain_is_a_fault_at_once(service, levels):
    service.dispatcher.add(pb.TaskCompleted(task=1))
    assert levels() == {"task-disagreement": "fault"}
    service.worker.add(worker_pb.TaskDropped(task=1, seen=service.seen()))
    assert levels() == {}
    service.worker.add(worker_pb.TaskAccepted(task=service.task(5), seen=service.seen()))
    assert levels() == {"task-disagreement": "fault"}
    service.worker.add(worker_pb.TaskDropped(task=5, seen=service.seen(ahead=1)))
    assert levels() == {"history-lost": "fault"}
    assert levels(stream="data-worker") == {"unchecked": "note"}


@pytest.mark.parametrize("ending", ["deleted", "collected"])
def test_a_session_that_its_master_left_behind_has_leaked(stream, levels, ending):
    session = sessions.Session(handle="s", master_task="m", master_incarnation=1)
    one, other = stream("worker", "one"), stream("worker", "other")
    for worker in (one, other):
        worker.add(sessions.SessionCreated(session=session))
    assert levels() == {"open-session": "in flight"}
    collected = sessions.SessionsCollected(master_task="m", handles=["s"], old_incarnation=1)
    one.add(
        sessions.SessionDeleted(handle="s", master_task="m") if ending == "deleted" else collected
    )
    assert levels() == {"leaked-session": "in flight"}
    one.add(sessions.LoggingSwitched(), time=LATER)
    assert levels() == {"leaked-session": "fault"}


def test_an_old_session_with_no_master_is_noted(stream, levels):
    worker = stream("worker")
    worker.create("s")
    worker.add(sessions.LoggingSwitched(), time=LATER)
    assert levels() == {"leaked-session": "note"}


def test_a_trained_variable_was_initialised_again(stream, levels, sqlite_journal):
    name, worker = graphs.VariableName(name="w"), stream("worker")
    for updates, value in [(0, 0), (1, np.inf), (2, np.nan), (0, 0)]:
        write = graphs.Write(
            variable=name, value=tensors.encode(np.array(value, "f")), updates=updates
        )
        worker.add(graphs.StepCommitted(writes=[write]))
    worker.add(graphs.VariableReinitialised(variable=name, session="chief", updates_lost=2))
    assert levels() == {"variable-reinitialised": "fault"}
    with Journal(sqlite_journal) as journal:
        told = journal.story("w").summary
    turns = [
        "turned infinite",
        "turned NaN",
        "became finite again",
        "discarded 2 updates",
        "is finite",
    ]
    assert [turn in line for turn, line in zip(turns, told, strict=True)] == [True] * 5


def test_an_open_barrier_is_a_fault_only_past_its_deadline(stream, levels, sqlite_journal):
    opened = coordinator.AttemptOpened(number=1)
    opened.config.jobs.add(name="w", tasks=3)
    writer = stream("coordinator")
    writer.add(opened, *(coordinator.TaskRegistered(task=f"w/{index}") for index in (0, 1)))
    for name, task in [("a", "w/0"), ("b", "w/1")]:
        writer.add(
            coordinator.BarrierOpened(barrier=name, deadline=SECOND),
            coordinator.TaskArrived(barrier=name, task=task),
        )
    assert levels() == {"open-barrier": "in flight"}
    writer.add(coordinator.KeySet(key="k"), time=LATER)
    assert levels() == {"open-barrier": "fault"}
    with Journal(sqlite_journal) as journal:
        (told,) = journal.story("barrier:a").summary
    assert told.endswith('w/1 (waiting at barrier "b") and w/2 (never registered).')
