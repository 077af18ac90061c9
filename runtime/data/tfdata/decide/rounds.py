"""Coordinated reads, in which all consumers visit the tasks in one order, a lap to a round.

So the list of tasks may change only at a round that all have agreed on. A new task joins at a
round at which each has promised to stop. A dead one leaves when all ask for that in one round.
"""

from eventstore.machine import Decision
from runtime.data.dispatcher.decide.policy import Policy
from runtime.data.dispatcher.decide.shared_exits import retiring
from runtime.data.dispatcher.state import State
from runtime.wire.pb import dispatcher_events_pb2 as pb
from runtime.wire.pb import stock_data_pb2 as stock

_MAX_DOUBLINGS = 24


def negotiate(state: State, request: stock.ClientHeartbeatRequest, now: int) -> Decision[None]:
    reader = state.readers.get(request.client)
    sharing = None if reader is None else state.sharing.get(reader.iteration)
    if reader is None or sharing is None or not sharing.joining:
        return Decision([], None)
    joining = sharing.joining[0]
    about = {"iteration": reader.iteration, "task": joining.task}
    if request.current_round >= joining.round:
        # Further ahead each time, until it outruns the heartbeats that carry it.
        lead = 2 << min(joining.postponements, _MAX_DOUBLINGS)
        return Decision([pb.JoinPostponed(**about, round=request.current_round + lead)], None)
    is_blocked = request.HasField("blocked_round") and request.blocked_round <= joining.round
    if is_blocked and request.client not in joining.promised:
        return Decision([pb.JoinPromised(**about, reader=request.client)], None)
    return Decision([], None)


def remove(policy: Policy, state: State, task: int, now: int) -> Decision[None]:
    if task not in state.tasks:
        return Decision([], None)
    reason = pb.TaskRetired.REMOVED_BY_CONSUMERS
    return Decision(retiring(policy, state, state.tasks[task], reason), None)
