"""What each request about an eager context means. A context is a session like any other."""

from collections.abc import Sequence

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from eventstore.machine import Decision
from runtime.cluster.names import task_of
from runtime.cluster.spec import ClusterSpec
from runtime.errors import invalid_argument
from runtime.graphs.eager.methods import session_of
from runtime.wire.pb import eager_pb2 as pb
from runtime.wire.pb import sessions_journal_pb2 as journal
from runtime.wire.pb.core_pb2 import DeviceAttributes, ServerDef
from runtime.wire.pb.sessions_pb2 import UpdateSessionRequest
from runtime.wire.pb.worker_pb2 import CreateWorkerSessionRequest
from runtime.worker import decide
from runtime.worker.state import WorkerState, renamed


def create_context(
    state: WorkerState, request: pb.CreateContextRequest, now: int, incarnation: int
) -> Decision[pb.CreateContextResponse]:
    """A chief that takes this task for replaced creates its context again, which keeps all."""
    handle, server = session_of(request.context_id), request.server_def
    devices = request.cluster_device_attributes
    context = journal.EagerContext(
        view=request.context_view_id, keep_alive_seconds=request.keep_alive_secs
    )
    if (session := state.sessions.get(handle)) is not None:
        events = list(_update(state, session, server, devices, context, now))
    else:
        settings = pb.ServerSettings.FromString(server.SerializeToString())
        create = CreateWorkerSessionRequest(
            session_handle=handle,
            server_def=server,
            isolate_session_state=settings.config.isolate_session_state,
            cluster_device_attributes=devices,
        )
        if devices:
            create.master_task = _master(server, devices[-1])
            create.master_incarnation = (devices[-1].incarnation + 2**63) % 2**64 - 2**63
        events = list(decide.create_session(state, create, now, incarnation, context).events)
        session = next(e.session for e in events if isinstance(e, journal.SessionCreated))
    if request.clear_existing_contexts:
        events += _clear_others(state, handle, events)
    own = renamed(state.devices, session.worker_name)
    return Decision(events, pb.CreateContextResponse(device_attributes=own))


def update_context(
    state: WorkerState, request: pb.UpdateContextRequest, now: int
) -> Decision[pb.UpdateContextResponse]:
    session = decide.find_session(state, session_of(request.context_id))
    context = journal.EagerContext(
        view=request.context_view_id, keep_alive_seconds=session.context.keep_alive_seconds
    )
    if devices := request.cluster_device_attributes:
        events = _update(state, session, request.server_def, devices, context, now)
    else:
        only_view = journal.SessionUpdated(
            handle=session.handle, peers=session.peers, context=context
        )
        events = [only_view] if context.view > session.context.view else []
    own = renamed(state.devices, session.worker_name)
    return Decision(events, pb.UpdateContextResponse(device_attributes=own))


def close_context(state: WorkerState, request: pb.CloseContextRequest, now: int) -> Decision[Empty]:
    """A close from before the last change of the cluster is stale."""
    session = state.sessions.get(session_of(request.context_id))
    if session is None or request.context_view_id < session.context.view:
        return Decision([], Empty())
    return Decision([_deleted(session)], Empty())


def expire_context(state: WorkerState, handle: str, now: int) -> Decision[None]:
    return decide.expire_session(keep_alive_of(state, handle), state, handle, now)


def keep_alive_of(state: WorkerState, handle: str) -> float:
    """0 for a session that asked for none."""
    session = state.sessions.get(handle)
    return 0 if session is None else max(0, session.context.keep_alive_seconds)


def _master(server: ServerDef, device: DeviceAttributes) -> str:
    """With its address, since unrelated clients all go by one task name unless they choose."""
    with invalid_argument():
        task = task_of(device.name)
        address = ClusterSpec.from_def(server.cluster).get(task)
    return f"{task} at {address}" if address else ""


def _update(
    state: WorkerState,
    session: journal.Session,
    server: ServerDef,
    devices: Sequence[DeviceAttributes],
    context: journal.EagerContext,
    now: int,
) -> Sequence[Message]:
    if context.view < session.context.view:
        return []
    update = UpdateSessionRequest(
        handle=session.handle, cluster=server.cluster, remote_devices=devices
    )
    return decide.update_session(state, update, now, context).events


def _clear_others(state: WorkerState, handle: str, events: Sequence[Message]) -> list[Message]:
    collected = (each.handles for each in events if isinstance(each, journal.SessionsCollected))
    spared = {handle}.union(*collected)
    others = (session for session in state.sessions.values() if session.handle not in spared)
    return [_deleted(session) for session in others if session.HasField("context")]


def _deleted(session: journal.Session) -> journal.SessionDeleted:
    return journal.SessionDeleted(handle=session.handle, master_task=session.master_task)
