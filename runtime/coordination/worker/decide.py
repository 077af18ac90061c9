"""When a worker starts and stops each half of coordination."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.coordination.config import read_server_def
from runtime.wire.pb import worker_coordination_pb2 as pb
from runtime.wire.pb.coordination_pb2 import Empty, ServerDef


def start(
    state: pb.Participation, session: str, server_def: Message, incarnation: int
) -> list[Message]:
    """What a new session starts. Raises `ConfigError` if its server def cannot be followed."""
    setup = read_server_def(server_def)
    if setup is None:
        return []
    kept = ServerDef.FromString(server_def.SerializeToString())
    kept.DiscardUnknownFields()
    events: list[Message] = []
    if setup.task == setup.leader and not state.HasField("service"):
        events.append(pb.CoordinationServiceStarted(session=session, server_def=kept))
    if not state.HasField("agent"):
        events.append(
            pb.CoordinationAgentStarted(session=session, server_def=kept, incarnation=incarnation)
        )
    return events


def tear_down(state: pb.Participation, request: pb.TeardownRequest) -> Decision[Empty]:
    events: list[Message] = []
    if request.agent and state.HasField("agent"):
        events.append(pb.CoordinationAgentStopped())
    if request.service and state.HasField("service"):
        events.append(pb.CoordinationServiceStopped())
    return Decision(events, Empty())
