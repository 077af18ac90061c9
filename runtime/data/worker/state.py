"""What a data worker knows, and how each event changes it.

It journals which tasks it has, not how far they got: readers keep the cursors, and any split can
be computed again.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from eventstore.journal_pb2 import Stamp
from eventstore.machine import Machine
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as pb

REMEMBERED_FINISHED_TASKS = 4096


@dataclass
class State:
    dispatcher: Stamp | None = None  # The history that all of the rest came from.
    running: dict[int, data.TaskDef] = field(default_factory=dict)
    finished: dict[int, data.TaskDef] = field(default_factory=dict)
    unreported: set[int] = field(default_factory=set)
    datasets: dict[str, data.DatasetDef] = field(default_factory=dict)


def _capture(state: State) -> Iterator[pb.DataWorkerSnapshot]:
    part = pb.DataWorkerSnapshot(
        dispatcher=state.dispatcher,
        running=state.running.values(),
        finished=state.finished.values(),
        unreported=sorted(state.unreported),
    )
    later = (pb.DataWorkerSnapshot(datasets=[each]) for each in list(state.datasets.values()))
    return itertools.chain([part], later)


def _restore(parts: Iterator[pb.DataWorkerSnapshot]) -> State:
    part = next(parts)
    return State(
        dispatcher=part.dispatcher if part.HasField("dispatcher") else None,
        running={task.task: task for task in part.running},
        finished={task.task: task for task in part.finished},
        unreported=set(part.unreported),
        datasets={d.dataset: d for later in parts for d in later.datasets},
    )


MACHINE = Machine("data-worker", State, pb.DataWorkerSnapshot, _capture, _restore)


def _saw(state: State, stamp: Stamp) -> None:
    if state.dispatcher is None or stamp.position > state.dispatcher.position:
        state.dispatcher = stamp


@MACHINE.applies(pb.TaskAccepted, lambda e: [f"task:{e.task.task}", f"worker:{e.task.worker}"])
def _task_accepted(state: State, event: pb.TaskAccepted) -> None:
    _saw(state, event.seen)
    state.running[event.task.task] = event.task


@MACHINE.applies(pb.TaskFinished, lambda e: [f"task:{e.task}"])
def _task_finished(state: State, event: pb.TaskFinished) -> None:
    _saw(state, event.seen)
    state.finished[event.task] = state.running.pop(event.task)
    state.unreported.add(event.task)
    if len(state.finished) > REMEMBERED_FINISHED_TASKS:
        del state.finished[next(iter(state.finished))]


@MACHINE.applies(pb.CompletionReported, lambda e: [f"task:{e.task}"])
def _completion_reported(state: State, event: pb.CompletionReported) -> None:
    _saw(state, event.seen)
    state.unreported.remove(event.task)


@MACHINE.applies(pb.TaskDropped, lambda e: [f"task:{e.task}"])
def _task_dropped(state: State, event: pb.TaskDropped) -> None:
    _saw(state, event.seen)
    del state.running[event.task]


@MACHINE.applies(pb.DatasetStored, lambda e: [f"dataset:{e.definition.dataset}"])
def _dataset_stored(state: State, event: pb.DatasetStored) -> None:
    state.datasets[event.definition.dataset] = event.definition


@MACHINE.applies(pb.DatasetDiscarded, lambda e: [f"dataset:{e.dataset}"])
def _dataset_discarded(state: State, event: pb.DatasetDiscarded) -> None:
    del state.datasets[event.dataset]


@MACHINE.applies(pb.DispatcherChanged)
def _dispatcher_changed(state: State, event: pb.DispatcherChanged) -> None:
    state.dispatcher = None
    for table in (state.running, state.finished, state.unreported, state.datasets):
        table.clear()
