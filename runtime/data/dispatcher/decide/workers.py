"""Reconciling each worker's tasks with the dispatcher's, be it one of ours or a stock one."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import checks, shared_exits
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.storage import is_worth_keeping
from runtime.data.dispatcher.state import State
from runtime.errors import require
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb


def heartbeat(
    policy: Policy, state: State, request: data.WorkerHeartbeatRequest, now: int
) -> Decision[None]:
    """Take in what a worker says. `instructions` gives the answer."""
    info = request.worker
    for field in ("worker", "name", "address", "transfer_address"):
        checks.require_name(f"the heartbeat's {field}", getattr(info, field))
    if info.stock_address:
        checks.require_name("the heartbeat's stock_address", info.stock_address)
    worker = state.workers.get(info.worker)
    if worker is None:
        checks.require_room("workers", len(state.workers), checks.MAX_WORKERS)
        return Decision([pb.WorkerRegistered(info=info)], None)
    require(
        worker.info.HasField("stock") == info.HasField("stock"),
        "another kind of worker has this id",
    )
    if request.ended and worker.info.is_local:
        checks.require_name("how a worker ended", request.ended)
        *retired, _ = lose(policy, state, info.worker, now).events
        lost = pb.WorkerLost(worker=info.worker, name=info.name, ended=request.ended)
        return Decision([*retired, lost, pb.WorkerRegistered(info=info)], None)
    events: list[Message] = [] if worker.info == info else [pb.WorkerRegistered(info=info)]
    running, completed = set(request.tasks), set(request.completed)
    # A completion that we do not expect was counted before, or its task was retired meanwhile.
    # The reply acknowledges it like the others, so that it never holds them up.
    for task in (state.tasks[number] for number in sorted(worker.tasks)):
        if task.task in completed and (task.acknowledged or task.HasField("stock")):
            events.append(pb.TaskCompleted(task=task.task, worker=info.worker))
        elif task.task not in running and shared_exits.has_drawn(state, task):
            events += _restarting(policy, state, task)
    return Decision(events, None)


def _restarting(policy: Policy, state: State, task: data.TaskDef) -> list[Message]:
    if shared_exits.is_in_rotation(state, task):
        return shared_exits.orphaning(policy, state, task)
    # It gets a new id, since a client that was told "end" would never read the old one again.
    return shared_exits.retiring(policy, state, task, pb.TaskRetired.WORKER_RESTARTED)


def instructions(
    state: State, request: data.WorkerHeartbeatRequest
) -> data.WorkerHeartbeatResponse:
    worker = state.workers.get(request.worker.worker)
    ours, running = set() if worker is None else worker.tasks, set(request.tasks)
    tasks = (state.tasks[number] for number in sorted(ours))
    return data.WorkerHeartbeatResponse(
        tasks=[task for task in tasks if task.acknowledged or task.task not in running],
        tasks_to_drop=sorted(running - ours),
        datasets_to_drop=[
            d
            for d in request.datasets
            if not (state.dataset_readers[d] or is_worth_keeping(state, d))
        ],
    )


def lose(policy: Policy, state: State, worker_id: str, now: int) -> Decision[None]:
    worker = state.workers.get(worker_id)
    if worker is None:
        return Decision([], None)
    tasks = [state.tasks[number] for number in sorted(worker.tasks)]
    free = [task for task in tasks if not shared_exits.is_in_rotation(state, task)]
    reason = pb.TaskRetired.WORKER_LOST
    events = [
        event for task in free for event in shared_exits.retiring(policy, state, task, reason)
    ]
    if len(free) == len(tasks):  # If not, it is found overdue again once consumers let go.
        events.append(pb.WorkerLost(worker=worker_id, name=worker.info.name))
    return Decision(events, None)


def get_dataset(state: State, request: data.GetDatasetRequest) -> data.DatasetDef:
    definition = state.datasets.get(request.dataset)
    if definition is None or definition.stock.is_graph:
        raise StatusError(Code.NOT_FOUND, f"there is no pipeline {request.dataset!r:.80}")
    return definition
