"""The coordinator's limits, and the checks that several decisions share."""

from collections.abc import Iterable
from typing import NamedTuple

from eventstore.status import Code, StatusError
from runtime.coordination.errors import SERVICE_MISMATCH, failure_error, some_of, verdict
from runtime.coordination.state import Attempt, Members, State
from runtime.errors import quoted
from runtime.wire.pb import coordination_events_pb2 as pb
from runtime.wire.pb.coordination_pb2 import IncarnationResponse

MAX_TASKS = 65_536
MAX_NAME_BYTES = 1024  # Of a barrier or an attempt.
MAX_KEY_BYTES = 4096
MAX_VALUE_BYTES = 64 << 20
MAX_KEYS = 1_000_000
MAX_STORED_BYTES = 512 << 20
MAX_OPEN_ROUNDS = 4096  # Of barriers, and as many of agreeing on who is alive.
MAX_DEVICE_BYTES = 256 << 10  # For each task.
MAX_ERROR_CHARACTERS = 1024
MAX_TRACEBACK_CHARACTERS = 16_384
MAX_RUNS = 4096
MAX_TIMEOUT_MS = 10**13  # Three centuries, which keeps a deadline within 64 bits.


class Caller(NamedTuple):
    """What a request says about its sender. TensorFlow's key calls say nothing at all."""

    attempt: str = ""
    service_incarnation: int | None = None
    incarnation: int | None = None
    call: int = 0  # The same each time that one call is sent.
    hold_seconds: float | None = None


def current(state: State, caller: Caller) -> Attempt:
    """The running attempt, unless the caller belongs to another or has been replaced."""
    opened = state.attempt.opened
    stated = caller.service_incarnation
    if (stated is not None and (stated != opened.service_incarnation or not opened.number)) or (
        caller.attempt and caller.attempt != opened.id and opened.number
    ):
        error = verdict(
            Code.INTERNAL,
            "this process belongs to another run of the job than the coordinator's, which is "
            f"{describe(state.attempt)}. Stop it, or start it again with the others.",
        )
        ours = IncarnationResponse(service_incarnation=opened.service_incarnation)
        error.payloads[SERVICE_MISMATCH] = ours.SerializeToString()
        raise error
    if not opened.number:
        raise verdict(Code.FAILED_PRECONDITION, "no task has registered yet. Connect first.")
    if caller.incarnation is not None and caller.incarnation in state.retired_incarnations:
        number = state.retired_incarnations[caller.incarnation]
        if number == opened.number:
            raise verdict(Code.ABORTED, "a newer process has replaced this one. Stop it.")
        raise verdict(
            Code.ABORTED,
            f"this process belongs to attempt {number}, and {describe(state.attempt)} has "
            "replaced that. Stop it, or start it again with the others.",
        )
    return state.attempt


def describe(attempt: Attempt) -> str:
    opened = attempt.opened
    if not opened.number:
        return "not yet started"
    return f"attempt {opened.number}" + (f" ({quoted(opened.id)})" if opened.id else "")


def find_task(attempt: Attempt, name: str) -> pb.Task:
    if not attempt.tasks:
        message = "this coordinator serves only torchrun. Start it with --tasks for other jobs."
        raise verdict(Code.INVALID_ARGUMENT, message)
    if name not in attempt.tasks:
        jobs = some_of([f"{job.name}={job.tasks}" for job in attempt.config.jobs])
        raise verdict(
            Code.INVALID_ARGUMENT,
            f"there is no task {quoted(name)}. The jobs and their sizes are {jobs}: "
            "check the task's index, and the coordinator's --tasks.",
        )
    return attempt.tasks[name]


def own_task(attempt: Attempt, caller: Caller, name: str) -> pb.Task:
    """The task, unless the caller is known to be some other process than the registered one."""
    task = find_task(attempt, name)
    if task.lives and caller.incarnation not in (None, task.incarnation):
        raise verdict(Code.ABORTED, f"another process is registered as task {name}")
    return task


def connected_task(attempt: Attempt, caller: Caller, name: str) -> pb.Task:
    task = own_task(attempt, caller, name)
    if task.phase == pb.Task.FAILED:
        raise already_failed(task)
    if task.phase != pb.Task.CONNECTED:
        raise verdict(Code.FAILED_PRECONDITION, f"task {name} is not connected. Connect first.")
    return task


def already_failed(task: pb.Task) -> StatusError:
    payloads = failure_error(task.failure).payloads
    return StatusError(
        Code.ABORTED, f"task {task.name} has failed: {task.failure.message}", payloads
    )


def members_from(attempt: Attempt, names: Iterable[str]) -> Members:
    """One spelling for each set of tasks."""
    chosen = {find_task(attempt, name).name for name in names}
    return () if len(chosen) == len(attempt.tasks) else tuple(sorted(chosen, key=_job_and_index))


def _job_and_index(name: str) -> tuple[str, int]:
    job, _, index = name.rpartition("/")
    return job, int(index)


def require_length(what: str, text: str, limit: int) -> None:
    if len(text.encode()) > limit:
        raise verdict(Code.INVALID_ARGUMENT, f"{what} {quoted(text)} is over {limit:,} bytes long")


def require_room(what: str, wanted: int, limit: int, fix: str) -> None:
    if wanted > limit:
        message = f"that would make {wanted:,} {what}, and the limit is {limit:,}. {fix}"
        raise verdict(Code.RESOURCE_EXHAUSTED, message)
