"""Which halves of coordination a worker runs. This is part of the worker's own state."""

from eventstore.machine import Machine
from runtime.wire.pb import worker_coordination_pb2 as pb


def copy_of(state: pb.Participation) -> pb.Participation:
    return pb.Participation.FromString(state.SerializeToString())


PARTICIPATION = Machine(
    "participation", pb.Participation, pb.Participation, lambda state: [copy_of(state)], next
)


@PARTICIPATION.applies(pb.CoordinationServiceStarted, lambda e: [f"session:{e.session}"])
def _service_started(state: pb.Participation, event: pb.CoordinationServiceStarted) -> None:
    state.service.CopyFrom(event)


@PARTICIPATION.applies(pb.CoordinationAgentStarted, lambda e: [f"session:{e.session}"])
def _agent_started(state: pb.Participation, event: pb.CoordinationAgentStarted) -> None:
    state.agent.CopyFrom(event)


@PARTICIPATION.applies(pb.CoordinationServiceStopped)
def _service_stopped(state: pb.Participation, event: pb.CoordinationServiceStopped) -> None:
    state.ClearField("service")


@PARTICIPATION.applies(pb.CoordinationAgentStopped)
def _agent_stopped(state: pb.Participation, event: pb.CoordinationAgentStopped) -> None:
    state.ClearField("agent")
