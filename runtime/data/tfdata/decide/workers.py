"""Stock workers' reports, in the dispatcher's own terms."""

import re

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.data.dispatcher.decide import workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock


def heartbeat(
    policy: Policy, state: State, request: stock.WorkerHeartbeatRequest, now: int
) -> Decision[None]:
    return workers.heartbeat(policy, state, _translate(policy, state, request), now)


def _translate(
    policy: Policy, state: State, request: stock.WorkerHeartbeatRequest
) -> data.WorkerHeartbeatRequest:
    address = request.address
    details = data.StockWorker(
        tags=request.tags,
        uid=request.uid,
        transfer_servers=request.transfer_servers,
        index=_find_index(policy, state, address) if policy.worker_addresses else None,
    )
    info = data.WorkerInfo(
        worker=address, name=address, address=address, transfer_address=address, stock=details
    )
    return data.WorkerHeartbeatRequest(worker=info, tasks=[t for t in request.tasks if t > 0])


def _find_index(policy: Policy, state: State, address: str) -> int:
    """An entry may leave out its port, or hold a placeholder, and then fits the first comer."""
    listed = policy.worker_addresses
    if address in listed:
        return listed.index(address)

    def fits(index: int) -> bool:
        return re.sub(r":%port\w*%$", "", listed[index]) == address.rpartition(":")[0]

    known = state.workers.get(address)
    if known and known.info.stock.HasField("index"):
        index = int(known.info.stock.index)
        if index < len(listed) and fits(index):
            return index
    stocks = (worker.info.stock for worker in state.workers.values())
    taken = {details.index for details in stocks if details.HasField("index")}
    fitting = [index for index in range(len(listed)) if fits(index)]
    if free := [index for index in fitting if index not in taken]:
        return free[0]
    if fitting:  # Its predecessor may be dead, and not yet retired.
        raise StatusError(Code.UNAVAILABLE, f"other workers hold each place that fits {address}")
    raise StatusError(
        Code.FAILED_PRECONDITION,
        f"worker {address!r:.300} is not in the dispatcher's --worker-addresses. Add it there.",
    )


def update(state: State, request: stock.WorkerUpdateRequest, now: int) -> Decision[stock.Empty]:
    """An unknown task is no error, or the worker would resend the whole batch for ever."""
    worker = state.workers.get(request.address)
    completed = {update.task for update in request.updates if update.completed}
    known = completed & worker.tasks if worker and worker.info.HasField("stock") else ()
    events = [pb.TaskCompleted(task=task, worker=request.address) for task in sorted(known)]
    return Decision(events, stock.Empty())
