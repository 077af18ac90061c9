"""A worker's durable state, and how each event changes it.

A session ends when its master deletes it, when it has been idle for too long, or when its master
comes back as a new incarnation and creates another, which collects all that the old one left. The
worker remembers recent endings, to tell a caller what became of a handle, and collected
incarnations, so that a request from a dead master that arrives late cannot collect the live one.

The messages held here are never changed, only replaced. So replies, snapshots and live sessions
may share them.
"""

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from google.protobuf.message import Message

from eventstore.machine import Kind, Machine
from runtime.cluster.names import on_task
from runtime.graphs.state import GRAPHS, GraphState, capture
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import worker_coordination_pb2 as coordination
from runtime.wire.pb.core_pb2 import DeviceAttributes
from runtime.wire.pb.worker_coordination_pb2 import Participation

# Replay must forget what the live process forgot, so these are part of the journal format.
REMEMBERED_ENDINGS = 4096
REMEMBERED_IDLE_MASTERS = 4096
REMEMBERED_INCARNATIONS = 64  # For each master task.

_ROWS_PER_PART = 256

M = TypeVar("M", bound=Message)


@dataclass
class WorkerState:
    defaults: pb.Defaults = field(default_factory=pb.Defaults)
    # What the options said at the last start. A reset outlives restarts until they change.
    configured: pb.Defaults = field(default_factory=pb.Defaults)
    devices: list[DeviceAttributes] = field(default_factory=list)
    logging: bool = False
    sessions: dict[str, pb.Session] = field(default_factory=dict)
    # Both of these have their oldest entry first.
    masters: OrderedDict[str, pb.KnownMaster] = field(default_factory=OrderedDict)
    ended: OrderedDict[str, pb.EndedSession] = field(default_factory=OrderedDict)
    graphs: GraphState = field(default_factory=GraphState)
    coordination: Participation = field(default_factory=Participation)
    # These follow from `sessions`, and `add` and `remove` keep them in step.
    handles_by_master: dict[str, set[str]] = field(default_factory=dict)
    session_bytes: int = 0
    expiring_contexts: dict[str, None] = field(default_factory=dict)

    def add(self, session: pb.Session) -> None:
        self.sessions[session.handle] = session
        self.graphs.open_session(session.handle)
        self.session_bytes += session.ByteSize()
        if session.context.keep_alive_seconds > 0:
            self.expiring_contexts[session.handle] = None
        if session.master_task:
            self.handles_by_master.setdefault(session.master_task, set()).add(session.handle)

    def remove(self, handle: str) -> pb.Session:
        session = self.sessions.pop(handle)
        self.session_bytes -= session.ByteSize()
        self.expiring_contexts.pop(handle, None)
        if session.master_task:
            self.handles_by_master[session.master_task].remove(handle)
            if not self.handles_by_master[session.master_task]:
                del self.handles_by_master[session.master_task]
        return session

    def default_session(self) -> pb.Session:
        """What the empty handle stands for. It is never created, and never ends."""
        return pb.Session(worker_name=self.defaults.worker_name, borrows_devices=True)


def renamed(devices: Iterable[DeviceAttributes], worker_name: str) -> list[DeviceAttributes]:
    """The same devices, incarnations and all, as the task `worker_name` would list them."""
    return [
        DeviceAttributes(
            name=on_task(device.name, worker_name),
            device_type=device.device_type,
            memory_limit=device.memory_limit,
            incarnation=device.incarnation,
        )
        for device in devices
    ]


def updated(session: pb.Session, event: pb.SessionUpdated) -> pb.Session:
    removed = set(event.removed_devices)
    devices = [device for device in session.remote_devices if device.name not in removed]
    result = pb.Session()
    result.CopyFrom(session)
    result.ClearField("peers")
    result.ClearField("remote_devices")
    result.peers.update(event.peers)
    if event.HasField("context"):
        result.context.CopyFrom(event.context)
    result.remote_devices.extend(sorted([*devices, *event.added_devices], key=lambda d: d.name))
    return result


# Snapshots


def _capture(state: WorkerState) -> Iterator[pb.WorkerSnapshot]:
    worker = pb.WorkerSnapshot(
        defaults=state.defaults,
        configured=state.configured,
        logging=state.logging,
        devices=state.devices,
        coordination=state.coordination if state.coordination.ByteSize() else None,
    )
    # Only references are taken now. The copying happens when the parts are consumed.
    return itertools.chain(
        [worker],
        (pb.WorkerSnapshot(sessions=rows) for rows in _stretches(state.sessions.values())),
        (pb.WorkerSnapshot(masters=rows) for rows in _stretches(state.masters.values())),
        (pb.WorkerSnapshot(ended_sessions=rows) for rows in _stretches(state.ended.values())),
        (pb.WorkerSnapshot(graphs=part) for part in capture(state.graphs)),
    )


def _stretches(values: Iterable[M]) -> list[list[M]]:
    rows = list(values)
    return [rows[at : at + _ROWS_PER_PART] for at in range(0, len(rows), _ROWS_PER_PART)]


def _restore(parts: Iterator[pb.WorkerSnapshot]) -> WorkerState:
    worker = next(parts)
    state = WorkerState(worker.defaults, worker.configured, list(worker.devices), worker.logging)
    state.coordination.CopyFrom(worker.coordination)
    for part in parts:
        for session in part.sessions:
            state.add(session)
        state.masters.update((master.task, master) for master in part.masters)
        state.ended.update((ending.handle, ending) for ending in part.ended_sessions)
        state.graphs.restore(part.graphs)
    return state


MACHINE = Machine("worker", WorkerState, pb.WorkerSnapshot, _capture, _restore)


# Events


def _subjects(handles: Iterable[str], master_task: str = "") -> list[str]:
    sessions = [f"session:{handle}" for handle in handles]
    return [*sessions, f"master:{master_task}"] if master_task else sessions


@MACHINE.applies(pb.WorkerConfigured, lambda event: [f"worker:{event.defaults.worker_name}"])
def _worker_configured(state: WorkerState, event: pb.WorkerConfigured) -> None:
    state.defaults = state.configured = event.defaults
    state.devices = list(event.devices)


@MACHINE.applies(pb.DefaultsReset, lambda event: [f"worker:{event.defaults.worker_name}"])
def _defaults_reset(state: WorkerState, event: pb.DefaultsReset) -> None:
    state.defaults = event.defaults
    state.devices = renamed(state.devices, event.defaults.worker_name)


@MACHINE.applies(
    pb.SessionCreated, lambda event: _subjects([event.session.handle], event.session.master_task)
)
def _session_created(state: WorkerState, event: pb.SessionCreated) -> None:
    session = event.session
    state.add(session)
    state.ended.pop(session.handle, None)
    if session.master_task in state.masters:
        state.masters.move_to_end(session.master_task)
    elif session.master_task:
        _meet_master(state, session.master_task, session.master_incarnation)


@MACHINE.applies(pb.SessionUpdated, lambda event: _subjects([event.handle]))
def _session_updated(state: WorkerState, event: pb.SessionUpdated) -> None:
    state.add(updated(state.remove(event.handle), event))


@MACHINE.applies(pb.SessionDeleted, lambda event: _subjects([event.handle], event.master_task))
def _session_deleted(state: WorkerState, event: pb.SessionDeleted) -> None:
    _end(state, pb.EndedSession(handle=event.handle, idle_seconds=event.idle_seconds))


@MACHINE.applies(pb.SessionsCollected, lambda event: _subjects(event.handles, event.master_task))
def _sessions_collected(state: WorkerState, event: pb.SessionsCollected) -> None:
    for handle in event.handles:
        _end(state, pb.EndedSession(handle=handle, collected_by=event.master_task))
    collected = [*state.masters[event.master_task].collected_incarnations, event.old_incarnation]
    state.masters[event.master_task] = pb.KnownMaster(
        task=event.master_task,
        incarnation=event.new_incarnation,
        collected_incarnations=collected[-REMEMBERED_INCARNATIONS:],
    )


@MACHINE.applies(pb.LoggingSwitched)
def _logging_switched(state: WorkerState, event: pb.LoggingSwitched) -> None:
    state.logging = event.enabled


@MACHINE.applies(coordination.CoordinationServiceStarted, lambda event: _subjects([event.session]))
def _service_started(state: WorkerState, event: coordination.CoordinationServiceStarted) -> None:
    state.coordination.service.CopyFrom(event)


@MACHINE.applies(coordination.CoordinationAgentStarted, lambda event: _subjects([event.session]))
def _agent_started(state: WorkerState, event: coordination.CoordinationAgentStarted) -> None:
    state.coordination.agent.CopyFrom(event)


@MACHINE.applies(coordination.CoordinationServiceStopped)
def _service_stopped(state: WorkerState, event: coordination.CoordinationServiceStopped) -> None:
    state.coordination.ClearField("service")


@MACHINE.applies(coordination.CoordinationAgentStopped)
def _agent_stopped(state: WorkerState, event: coordination.CoordinationAgentStopped) -> None:
    state.coordination.ClearField("agent")


def _adopt(kind: Kind) -> None:
    MACHINE.applies(kind.message, kind.subjects)(lambda state, e: kind.apply(state.graphs, e))


for _kind in GRAPHS.kinds.values():
    _adopt(_kind)


def _end(state: WorkerState, ending: pb.EndedSession) -> None:
    state.remove(ending.handle)
    state.graphs.end_session(ending.handle)
    state.ended[ending.handle] = ending
    if len(state.ended) > REMEMBERED_ENDINGS:
        state.ended.popitem(last=False)


def _meet_master(state: WorkerState, task: str, incarnation: int) -> None:
    state.masters[task] = pb.KnownMaster(task=task, incarnation=incarnation)
    # A master with sessions is never forgotten, or nothing could collect them.
    if len(state.masters) - len(state.handles_by_master) > REMEMBERED_IDLE_MASTERS:
        del state.masters[next(t for t in state.masters if t not in state.handles_by_master)]
