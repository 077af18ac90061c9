"""A data worker's decisions, and what it tells others of its state."""

from collections.abc import Iterable
from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.journal_pb2 import Stamp
from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.worker.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import data_worker_events_pb2 as pb


class Exchange(NamedTuple):
    """A heartbeat, the dispatcher's answer, and how far its history had come."""

    sent: data.WorkerHeartbeatRequest
    answer: data.WorkerHeartbeatResponse
    seen: Stamp


def process_task(state: State, request: data.ProcessTaskRequest, now: int) -> Decision[data.Done]:
    return Decision(_taking(state, [request.task], request.stamp), data.Done())


def reconcile(state: State, exchange: Exchange, now: int) -> Decision[None]:
    sent, answer, seen = exchange
    events: list[Message] = [
        *(
            pb.CompletionReported(task=t, seen=seen)
            for t in sent.completed
            if t in state.unreported
        ),
        *(pb.TaskDropped(task=t, seen=seen) for t in answer.tasks_to_drop if t in state.running),
        *_taking(state, answer.tasks, seen),
        *(pb.DatasetDiscarded(dataset=d) for d in answer.datasets_to_drop if d in state.datasets),
    ]
    return Decision(events, None)


def _taking(state: State, tasks: Iterable[data.TaskDef], seen: Stamp) -> list[Message]:
    events: list[Message] = []
    for task in tasks:
        if task.task in state.finished:
            continue
        if task.task not in state.running:
            events.append(pb.TaskAccepted(task=task, seen=seen))
        if task.acknowledged:
            events.append(pb.TaskFinished(task=task.task, seen=seen))
    return events


def finish(state: State, task: int, now: int) -> Decision[None]:
    events = [pb.TaskFinished(task=task, seen=state.dispatcher)] if task in state.running else []
    return Decision(events, None)


def drop(state: State, tasks: Iterable[int], now: int) -> Decision[None]:
    running = sorted(state.running.keys() & tasks)
    return Decision([pb.TaskDropped(task=task, seen=state.dispatcher) for task in running], None)


def store_dataset(state: State, definition: data.DatasetDef, now: int) -> Decision[None]:
    is_new = definition.dataset not in state.datasets
    return Decision([pb.DatasetStored(definition=definition)] if is_new else [], None)


def heartbeat(state: State, worker: data.WorkerInfo) -> data.WorkerHeartbeatRequest:
    return data.WorkerHeartbeatRequest(
        worker=worker,
        tasks=state.running,
        completed=sorted(state.unreported),
        datasets=state.datasets,
    )


def list_tasks(state: State, request: data.GetWorkerTasksRequest) -> data.GetWorkerTasksResponse:
    return data.GetWorkerTasksResponse(
        running=state.running.values(),
        finished=state.finished.values(),
        unreported=sorted(state.unreported),
    )


def find_task(state: State, request: data.ReadRequest) -> data.TaskDef | None:
    """The task to read from, or None if it is not known yet."""
    task = state.running.get(request.task) or state.finished.get(request.task)
    if task is None or task.key != request.key:
        return None
    if request.task in state.finished:
        raise StatusError(Code.OUT_OF_RANGE, f"task {request.task} has finished")
    return task


def find_stock_task(state: State, number: int) -> data.TaskDef | None:
    """The task that a stock client may read, or None if it has finished."""
    task = state.running.get(number) or state.finished.get(number)
    if task is None or not task.HasField("stock"):
        raise StatusError(Code.UNAVAILABLE, f"task {number} is not known here yet")
    return task if number in state.running else None
