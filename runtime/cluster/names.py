"""The names of tasks and devices, spelled as TensorFlow spells them."""

import re
from dataclasses import dataclass

from runtime.errors import ConfigError, quoted

MAX_TASK_INDEX = 2**31 - 1

_JOB = r"[A-Za-z][A-Za-z0-9_]{0,127}"
_DEVICE = re.compile(
    rf"/job:({_JOB})(?:/replica:0)?/task:([0-9]{{1,10}})/(?:device:)?(\w{{1,64}}:[0-9]{{1,10}})",
    re.ASCII,
)
_TASK = re.compile(
    rf"/job:({_JOB})(?:/replica:0)?/task:([0-9]{{1,10}})|({_JOB})(?::([0-9]{{1,10}}))?"
)


def check_job(job: object) -> None:
    if not (isinstance(job, str) and re.fullmatch(_JOB, job)):
        raise ConfigError(
            f"{quoted(job)} is not a job name. Start with a letter, and use up to 128 letters, "
            "digits and underscores."
        )


@dataclass(frozen=True, order=True)
class Task:
    job: str
    index: int

    def __post_init__(self) -> None:
        check_job(self.job)
        if not 0 <= self.index <= MAX_TASK_INDEX:
            raise ConfigError(
                f"job {self.job!r} cannot have a task {quoted(self.index)}. "
                f"Number tasks from 0 to {MAX_TASK_INDEX:,}."
            )

    def __str__(self) -> str:
        return f"/job:{self.job}/replica:0/task:{self.index}"


def parse_task(name: str) -> Task:
    """From `ps:1`, `/job:ps/task:1` or the full name. A job alone stands for its task 0."""
    match = _TASK.fullmatch(name) if isinstance(name, str) else None
    if match is None:
        raise ConfigError(f"{quoted(name)} is not a task. Write it like ps:0 or /job:ps/task:0.")
    return Task(match[1] or match[3], int(match[2] or match[4] or 0))


def task_of(device_name: str) -> Task:
    match = _parse_device(device_name)
    return Task(match[1], int(match[2]))


def on_task(device_name: str, task_name: str) -> str:
    """The name that the same device has when its task goes by `task_name`."""
    return f"{task_name}/device:{_parse_device(device_name)[3]}"


def _parse_device(name: str) -> re.Match[str]:
    match = _DEVICE.fullmatch(name)
    if match is None:
        raise ConfigError(
            f"{quoted(name)} is not a full device name. "
            "Write it like /job:ps/replica:0/task:0/device:CPU:0."
        )
    return match
