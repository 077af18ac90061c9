"""The service's errors, with the payloads by which stock agents recognise them."""

from collections.abc import Sequence

from eventstore.status import Code, StatusError
from runtime.wire.pb import coordination_pb2 as wire
from runtime.wire.pb.coordination_events_pb2 import Failure

# Marks a verdict of the service. Without it, UNAVAILABLE only means that no answer came.
SERVICE_ERROR = "type.googleapis.com/tensorflow.CoordinationServiceError"
# Tells an agent which round has ended, so that its next call is for the one after.
BARRIER_ERROR = "type.googleapis.com/tensorflow.BarrierError"
SERVICE_MISMATCH = "type.googleapis.com/tensorflow.ServiceMismatchError"
# The call has been held for as long as it asked to be, and may be sent again.
STILL_WAITING = "type.googleapis.com/perdure.coordination.StillWaiting"
# A registration was refused for now, and the same one may succeed later.
TRY_AGAIN = "type.googleapis.com/perdure.coordination.TryAgain"
# The task has shut down or been reset, which is no failure.
DISCONNECTED = "type.googleapis.com/perdure.coordination.Disconnected"

_NAMES_SHOWN = 20


def verdict(code: Code, message: str, *marks: str) -> StatusError:
    return StatusError(code, message, dict.fromkeys((SERVICE_ERROR, *marks), b""))


def task_name(task: wire.TaskId) -> str:
    return f"{task.job}/{task.index}"


def task_id(name: str) -> wire.TaskId:
    job, _, index = name.rpartition("/")
    return wire.TaskId(job=job, index=int(index))


def origin(failure: Failure) -> wire.ServiceError:
    source = task_id(failure.task) if failure.task else None
    return wire.ServiceError(reported=failure.reported, source=source)


def failure_error(failure: Failure) -> StatusError:
    payloads = {SERVICE_ERROR: origin(failure).SerializeToString()}
    return StatusError(Code(failure.code), failure.message, payloads)


def round_error(barrier: str, counter: int, failure: Failure) -> StatusError:
    error = failure_error(failure)
    ended = wire.BarrierError(barrier=barrier, counter=counter)
    error.payloads[BARRIER_ERROR] = ended.SerializeToString()
    return error


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
