"""A long, consistent history of all four roles, stored and snapshotted as servers would."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message

from eventstore.databases.base import Database
from eventstore.hosting.snapshotter import FLOOR_BYTES
from eventstore.hosting.store import SqlStore
from eventstore.journal import open_journal
from eventstore.journal_pb2 import ServerStarted, Stamp
from eventstore.machine import Machine
from eventstore.records import Record
from runtime.replay.roles import ROLES
from runtime.wire import tensors
from runtime.wire.pb import coordination_events_pb2 as coordinator
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as data_worker
from runtime.wire.pb import dispatcher_events_pb2 as dispatcher
from runtime.wire.pb import graphs_journal_pb2 as graphs
from runtime.wire.pb import sessions_journal_pb2 as sessions
from runtime.wire.pb.coordination_pb2 import Config

JOBS, TASKS, RUNS, STEPS = 4, 4, 16, 30
_EVENTS_PER_COMMIT = 2000
_ROUND_MICROS = 4_000_000
_BEGINNING = 1_700_000_000_000_000


class _Writer:
    def __init__(self, database: Database, name: str, machine: Machine[Any]) -> None:
        self.store = SqlStore(database, name, machine.role, retain_bytes=1 << 60)
        self.replica = self.store.load(machine)
        self._unwritten: list[Record] = []
        self._due = FLOOR_BYTES

    def add(self, events: Iterator[Message], time: int) -> None:
        self._unwritten += self.replica.extend(list(events), self.store.claim.epoch, time, "")
        is_due = self.replica.head.history_bytes > self._due
        if is_due or len(self._unwritten) > _EVENTS_PER_COMMIT:
            self._flush()
        if is_due:
            snapshot = self.store.save_snapshot(self.replica.head, self.replica.capture())
            self._due = snapshot.head.history_bytes + max(FLOOR_BYTES, snapshot.size)

    def close(self) -> None:
        self._flush()
        self.store.claim.release(self.replica.head.position)

    def _flush(self) -> None:
        if self._unwritten:
            self.store.append(self._unwritten)
        self._unwritten = []


def write_history(path: Path, events: int) -> int:
    """Writes at least that many events, and returns how many rounds of work that took."""
    with open_journal(path) as database, ExitStack() as stack:
        writers = {role: _Writer(database, role, ROLES[role].machine) for role in ROLES}
        for writer in writers.values():
            stack.callback(writer.close)
            writer.add(iter([ServerStarted(owner="the benchmark")]), _BEGINNING)
        worker = writers["data-worker"].store.claim.identity
        seen = Stamp(identity=writers["dispatcher"].store.claim.identity)
        for number in itertools.count(1):
            time = _BEGINNING + number * _ROUND_MICROS
            writers["worker"].add(_training(number), time)
            writers["coordinator"].add(_coordinating(number), time)
            writers["dispatcher"].add(_dispatching(number, worker), time)
            writers["data-worker"].add(_serving(number, worker, seen), time)
            if sum(writer.replica.head.position for writer in writers.values()) >= events:
                break
    return number


def _training(number: int) -> Iterator[Message]:
    """A session whose every step updates the weights. Its last also updates an average."""
    handle = f"session-{number}"
    session = sessions.Session(handle=handle, master_task="chief", master_incarnation=1)
    yield sessions.SessionCreated(session=session)
    value = tensors.encode(np.full(64, number, np.float32))
    for step in range((number - 1) * STEPS, number * STEPS):
        event = graphs.StepCommitted(cleaned_up=[step])
        event.step.CopyFrom(graphs.StepRecord(step_id=step + 1, session=handle, complete=True))
        event.writes.add(variable=graphs.VariableName(name="weights"), value=value, updates=step)
        if step == number * STEPS - 1:
            average = graphs.VariableName(name="average")
            event.writes.add(variable=average, value=value, updates=number - 1)
        yield event
    yield sessions.SessionDeleted(handle=handle, master_task="chief")


def _coordinating(number: int) -> Iterator[Message]:
    tasks = [f"worker/{index}" for index in range(TASKS)]
    if number == 1:
        config = Config()
        config.jobs.add(name="worker", tasks=TASKS)
        yield coordinator.AttemptOpened(number=1, config=config)
        yield from (coordinator.TaskRegistered(task=task, incarnation=1) for task in tasks)
    for task in tasks:
        yield coordinator.KeySet(key=f"progress/{number % 100}/{task}", value=b"%d" % number)
    for phase in range(3):
        name = f"phase-{phase}-of-{number % 100}"
        at: dict[str, Any] = {"barrier": name, "counter": number // 100}
        yield coordinator.BarrierOpened(**at, timeout_ms=60_000)
        yield from (coordinator.TaskArrived(**at, task=task) for task in tasks)
        yield coordinator.BarrierPassed(**at)


def _task(number: int, worker: str) -> data.TaskDef:
    return data.TaskDef(task=number, iteration=number, worker=worker, dataset="numbers", key=number)


def _dispatching(number: int, worker: str) -> Iterator[Message]:
    """The jobs take turns to read an epoch."""
    if number == 1:
        yield dispatcher.WorkerRegistered(info=data.WorkerInfo(worker=worker, name="data-worker"))
        yield dispatcher.DatasetRegistered(definition=data.DatasetDef(dataset="numbers"))
    epoch, turn = divmod(number - 1, JOBS)
    job, reader = f"job-{turn}", turn + 1
    if epoch == 0:
        info = data.ReaderInfo(job=job, key=reader, host="trainer", dataset="numbers")
        yield dispatcher.JobOpened(job=job, world_size=1)
        yield dispatcher.ReaderOpened(reader=reader, info=info)
    plan = [data.Span(epoch=epoch, end_split=RUNS)]
    yield dispatcher.IterationOpened(iteration=number, reader=reader, job=job, plan=plan)
    yield dispatcher.TaskCreated(task=_task(number, worker))
    for run in range(1, RUNS + 1):
        span = data.Span(epoch=epoch, split=run - 1, end_split=run)
        yield dispatcher.SplitsAssigned(iteration=number, run=run, span=span, task=number)
        yield dispatcher.SplitsReceived(iteration=number, run=run, task=number, outputs=32)
        if run % 4 == 0:  # A run takes a quarter of a second, and a loader reports each second.
            done = epoch * RUNS + run
            log = data.BatchLog(epoch=epoch, first_batch=done - 4, waited_us=1000)
            log.sizes.CopyFrom(data.Runs(gaps=[32], lengths=[4]))
            log.indices.CopyFrom(data.Runs(gaps=[(run - 4) * 32], lengths=[128]))
            log.makers.add(first_batch=done - 4, tasks=[number])
            yield dispatcher.BatchesRead(reader=reader, job=job, sequence=done, logs=[log])
    yield dispatcher.TaskAcknowledged(task=number)
    yield dispatcher.IterationClosed(iteration=number, job=job, outcome=data.OUTCOME_FINISHED)
    yield dispatcher.TaskCompleted(task=number, worker=worker)


def _serving(number: int, worker: str, seen: Stamp) -> Iterator[Message]:
    yield data_worker.TaskAccepted(task=_task(number, worker), seen=seen)
    yield data_worker.TaskFinished(task=number, seen=seen)
    yield data_worker.CompletionReported(task=number, seen=seen)
