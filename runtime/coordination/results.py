"""What an agent learns about the job's tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from eventstore.status import Code, StatusError
from runtime.cluster.names import Task
from runtime.wire.pb import coordination_pb2 as pb


@dataclass(frozen=True)
class TaskStatus:
    state: Literal["disconnected", "connected", "error"]
    incarnation: int | None  # None if the task has never registered.
    error: StatusError | None


@dataclass(frozen=True)
class Roster:
    """The tasks at one moment. `version` rises whenever one of them changes."""

    tasks: Mapping[Task, TaskStatus]
    version: int


def roster_from(states: pb.TaskStates) -> Roster:
    tasks = {Task(info.task.job, info.task.index): _status(info) for info in states.tasks}
    return Roster(tasks, states.version)


def _status(info: pb.TaskInfo) -> TaskStatus:
    incarnation = info.incarnation or None
    if info.state == pb.ERROR:
        error = StatusError(Code(info.error_code), info.error_message)
        return TaskStatus("error", incarnation, error)
    is_connected = info.state == pb.CONNECTED
    return TaskStatus("connected" if is_connected else "disconnected", incarnation, None)
