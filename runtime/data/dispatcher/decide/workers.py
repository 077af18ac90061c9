"""Reconciling each worker's tasks with the dispatcher's."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide.checks import MAX_WORKERS, require_name, require_room
from runtime.data.dispatcher.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb


def heartbeat(
    state: State, request: data.WorkerHeartbeatRequest, now: int
) -> Decision[data.WorkerHeartbeatResponse]:
    info = request.worker
    for field in ("worker", "name", "address", "transfer_address"):
        require_name(f"the heartbeat's {field}", getattr(info, field))
    worker = state.workers.get(info.worker)
    if worker is None:
        require_room("workers", len(state.workers), MAX_WORKERS)
    events: list[Message] = []
    if worker is None or worker.info != info:
        events.append(pb.WorkerRegistered(info=info))
    reply = data.WorkerHeartbeatResponse()
    ours = set() if worker is None else worker.tasks
    running, completed = set(request.tasks), set(request.completed)
    # A completion that we do not expect was counted before, or its task was retired meanwhile.
    # The reply acknowledges it like the others, so that it never holds them up.
    for task in (state.tasks[number] for number in sorted(ours)):
        if task.acknowledged and task.task in completed:
            events.append(pb.TaskCompleted(task=task.task, worker=info.worker))
        elif task.acknowledged or task.task not in running:
            reply.tasks.append(task)
    reply.tasks_to_drop.extend(sorted(running - ours))
    reply.datasets_to_drop.extend(d for d in request.datasets if d not in state.datasets)
    return Decision(events, reply)


def lose(state: State, worker_id: str, now: int) -> Decision[None]:
    worker = state.workers.get(worker_id)
    if worker is None:
        return Decision([], None)
    retired = [
        pb.TaskRetired(task=task, worker=worker_id, reason=pb.TaskRetired.WORKER_LOST)
        for task in sorted(worker.tasks)
    ]
    return Decision([*retired, pb.WorkerLost(worker=worker_id, name=worker.info.name)], None)


def get_dataset(state: State, request: data.GetDatasetRequest) -> data.DatasetDef:
    if request.dataset not in state.datasets:
        raise StatusError(Code.NOT_FOUND, f"no reader uses dataset {request.dataset!r:.80}")
    return state.datasets[request.dataset]
