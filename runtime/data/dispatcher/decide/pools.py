"""Recording what a pool has decided, and taking work away from the workers that it lets go."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.data.dispatcher.decide import checks, workers
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.state import State
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb


def rescale(
    policy: Policy, state: State, request: data.RescaleRequest, now: int
) -> Decision[data.Done]:
    """Needs a request id, or a late copy could undo a later decision."""
    pool, events = request.pool, list[Message]()
    checks.require_name("a pool's name", pool)
    if request.size != (before := state.pools.get(pool, 0)):
        checks.require_name("the reason for a pool's size", request.reason)
        if not before:
            checks.require_room("pools", len(state.pools), checks.MAX_WORKERS)
        events.append(
            pb.PoolResized(pool=pool, before=before, size=request.size, reason=request.reason)
        )
    leaving, left, prefix = set(request.leaving), set(request.left), f"data-worker/{pool}/"
    own = {key: w for key, w in state.workers.items() if w.info.name.startswith(prefix)}
    newest = {worker.info.name: key for key, worker in own.items()}
    for key, worker in own.items():
        name = worker.info.name
        if name in left or newest[name] != key:  # Its pool may have started it again elsewhere.
            for event in workers.lose(policy, state, key, now).events:
                if isinstance(event, pb.WorkerLost) and name in left:
                    event = pb.WorkerLeft(worker=key, name=name, pool=pool)
                elif isinstance(event, pb.WorkerLost):
                    event.ended = "with its actor or its node, and was started again"
                events.append(event)
        elif name in leaving and not worker.is_leaving:
            events.append(pb.WorkerLeaving(worker=key, name=name, pool=pool))
    return Decision(events, data.Done())


def describe_workers(state: State) -> data.RescaleResponse:
    reply = data.RescaleResponse()
    for worker in state.workers.values():
        if not worker.info.HasField("stock"):
            is_drained = worker.is_leaving and not worker.open_runs
            reply.workers.add(name=worker.info.name, is_drained=is_drained)
    return reply
