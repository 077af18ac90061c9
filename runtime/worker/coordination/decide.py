"""When a worker starts and stops each half of coordination."""

from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.coordination.config import read_server_def
from runtime.wire.pb import worker_coordination_pb2 as pb
from runtime.wire.pb.coordination_pb2 import Config, Empty, ServerDef
from runtime.wire.pb.worker_pb2 import CreateWorkerSessionRequest


def start(
    state: pb.Participation, request: CreateWorkerSessionRequest, incarnation: int
) -> list[Message]:
    """What a new session starts. Raises `ConfigError` if its server def cannot be followed."""
    kept = ServerDef.FromString(request.server_def.SerializeToString())
    kept.DiscardUnknownFields()
    if _is_a_stock_masters_habit(kept, request.master_task):
        return []
    if (setup := read_server_def(kept)) is None:
        return []
    session = request.session_handle
    events: list[Message] = []
    if setup.task == setup.leader and not state.HasField("service"):
        events.append(pb.CoordinationServiceStarted(session=session, server_def=kept))
    if not state.HasField("agent"):
        events.append(
            pb.CoordinationAgentStarted(session=session, server_def=kept, incarnation=incarnation)
        )
    return events


def _is_a_stock_masters_habit(server: ServerDef, master_task: str) -> bool:
    """TensorFlow's master names itself as leader in every create, though nobody asked for it."""
    config = server.session_config.experimental.coordination
    unasked = config == Config(service_type=config.service_type, leader=config.leader)
    return config.leader == master_task and (unasked or not server.cluster.job)


def tear_down(state: pb.Participation, request: pb.TeardownRequest) -> Decision[Empty]:
    events: list[Message] = []
    if request.agent and state.HasField("agent"):
        events.append(pb.CoordinationAgentStopped())
    if request.service and state.HasField("service"):
        events.append(pb.CoordinationServiceStopped())
    return Decision(events, Empty())
