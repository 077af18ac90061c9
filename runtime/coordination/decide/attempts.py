"""Registration, which also decides where one run of the job ends and the next begins."""

from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import barriers, checks, tasks
from runtime.coordination.decide.barriers import Arrival
from runtime.coordination.decide.checks import Caller
from runtime.coordination.errors import TRY_AGAIN, verdict
from runtime.coordination.state import REGISTRATION, Attempt, State, new_attempt
from runtime.errors import quoted
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.coordination_pb2 import Config

_FIX = "Give a new run a new --attempt."


class Registration(NamedTuple):
    task: str
    incarnation: int
    attempt_id: str
    recoverable: bool
    # For the attempt that this opens, if it opens one:
    config: Config
    service_incarnation: int


def register(state: State, request: Registration, now: int) -> Decision[int | StatusError]:
    """The reply is the service's incarnation, or an error to give once the events are durable.

    Stock agents try again after ABORTED, and give up after the other errors here.
    """
    checks.require_length("the attempt's id", request.attempt_id, checks.MAX_NAME_BYTES)
    attempt = state.attempt
    _refuse_retired(state, request)
    if reason := _reason_to_open(attempt, request):
        opened = pb.AttemptOpened(
            number=attempt.opened.number + 1,
            id=request.attempt_id,
            service_incarnation=request.service_incarnation,
            config=request.config,
            reason=reason,
        )
        events = _admit(new_attempt(opened), request, now)
        return Decision([opened, *events], request.service_incarnation)
    if request.task not in attempt.tasks and not request.attempt_id:
        checks.find_task(new_attempt(pb.AttemptOpened(config=request.config)), request.task)
        raise _try_again(f"{checks.describe(attempt)} is still running, without this task")
    task = checks.find_task(attempt, request.task)
    same_process = _is_known(task, request)
    if same_process and task.phase == pb.Task.CONNECTED:
        return Decision([], attempt.opened.service_incarnation)
    if same_process and task.phase == pb.Task.FAILED and not _may_return(attempt, task):
        raise checks.already_failed(task)
    if task.phase != pb.Task.RESET and not _is_readmitted(attempt, task):
        _refuse_if_ended(attempt, task, same_process)
        if task.lives and not task.recoverable:
            return _conflict(attempt, task, request)
    return Decision(_admit(attempt, request, now), attempt.opened.service_incarnation)


def is_answered(attempt: Attempt, caller: Caller, task: str) -> bool:
    """Whether a registration may return, which may have to wait for all the others."""
    if attempt.barrier(REGISTRATION) is None or barriers.outcome(attempt, REGISTRATION, 0):
        return True
    checks.connected_task(attempt, caller, task)
    return False


def _is_known(task: pb.Task | None, request: Registration) -> bool:
    return task is not None and task.lives > 0 and task.incarnation == request.incarnation


def _refuse_retired(state: State, request: Registration) -> None:
    if request.incarnation in state.retired_incarnations:
        problem = f"a newer process has replaced this one as task {quoted(request.task)}"
    elif request.attempt_id in state.retired_ids:
        problem = (
            f"attempt {quoted(request.attempt_id)} was replaced by "
            f"{checks.describe(state.attempt)}. {_FIX}"
        )
    else:
        return
    raise verdict(Code.FAILED_PRECONDITION, problem)


def _reason_to_open(attempt: Attempt, request: Registration) -> str | None:
    task = attempt.tasks.get(request.task)
    if not attempt.opened.number:
        return "the first task registered"
    if _is_known(task, request):
        return None
    if request.attempt_id:
        return None if request.attempt_id == attempt.opened.id else "a task named a new attempt"
    if task is not None and (task.phase == pb.Task.RESET or _is_readmitted(attempt, task)):
        return None
    if attempt.failures:
        return "the last attempt failed"
    # A task that has not been here yet is no sign of a new run: it may merely be the slowest.
    if task is not None and not task.lives:
        return None
    if any(each.phase in (pb.Task.CONNECTED, pb.Task.RESET) for each in attempt.tasks.values()):
        return None
    return "every task of the last attempt has gone"


def _is_readmitted(attempt: Attempt, task: pb.Task) -> bool:
    expired = task.failure.code == Code.UNAVAILABLE and not task.failure.reported
    return attempt.config.readmit_expired and task.phase == pb.Task.FAILED and expired


def _may_return(attempt: Attempt, task: pb.Task) -> bool:
    return task.recoverable or _is_readmitted(attempt, task)


def _refuse_if_ended(attempt: Attempt, task: pb.Task, same_process: bool) -> None:
    if (failure := attempt.failure) is not None:
        problem = f"{checks.describe(attempt)} has failed. {_FIX} The cause: {failure.message}"
    elif same_process and task.phase == pb.Task.SHUT_DOWN:
        problem = f"this process has already shut down as task {task.name}"
    elif task.lives and all(each.phase == pb.Task.SHUT_DOWN for each in attempt.tasks.values()):
        problem = f"{checks.describe(attempt)} has shut down. {_FIX}"
    else:
        return
    raise verdict(Code.FAILED_PRECONDITION, problem)


def _conflict(
    attempt: Attempt, task: pb.Task, request: Registration
) -> Decision[int | StatusError]:
    message = f"task {task.name} is not recoverable, and a new process registered in its place"
    failure = pb.Failure(code=Code.ABORTED, message=message, task=task.name)
    problem = f"{message}, so {checks.describe(attempt)} has failed"
    error = (
        verdict(Code.ABORTED, f"{problem}. {_FIX}") if request.attempt_id else _try_again(problem)
    )
    return Decision(tasks.fail(attempt, [task.name], failure), error)


def _try_again(problem: str) -> StatusError:
    return verdict(Code.ABORTED, f"{problem}. Try again.", TRY_AGAIN)


def _admit(attempt: Attempt, request: Registration, now: int) -> list[Message]:
    task, config = checks.find_task(attempt, request.task), attempt.config
    recoverable = request.recoverable or task.recoverable
    events: list[Message] = [
        pb.TaskRegistered(task=task.name, incarnation=request.incarnation, recoverable=recoverable)
    ]
    if config.register_together and REGISTRATION not in attempt.ended_barriers:
        arrival = Arrival(REGISTRATION, 0, task.name, (), config.register_timeout_ms)
        events += barriers.join(attempt, arrival, (), now)
    return events
