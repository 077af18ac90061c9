"""A cluster spec: the address of each task. Whatever its source, it is checked the same way."""

import ipaddress
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Self

from runtime.cluster.names import Task, check_job
from runtime.errors import ConfigError, quoted
from runtime.wire.addresses import parse_address
from runtime.wire.pb.core_pb2 import ClusterDef

log = logging.getLogger(__name__)

# How people write a cluster: each job's addresses in a list, or in a map from task index.
Jobs = Mapping[str, Sequence[str] | Mapping[int, str] | Mapping[str, str]]

_EXAMPLE = '{"ps": ["host0:2222"], "worker": ["host1:2222", "host2:2222"]}'
_MAX_HOST_CHARACTERS = 255


class ClusterSpec(Mapping[Task, str]):
    """Immutable, and in order of task. Making one raises `ConfigError` if it is malformed."""

    def __init__(self, tasks: Iterable[tuple[Task, object]] = ()) -> None:
        addresses: dict[Task, str] = {}
        for task, address in tasks:
            if task in addresses:
                raise ConfigError(f"the cluster lists {task} twice. Keep one of them.")
            addresses[task] = _address(task, address)
        self._addresses = dict(sorted(addresses.items()))
        _warn_of_shared_address(self._addresses)

    @classmethod
    def from_jobs(cls, jobs: object) -> Self:
        """From a value that ought to be `Jobs`, such as parsed JSON."""
        if not isinstance(jobs, Mapping):
            raise ConfigError(
                f"a cluster maps job names to addresses, and {quoted(jobs)} does not. "
                f"Write it like {_EXAMPLE}."
            )
        return cls(entry for job, tasks in jobs.items() for entry in _job_entries(job, tasks))

    @classmethod
    def from_def(cls, cluster: ClusterDef) -> Self:
        return cls(
            (Task(job.name, index), address)
            for job in cluster.job
            for index, address in job.tasks.items()
        )

    def to_def(self) -> ClusterDef:
        cluster = ClusterDef()
        for task, address in self.items():
            if not cluster.job or cluster.job[-1].name != task.job:
                cluster.job.add(name=task.job)
            cluster.job[-1].tasks[task.index] = address
        return cluster

    def peer_table(self) -> dict[str, str]:
        return {str(task): address for task, address in self.items()}

    def check_member(self, task: Task, fix: str) -> None:
        """An empty cluster knows no peers, so it suits any task."""
        if not self or task in self:
            return
        if indices := [other.index for other in self if other.job == task.job]:
            has = f"Job {task.job!r} has the tasks {quoted(indices)}"
        else:
            has = f"Its jobs are {quoted(sorted({other.job for other in self}))}"
        raise ConfigError(f"the cluster has no {task}. {has}. {fix}")

    def __getitem__(self, task: Task) -> str:
        return self._addresses[task]

    def __iter__(self) -> Iterator[Task]:
        return iter(self._addresses)

    def __len__(self) -> int:
        return len(self._addresses)


def parse_index(value: object) -> int:
    """JSON keys are always strings, and launchers may quote a number or write it as 1.0."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,10}", value.strip()):
        return int(value)
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ConfigError(f"{quoted(value)} is not a task index. Use a whole number, from 0.")


def _job_entries(job: str, tasks: object) -> list[tuple[Task, object]]:
    check_job(job)
    if isinstance(tasks, Mapping):
        return [(Task(job, parse_index(index)), address) for index, address in tasks.items()]
    if isinstance(tasks, Sequence) and not isinstance(tasks, str | bytes):
        return [(Task(job, index), address) for index, address in enumerate(tasks)]
    raise ConfigError(
        f"job {job!r} has {quoted(tasks)} for its tasks. Give a list of addresses, such as "
        '["host0:2222"], or a map from task index to address, such as {"3": "host3:2222"}.'
    )


def _warn_of_shared_address(addresses: Mapping[Task, str]) -> None:
    """No error, since such a cluster works for as long as nobody calls one of the two tasks."""
    owners: dict[tuple[str, int], Task] = {}
    for task, address in addresses.items():
        host, port = parse_address(address)
        # Port 0 stands in for an address that is not known yet, and reaches nobody.
        if port and (owner := owners.setdefault((_usual_spelling(host), port), task)) != task:
            log.warning(
                "%s and %s share the address %s, so one server would get the calls for both. "
                "Give each task a host or a port of its own.",
                *(owner, task, address),
            )
            return


def _usual_spelling(host: str) -> str:
    """Without asking DNS, which may be slow, and may not know a host that has yet to start."""
    host = host.lower().removesuffix(".")
    if ":" in host:
        with suppress(ValueError):
            address = ipaddress.IPv6Address(host)
            host = str(address.ipv4_mapped or address)
    return "127.0.0.1" if host in ("localhost", "0.0.0.0") else host


def _address(task: Task, value: object) -> str:
    with suppress(ConfigError):
        address = parse_address(value if isinstance(value, str) else "")
        if len(address.host) <= _MAX_HOST_CHARACTERS:
            return str(address)
    raise ConfigError(
        f"{task} has {quoted(value)} for its address. Write HOST:PORT, such as host0:2222."
    )
