"""Barriers. A call first arrives at a round, and then waits for that round's `outcome`."""

from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import checks
from runtime.coordination.decide.checks import Caller
from runtime.coordination.errors import round_error, some_of, verdict
from runtime.coordination.state import REMEMBERED_ROUNDS, RESERVED, Attempt, Barrier, Members
from runtime.errors import quoted
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.coordination_pb2 import Empty

LOST_COUNT = -1


class Arrival(NamedTuple):
    barrier: str
    counter: int
    task: str
    members: Sequence[str]
    timeout_ms: int


def arrive(
    attempt: Attempt, caller: Caller, arrival: Arrival, now: int
) -> Decision[int | StatusError]:
    """The reply is the round to wait for, or an error to give once the events are durable."""
    name = arrival.barrier
    _check_name(name)
    task = checks.own_task(attempt, caller, arrival.task)
    barrier = attempt.barrier(name)
    counter, token = _round_meant(attempt, caller, task, arrival)
    due = _round_due(attempt, name, counter)
    if 0 <= counter < due:
        return Decision([], counter)  # A retry or a latecomer, who gets what the others got.
    checks.connected_task(attempt, caller, task.name)
    if counter != due:
        problem = f"task {task.name} called round {counter}, but the job is at round {due}"
        if name not in attempt.open_barriers:
            raise verdict(Code.INTERNAL, f"barrier {quoted(name)} is out of step: {problem}")
        return _spoiled([failed(attempt, name, Code.INTERNAL, problem)])
    try:
        members = _checked_members(attempt, barrier, arrival)
    except StatusError as error:
        if barrier is None or barrier.members is None:
            raise  # There are no members yet whom the mistake could keep waiting.
        known = tuple(barrier.round.members)
        opening = _opening(attempt, arrival._replace(counter=counter), known, now)
        return _spoiled([*opening, failed(attempt, name, error.code, error.message, counter)])
    if barrier is not None and task.name in barrier.arrived and not token:
        return Decision([], counter)
    return Decision(join(attempt, arrival._replace(counter=counter), members, now, token), counter)


def join(
    attempt: Attempt, arrival: Arrival, members: Members, now: int, token: int = 0
) -> list[Message]:
    """A valid arrival at the round that is due, which it may open, and may end."""
    name, counter, task = arrival[:3]
    events = _opening(attempt, arrival, members, now)
    barrier = attempt.open_barriers.get(name)
    events.append(pb.TaskArrived(barrier=name, counter=counter, task=task, rejoin_token=token))
    if barrier is None:
        for other in (attempt.tasks[each] for each in members or attempt.tasks if each != task):
            if not other.recoverable and other.phase in (pb.Task.FAILED, pb.Task.SHUT_DOWN):
                problem = departure(other.name, other.failure if other.failure.code else None)
                return [*events, failed(attempt, name, Code.INTERNAL, problem, counter)]
        others, wanted = 0, len(members or attempt.tasks)
    else:
        others = len(barrier.arrived) - (task in barrier.arrived)
        wanted = len(attempt.members_of(barrier))
    if others + 1 == wanted:
        events.append(pb.BarrierPassed(barrier=name, counter=counter))
    return events


def outcome(attempt: Attempt, name: str, counter: int) -> bool:
    """Whether a round has passed. Raises its error if it failed."""
    barrier = attempt.barrier(name)
    if barrier is None or counter <= barrier.round.counter - REMEMBERED_ROUNDS:
        message = f"round {counter} of barrier {quoted(name)} ended too long ago to say how"
        raise verdict(Code.FAILED_PRECONDITION, message)
    if counter in barrier.failures:
        raise round_error(name, counter, barrier.failures[counter].failure)
    return counter < barrier.round.counter or name not in attempt.open_barriers


def cancel(attempt: Attempt, caller: Caller, name: str, counter: int, task: str) -> Decision[Empty]:
    _check_name(name)
    has_restarted = checks.own_task(attempt, caller, task).lives > 1
    has_lost_count = counter == LOST_COUNT or (counter == 0 and has_restarted)
    barrier = attempt.barrier(name)
    if barrier is None:
        problem = f"task {task} cancelled it before any task had reached it"
        return Decision([failed(attempt, name, Code.INVALID_ARGUMENT, problem, 0)], Empty())
    if name not in attempt.open_barriers or not (
        has_lost_count or counter == barrier.round.counter
    ):
        message = f"cannot cancel round {counter} of barrier {quoted(name)}, which is not open"
        raise verdict(Code.FAILED_PRECONDITION, message)
    return Decision([failed(attempt, name, Code.CANCELLED, f"task {task} cancelled it")], Empty())


def timed_out(attempt: Attempt, name: str, code: Code) -> pb.BarrierFailed:
    barrier = attempt.open_barriers[name]
    missing, never = _missing(attempt, barrier)
    problem = (
        f"it timed out after {barrier.round.timeout_ms / 1000:g} s, with {len(barrier.arrived):,} "
        f"of {len(attempt.members_of(barrier)):,} tasks there."
    )
    if registered := [task for task in missing if attempt.tasks[task].lives]:
        problem += f" Missing, though registered: {some_of(registered)}."
    if never:
        problem += f" Missing, and never registered: {some_of(never)}."
    return failed(attempt, name, code, problem)


def failed(
    attempt: Attempt, name: str, code: Code, problem: str, counter: int | None = None
) -> pb.BarrierFailed:
    """End the open round, or the round `counter` that the same decision opens."""
    barrier = attempt.open_barriers.get(name)
    missing, never = ([], []) if barrier is None else _missing(attempt, barrier)
    counter = counter if barrier is None else barrier.round.counter
    message = f"round {counter} of barrier {quoted(name)} failed: {problem}"
    return pb.BarrierFailed(
        barrier=name,
        counter=counter,
        failure=pb.Failure(code=code, message=message),
        missing=missing,
        never_registered=never,
    )


def departure(task: str, failure: pb.Failure | None) -> str:
    return f"task {task} has disconnected" if failure is None else failure.message


def _missing(attempt: Attempt, barrier: Barrier) -> tuple[list[str], list[str]]:
    missing = [t for t in barrier.round.members or attempt.tasks if t not in barrier.arrived]
    return missing, [task for task in missing if not attempt.tasks[task].lives]


def _check_name(name: str) -> None:
    checks.require_length("the barrier's name", name, checks.MAX_NAME_BYTES)
    if name.startswith(RESERVED):
        message = f"barrier names that start with {RESERVED!r} are the service's own"
        raise verdict(Code.INVALID_ARGUMENT, message)


def _round_due(attempt: Attempt, name: str, claimed: int) -> int:
    """The round that is open, or else the next."""
    barrier = attempt.barrier(name)
    if barrier is None:
        # If we may have forgotten the barrier, its members know best how far it has come.
        return claimed if attempt.forgot_barriers and 0 < claimed < 2**62 else 0
    return barrier.round.counter + (name not in attempt.open_barriers)


def _round_meant(
    attempt: Attempt, caller: Caller, task: pb.Task, arrival: Arrival
) -> tuple[int, int]:
    """A process that restarted has lost count, and joins the round that is due.

    Also returns the token by which its retry will be led to the same round, if that is new.
    """
    if arrival.counter == LOST_COUNT:
        token = caller.call
    elif arrival.counter == 0 and task.lives > 1:
        token = task.incarnation
    else:
        return arrival.counter, 0
    barrier = attempt.barrier(arrival.barrier)
    earlier = None if barrier is None else barrier.rejoined.get(task.name)
    if earlier is not None and earlier.rejoin_token == token:
        return earlier.counter, 0
    return _round_due(attempt, arrival.barrier, 0), token


def _checked_members(attempt: Attempt, barrier: Barrier | None, arrival: Arrival) -> Members:
    members = checks.members_from(attempt, arrival.members)
    if members and arrival.task not in members:
        problem = f"task {arrival.task} called it, but is not among {some_of(members)}"
    elif barrier is not None and barrier.members not in (None, frozenset(members)):
        named, fixed = (some_of(each) or "all tasks" for each in (members, barrier.round.members))
        problem = (
            f"task {arrival.task} named {named} as its members, but they are {fixed}. "
            "Give each group of tasks a barrier of its own."
        )
    else:
        return members
    raise verdict(Code.INVALID_ARGUMENT, problem)


def _opening(attempt: Attempt, arrival: Arrival, members: Members, now: int) -> list[Message]:
    if arrival.barrier in attempt.open_barriers:
        return []
    wanted = len(attempt.open_barriers) + 1
    checks.require_room("open barriers", wanted, checks.MAX_OPEN_ROUNDS, "Cancel some.")
    timeout_ms = min(max(arrival.timeout_ms, 0), checks.MAX_TIMEOUT_MS)
    opened = pb.BarrierOpened(
        barrier=arrival.barrier,
        counter=arrival.counter,
        members=members,
        timeout_ms=timeout_ms,
        deadline=now + 1000 * timeout_ms,
    )
    return [opened]


def _spoiled(events: list[Message]) -> Decision[int | StatusError]:
    end = events[-1]
    assert isinstance(end, pb.BarrierFailed)
    return Decision(events, round_error(end.barrier, end.counter, end.failure))
