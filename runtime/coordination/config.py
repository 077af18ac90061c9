"""How a job is coordinated, as people write it and as TensorFlow's server def carries it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError, Message

from runtime.cluster.names import Task, check_job, parse_task
from runtime.cluster.spec import ClusterSpec, Jobs
from runtime.coordination.decide.checks import MAX_TASKS, MAX_TIMEOUT_MS
from runtime.errors import ConfigError, quoted
from runtime.wire.pb import coordination_pb2 as pb

DEFAULT_JOB = "worker"
HEARTBEAT_TIMEOUT_SECONDS = 100.0  # JAX's. Its agents beat every 50 s unless told otherwise.
REGISTER_TIMEOUT_SECONDS = 3600.0
XLA_SHUTDOWN_TIMEOUT_SECONDS = 300.0
MAX_OUTAGE_SECONDS = 600.0
NODE_TIMEOUT_SECONDS = 15.0  # As long as torchrun's own rendezvous allows.

_BEATS_PER_TIMEOUT = 3
_LONGEST_BEAT_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings for a coordination service and its agents. Times are in seconds.

    An agent's own copy matters for `leader` and `recoverable_jobs`. For the rest, the service's
    copy decides.
    """

    leader: Task | None = None
    jobs: Mapping[str, int] = field(default_factory=dict)  # Their sizes. Else the whole cluster.
    heartbeat_timeout: float = HEARTBEAT_TIMEOUT_SECONDS
    register_together: bool = False  # Whether connecting waits for all tasks.
    register_timeout: float = REGISTER_TIMEOUT_SECONDS
    shutdown_timeout: float | None = None  # If given, shutting down waits for all tasks.
    recoverable_jobs: Collection[str] = ()
    readmit_expired: bool = False

    def server_def(self, cluster: Jobs, task: Task) -> bytes:
        """A serialized `tf.train.ServerDef` that has these settings, for `task` of `cluster`."""
        server = pb.ServerDef(
            cluster=ClusterSpec.from_jobs(cluster).to_def(),
            job_name=task.job,
            task_index=task.index,
        )
        server.session_config.experimental.coordination.CopyFrom(config_proto(self))
        return server.SerializeToString()


def config_proto(settings: Config) -> pb.Config:
    config = pb.Config(
        service_type="standalone",
        leader=str(settings.leader or ""),
        jobs=[pb.Job(name=name, tasks=size) for name, size in settings.jobs.items()],
        heartbeat_timeout_ms=milliseconds(settings.heartbeat_timeout),
        register_together=settings.register_together,
        register_timeout_ms=milliseconds(settings.register_timeout),
        shutdown_timeout_ms=milliseconds(settings.shutdown_timeout or 0),
        recoverable_jobs=settings.recoverable_jobs,
        readmit_expired=settings.readmit_expired,
    )
    _check_jobs(config)
    return config


@dataclass(frozen=True)
class Setup:
    """What a server def says about coordination, checked and with its defaults filled in."""

    task: Task
    leader: Task
    cluster: ClusterSpec
    config: pb.Config

    @property
    def is_member(self) -> bool:
        return any(
            job.name == self.task.job and self.task.index in (job.indices or range(job.tasks))
            for job in self.config.jobs
        )


def read_server_def(server_def: Message | bytes) -> Setup | None:
    """None unless it names a leader, since stock masters name a service type in any case."""
    data = server_def if isinstance(server_def, bytes) else server_def.SerializeToString()
    try:
        server = pb.ServerDef.FromString(data)
    except DecodeError:
        raise ConfigError("the server def is not a well-formed ServerDef.") from None
    config = server.session_config.experimental.coordination
    if not (config.service_type and config.leader) or config.disabled:
        return None
    cluster, leader = ClusterSpec.from_def(server.cluster), parse_task(config.leader)
    if leader not in cluster:
        raise ConfigError(f"the coordination leader {leader} is not in the cluster. Add it.")
    if not config.jobs:
        for job in cluster.to_def().job:
            indices = sorted(job.tasks)
            sparse = indices != list(range(len(indices)))
            config.jobs.add(name=job.name, tasks=len(indices), indices=indices if sparse else ())
    _check_jobs(config)
    defaults = config_proto(Config())
    for name in ("heartbeat_timeout_ms", "register_timeout_ms", "shutdown_timeout_ms"):
        if not 0 <= getattr(config, name) <= MAX_TIMEOUT_MS:
            raise ConfigError(f"the coordination config's {name} is out of range.")
        setattr(config, name, getattr(config, name) or getattr(defaults, name))
    return Setup(Task(server.job_name, server.task_index), leader, cluster, config)


def parse_jobs(text: str) -> dict[str, int]:
    """`N`, or `JOB=N,JOB=N`."""
    jobs: dict[str, int] = {}
    for part in text.split(","):
        name, named, size = part.strip().rpartition("=")
        name = name if named else DEFAULT_JOB
        if name in jobs or not re.fullmatch(r"[0-9]{1,9}", size):
            raise ConfigError(
                f"{quoted(text)} is not a number of tasks. Write it like 8, or chief=1,worker=7."
            )
        jobs[name] = int(size)
    config_proto(Config(jobs=jobs))
    return jobs


def milliseconds(seconds: float) -> int:
    if not seconds >= 0:
        raise ConfigError(f"{seconds!r} is not a time-out. Give a number of seconds, from 0.")
    return round(min(1000 * seconds, MAX_TIMEOUT_MS))


def beat_seconds(heartbeat_timeout_ms: int) -> float:
    """The time between two heartbeats of our agent."""
    return min(heartbeat_timeout_ms / 1000 / _BEATS_PER_TIMEOUT, _LONGEST_BEAT_SECONDS)


def _check_jobs(config: pb.Config) -> None:
    for job in config.jobs:
        check_job(job.name)
        if job.tasks < 1:
            raise ConfigError(f"job {job.name!r} has {job.tasks} tasks. Give it at least one.")
    total = sum(len(job.indices) or job.tasks for job in config.jobs)
    if total > MAX_TASKS:
        raise ConfigError(f"that makes {total:,} tasks, and a coordinator takes {MAX_TASKS:,}.")
