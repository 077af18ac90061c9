"""A registered task's life: heartbeats, errors, devices, and the ways in which it ends."""

from collections.abc import Collection, Sequence

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import alive, barriers, checks
from runtime.coordination.decide.barriers import Arrival
from runtime.coordination.decide.checks import Caller
from runtime.coordination.errors import DISCONNECTED, failure_error, origin, task_id, verdict
from runtime.coordination.state import DEVICES, REGISTRATION, SHUTDOWN, Attempt, State
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb import coordination_pb2 as wire

DEVICES_TIMEOUT_MS = 3_600_000

Process = tuple[str, int]  # A task and an incarnation.

_STATES = {pb.Task.CONNECTED: wire.CONNECTED, pb.Task.FAILED: wire.ERROR}


def fail(attempt: Attempt, names: Collection[str], failure: pb.Failure) -> list[Message]:
    """These tasks fail, with all that follows for those who wait for them."""
    events = [_task_failed(attempt.tasks[name], failure) for name in names]
    return [*events, *_without(attempt, names, failure)]


def _task_failed(task: pb.Task, failure: pb.Failure) -> pb.TaskFailed:
    return pb.TaskFailed(task=task.name, failure=failure, spreads=not task.recoverable)


def _without(
    attempt: Attempt, leaving: Collection[str], failure: pb.Failure | None, ended: str = ""
) -> list[Message]:
    """Barriers go on waiting for a recoverable task, since it may come back."""
    for_good = [name for name in leaving if not attempt.tasks[name].recoverable]
    events: list[Message] = []
    for name, barrier in attempt.open_barriers.items():
        members = attempt.members_of(barrier)
        if name != ended and (lost := next((t for t in for_good if t in members), None)):
            events.append(
                barriers.failed(attempt, name, Code.INTERNAL, barriers.departure(lost, failure))
            )
    return events + alive.agreements_without(attempt, set(leaving))


# Heartbeats and errors


def heartbeat(
    attempt: Attempt, caller: Caller, name: str, now: int
) -> Decision[StatusError | None]:
    task = checks.find_task(attempt, name)
    if task.phase == pb.Task.FAILED:
        raise checks.already_failed(task)
    if task.phase != pb.Task.CONNECTED:
        # An agent stops its heartbeats only once it has heard that it is disconnected.
        if now - task.left_at > 1000 * attempt.config.heartbeat_timeout_ms or not task.lives:
            message = f"task {name} is not connected. Connect first."
            raise verdict(Code.INVALID_ARGUMENT, message, DISCONNECTED)
    elif caller.incarnation != task.incarnation and not task.recoverable:
        message = f"a process that never registered sent a heartbeat as task {name}"
        failure = pb.Failure(code=Code.ABORTED, message=message, task=name)
        return Decision(fail(attempt, [name], failure), failure_error(failure))
    return Decision([], None)


def beating(state: State) -> list[Process]:
    """Who owes heartbeats. An agent sends none until its registration has been answered."""
    if REGISTRATION in state.attempt.open_barriers:
        return []
    tasks = state.attempt.tasks.values()
    return [(task.name, task.incarnation) for task in tasks if task.phase == pb.Task.CONNECTED]


def expire(attempt: Attempt, process: Process, timeout: float) -> Decision[None]:
    name, incarnation = process
    task = attempt.tasks.get(name)
    if task is None or (task.phase, task.incarnation) != (pb.Task.CONNECTED, incarnation):
        return Decision([], None)
    message = (
        f"task {name} sent no heartbeat for {timeout:g} s. It has crashed, hung or been cut off, "
        "or its own heartbeat time-out is longer than the coordinator's."
    )
    failure = pb.Failure(code=Code.UNAVAILABLE, message=message, task=name)
    return Decision(fail(attempt, [name], failure), None)


def report_error(
    attempt: Attempt, caller: Caller, name: str, code: int, text: str
) -> Decision[wire.Empty]:
    if not Code.OK < code <= max(Code):
        raise verdict(Code.INVALID_ARGUMENT, f"{code} is not the status code of an error")
    if checks.own_task(attempt, caller, name).phase == pb.Task.FAILED:
        return Decision([], wire.Empty())  # The first error sticks.
    checks.connected_task(attempt, caller, name)
    message = f"task {name} reported an error: {text[: checks.MAX_ERROR_CHARACTERS]}"
    failure = pb.Failure(code=code, message=message, task=name, reported=True)
    return Decision(fail(attempt, [name], failure), wire.Empty())


def error_for(attempt: Attempt, caller: Caller, name: str) -> StatusError | None:
    """What ends a task's poll, if anything does yet."""
    task = checks.own_task(attempt, caller, name)
    if task.phase in (pb.Task.SHUT_DOWN, pb.Task.RESET):
        return verdict(Code.CANCELLED, f"task {name} has disconnected", DISCONNECTED)
    if task.phase == pb.Task.ABSENT:
        checks.connected_task(attempt, caller, name)
    failure = attempt.failure or (task.failure if task.phase == pb.Task.FAILED else None)
    return None if failure is None else failure_error(failure)


def expire_barrier(state: State, name: str, now: int) -> Decision[None]:
    """A job whose tasks cannot all start, or all stop, has failed as a whole."""
    attempt = state.attempt
    if name not in attempt.open_barriers or now < attempt.open_barriers[name].round.deadline:
        return Decision([], None)
    code = Code.INTERNAL if name == SHUTDOWN else Code.DEADLINE_EXCEEDED
    end = barriers.timed_out(attempt, name, code)
    if name not in (REGISTRATION, SHUTDOWN):
        return Decision([end], None)
    guilty = end.missing if name == SHUTDOWN else attempt.tasks
    names = [each for each in guilty if attempt.tasks[each].phase != pb.Task.FAILED]
    failures = [pb.TaskFailed(task=each, failure=end.failure, spreads=True) for each in names]
    return Decision([end, *failures, *_without(attempt, names, end.failure, ended=name)], None)


# Devices


def report_devices(
    attempt: Attempt, caller: Caller, name: str, devices: Sequence[bytes], now: int
) -> Decision[StatusError | None]:
    checks.own_task(attempt, caller, name)
    barrier = attempt.barrier(DEVICES)
    if barrier is not None and (DEVICES in attempt.ended_barriers or name in barrier.arrived):
        return Decision([], None)
    checks.connected_task(attempt, caller, name)
    size = sum(len(device) + 1 for device in devices)
    checks.require_room("bytes of one task's devices", size, checks.MAX_DEVICE_BYTES, "Send less.")
    arrival = barriers.join(attempt, Arrival(DEVICES, 0, name, (), DEVICES_TIMEOUT_MS), (), now)
    return Decision([pb.DevicesReported(task=name, devices=devices), *arrival], None)


def all_devices(attempt: Attempt) -> wire.WaitForAllTasksResponse:
    devices = [device for task in attempt.tasks.values() for device in task.devices]
    return wire.WaitForAllTasksResponse(
        service_incarnation=attempt.opened.service_incarnation,
        devices=wire.Devices(devices=devices),
    )


# Leaving


def reset(attempt: Attempt, caller: Caller, name: str, now: int) -> Decision[wire.Empty]:
    if checks.own_task(attempt, caller, name).phase in (pb.Task.ABSENT, pb.Task.RESET):
        return Decision([], wire.Empty())
    events = [pb.TaskReset(task=name, time=now), *_without(attempt, [name], None)]
    return Decision(events, wire.Empty())


def shut_down(state: State, caller: Caller, name: str, now: int) -> Decision[None]:
    if _is_shut_down(state, caller, name):
        return Decision([], None)
    attempt, task = state.attempt, state.attempt.tasks[name]
    if task.phase in (pb.Task.ABSENT, pb.Task.RESET):
        checks.connected_task(attempt, caller, name)
    if task.recoverable or not attempt.config.shutdown_timeout_ms:
        return Decision(_disconnect(attempt, [name], now), None)
    barrier = attempt.barrier(SHUTDOWN)
    if barrier is not None and (SHUTDOWN in attempt.ended_barriers or name in barrier.arrived):
        # After a shutdown that passed, a task that was reset and came back has no one to wait for.
        alone = not barrier.failures and name not in barrier.arrived
        return Decision(_disconnect(attempt, [name], now) if alone else [], None)
    if task.phase == pb.Task.FAILED:
        raise checks.already_failed(task)
    if barrier is None:
        staying = (each.name for each in attempt.tasks.values() if not each.recoverable)
        members = checks.members_from(attempt, staying)
    elif name in attempt.members_of(barrier):
        members = tuple(barrier.round.members)
    else:
        return Decision(_disconnect(attempt, [name], now), None)
    arrival = Arrival(SHUTDOWN, 0, name, members, attempt.config.shutdown_timeout_ms)
    events = barriers.join(attempt, arrival, members, now)
    if isinstance(events[-1], pb.BarrierPassed):
        events += _disconnect(attempt, members or attempt.tasks, now, ended=SHUTDOWN)
    return Decision(events, None)


def has_shut_down(state: State, caller: Caller, name: str) -> bool:
    if _is_shut_down(state, caller, name):
        return True
    if state.attempt.barrier(SHUTDOWN) is not None:
        barriers.outcome(state.attempt, SHUTDOWN, 0)
    checks.connected_task(state.attempt, caller, name)
    return False


def _is_shut_down(state: State, caller: Caller, name: str) -> bool:
    """In the attempt before this one, or in this. Raises unless the caller is that task."""
    previous = caller.service_incarnation == state.previous_service_incarnation
    if previous and name in state.previous_shut_down:
        return True
    return checks.own_task(checks.current(state, caller), caller, name).phase == pb.Task.SHUT_DOWN


def _disconnect(
    attempt: Attempt, names: Collection[str], now: int, ended: str = ""
) -> list[Message]:
    events = [pb.TaskShutDown(task=name, time=now) for name in names]
    return [*events, *_without(attempt, names, None, ended)]


# Reads


def states(attempt: Attempt, names: Collection[str]) -> wire.TaskStates:
    reply = wire.TaskStates(version=attempt.version)
    for task in (checks.find_task(attempt, name) for name in names):
        state = _STATES.get(task.phase, wire.DISCONNECTED)
        info = reply.tasks.add(task=task_id(task.name), state=state, incarnation=task.incarnation)
        info.task.recoverable = task.recoverable
        if state == wire.ERROR:
            info.error_code, info.error_message = task.failure.code, task.failure.message
            info.error_payload.CopyFrom(origin(task.failure))
    return reply


def watch(attempt: Attempt, job: str, version: int) -> wire.TaskStates | None:
    if job and all(job != each.name for each in attempt.config.jobs):
        checks.find_task(attempt, f"{job}/0")
    if version == attempt.version:
        return None
    return states(
        attempt, [name for name in attempt.tasks if not job or name.startswith(f"{job}/")]
    )
