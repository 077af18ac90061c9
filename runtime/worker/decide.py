"""What each request to a worker means, given its state. Nothing here changes that state."""

import heapq
from collections.abc import Iterable

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.cluster.names import Task, task_of
from runtime.cluster.spec import ClusterSpec
from runtime.errors import ConfigError, exhausted, invalid, invalid_argument, quoted
from runtime.graphs.keys import CONTEXT_PREFIX, WORKER_POSSIBLY_RESTARTED
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import DeviceAttributes
from runtime.worker.coordination import decide as coordination
from runtime.worker.state import WorkerState, renamed, updated

MAX_NAME_BYTES = 1024
MAX_SESSIONS = 100_000
MAX_SESSION_BYTES = 256 << 20  # Of all sessions together: peer tables and remote devices, mostly.
PAGE_SESSIONS = 1000
PAGE_BYTES = 2 << 20


def configure(state: WorkerState, boot: pb.WorkerConfigured, now: int) -> Decision[None]:
    """Take on the options that the process started with. `boot.devices` serve only once."""
    if boot.defaults == state.configured:
        return Decision([], None)
    devices = renamed(state.devices or boot.devices, boot.defaults.worker_name)
    return Decision([pb.WorkerConfigured(defaults=boot.defaults, devices=devices)], None)


def reset_defaults(
    state: WorkerState, request: ours.ResetDefaultsRequest, now: int
) -> Decision[ours.ResetDefaultsResponse]:
    server = request.server_def
    with invalid_argument():
        cluster = ClusterSpec.from_def(server.cluster)
        task = task_of(state.devices[0].name)
        if server.job_name:
            task = Task(server.job_name, server.task_index)
        cluster.check_member(task, "Add the worker to it, or give the worker another name.")
    defaults = pb.Defaults(worker_name=str(task), peers=cluster.peer_table())
    events = [] if defaults == state.defaults else [pb.DefaultsReset(defaults=defaults)]
    return Decision(events, ours.ResetDefaultsResponse())


def create_session(
    state: WorkerState,
    request: stock.CreateWorkerSessionRequest,
    now: int,
    incarnation: int = 1,
    context: pb.EagerContext | None = None,
) -> Decision[stock.CreateWorkerSessionResponse]:
    """Validate, collect, and only then look for the handle: a new master may reuse an old one.

    `incarnation` is for the coordination agent, if the session starts one.
    """
    with invalid_argument():
        session = _new_session(state, request, context)
        starts = coordination.start(state.coordination, request, incarnation)
    collection = _collection(state, session.master_task, session.master_incarnation)
    events: list[Message] = [collection] if collection else []
    collected = collection.handles if collection else ()
    if session.handle not in state.sessions or session.handle in collected:
        _check_room(state, session, in_place_of=collected)
        events += [pb.SessionCreated(session=session), *starts]
    return Decision(events, stock.CreateWorkerSessionResponse())


def update_session(
    state: WorkerState,
    request: ours.UpdateSessionRequest,
    now: int,
    context: pb.EagerContext | None = None,
) -> Decision[ours.UpdateSessionResponse]:
    with invalid_argument():
        _check_handle(request.handle)
        peers = ClusterSpec.from_def(request.cluster).peer_table()
        offered = _remote_devices(request.remote_devices)
    session = state.sessions.get(request.handle)
    if session is None:
        raise invalid(f"cannot update: {_fate(state, request.handle)}")

    members = peers or state.defaults.peers
    before = {device.name: device for device in session.remote_devices}
    after = {
        name: device for name, device in (before | offered).items() if str(task_of(name)) in members
    }
    kept = {n for n in before.keys() & after if before[n].incarnation == after[n].incarnation}
    event = pb.SessionUpdated(
        handle=request.handle,
        peers=peers,
        removed_devices=sorted(before.keys() - kept),
        added_devices=[after[name] for name in sorted(after.keys() - kept)],
        context=context,
    )
    result = updated(session, event)
    _check_room(state, result, in_place_of=[request.handle])
    return Decision([] if result == session else [event], ours.UpdateSessionResponse())


def delete_session(
    state: WorkerState, request: stock.DeleteWorkerSessionRequest, now: int
) -> Decision[stock.DeleteWorkerSessionResponse]:
    events = []
    if (session := state.sessions.get(request.session_handle)) is not None:
        events.append(pb.SessionDeleted(handle=session.handle, master_task=session.master_task))
    return Decision(events, stock.DeleteWorkerSessionResponse())


def expire_session(seconds: float, state: WorkerState, handle: str, now: int) -> Decision[None]:
    if (session := state.sessions.get(handle)) is None:
        return Decision([], None)
    event = pb.SessionDeleted(handle=handle, master_task=session.master_task, idle_seconds=seconds)
    return Decision([event], None)


def switch_logging(
    state: WorkerState, request: stock.LoggingRequest, now: int
) -> Decision[stock.LoggingResponse]:
    """The durable half of a Logging call. The logs themselves live in memory."""
    enabled = (state.logging or request.enable_rpc_logging) and not request.disable_rpc_logging
    events = [] if enabled == state.logging else [pb.LoggingSwitched(enabled=enabled)]
    return Decision(events, stock.LoggingResponse())


# Reads


def get_status(state: WorkerState, request: stock.GetStatusRequest) -> stock.GetStatusResponse:
    return stock.GetStatusResponse(device_attributes=state.devices)


def look_up_session(state: WorkerState, request: ours.LookUpSessionRequest) -> ours.SessionView:
    return _view(state, find_session(state, request.handle))


def list_sessions(
    state: WorkerState, request: ours.ListSessionsRequest
) -> ours.ListSessionsResponse:
    after = request.after
    page, size = ours.ListSessionsResponse(), 0
    for handle in heapq.nsmallest(PAGE_SESSIONS + 1, (h for h in state.sessions if h > after)):
        if len(page.sessions) == PAGE_SESSIONS or size > PAGE_BYTES:
            page.more = True
            break
        page.sessions.append(_view(state, state.sessions[handle]))
        size += page.sessions[-1].ByteSize()
    return page


def find_session(state: WorkerState, handle: str) -> pb.Session:
    session = state.sessions.get(handle) if handle else state.default_session()
    if session is None:
        raise StatusError(Code.ABORTED, _fate(state, handle), {WORKER_POSSIBLY_RESTARTED: b""})
    return session


def _view(state: WorkerState, session: pb.Session) -> ours.SessionView:
    devices = renamed(state.devices, session.worker_name)
    view = ours.SessionView(session=session, devices=devices, logging=state.logging)
    if not session.peers:
        view.session.peers.update(state.defaults.peers)
    return view


def _fate(state: WorkerState, handle: str) -> str:
    ending = state.ended.get(handle)
    if ending is None:
        fate = "is unknown to this worker: it was never created on this journal, or ended long ago"
    elif ending.collected_by:
        fate = f"was collected when its master {quoted(ending.collected_by)} restarted"
    elif ending.idle_seconds:
        fate = f"expired after {ending.idle_seconds:g} s with no call"
        fate += "" if handle.startswith(CONTEXT_PREFIX) else " (see --session-timeout)"
    else:
        fate = "was deleted"
    return f"session {quoted(handle)} {fate}. Create a new session."


# Checks


def _new_session(
    state: WorkerState, request: stock.CreateWorkerSessionRequest, context: pb.EagerContext | None
) -> pb.Session:
    _check_handle(request.session_handle)
    _check_length("master task", request.master_task)
    worker_name = state.defaults.worker_name
    if cluster := ClusterSpec.from_def(request.server_def.cluster):
        task = Task(request.server_def.job_name, request.server_def.task_index)
        cluster.check_member(task, "Name the task that this worker is to be in the session.")
        worker_name = str(task)
    return pb.Session(
        handle=request.session_handle,
        worker_name=worker_name,
        master_task=request.master_task,
        master_incarnation=request.master_incarnation % 2**64 if request.master_task else 0,
        isolated=request.isolate_session_state,
        borrows_devices=not (cluster or request.isolate_session_state),
        peers=cluster.peer_table(),
        remote_devices=_remote_devices(request.cluster_device_attributes).values(),
        context=context,
    )


def _collection(state: WorkerState, task: str, incarnation: int) -> pb.SessionsCollected | None:
    master = state.masters.get(task)
    if master is None or master.incarnation == incarnation:
        return None
    if incarnation in master.collected_incarnations:
        raise StatusError(
            Code.FAILED_PRECONDITION,
            f"incarnation {incarnation} of master {quoted(task)} was replaced by incarnation "
            f"{master.incarnation}, and can create no more sessions. If both are running, give "
            "each master a task name of its own.",
        )
    return pb.SessionsCollected(
        master_task=task,
        handles=sorted(state.handles_by_master.get(task, ())),
        old_incarnation=master.incarnation,
        new_incarnation=incarnation,
    )


def _remote_devices(offered: Iterable[DeviceAttributes]) -> dict[str, DeviceAttributes]:
    """By name, in order. Each name gets its one full spelling, so that equal ones match."""
    devices: dict[str, DeviceAttributes] = {}
    for given in offered:
        (device,) = renamed([given], str(task_of(given.name)))
        if devices.setdefault(device.name, device) != device:
            raise ConfigError(f"{device.name} is listed twice, with different attributes.")
    return dict(sorted(devices.items()))


def _check_handle(handle: str) -> None:
    if not handle:
        raise ConfigError("the session handle is empty. Name the session.")
    _check_length("session handle", handle)


def _check_length(what: str, name: str) -> None:
    if (size := len(name.encode())) > MAX_NAME_BYTES:
        raise ConfigError(f"the {what} has {size:,} bytes, and the limit is {MAX_NAME_BYTES:,}.")


def _check_room(state: WorkerState, session: pb.Session, in_place_of: Iterable[str]) -> None:
    freed = [state.sessions[handle].ByteSize() for handle in in_place_of]
    if len(state.sessions) - len(freed) >= MAX_SESSIONS:
        limit = f"{MAX_SESSIONS:,} sessions"
    elif state.session_bytes - sum(freed) + session.ByteSize() > MAX_SESSION_BYTES:
        limit = f"{MAX_SESSION_BYTES:,} bytes of sessions"
    else:
        return
    raise exhausted(f"a worker holds at most {limit}. Delete those that are no longer in use.")
