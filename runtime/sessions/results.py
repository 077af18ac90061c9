"""The plain values that the client takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Device:
    name: str
    """In full, such as `/job:ps/replica:0/task:0/device:CPU:0`."""
    incarnation: int
    """An unsigned 64-bit number that changes only when the device has lost its state."""
    device_type: str = "CPU"
    memory_limit: int = 0


@dataclass(frozen=True, kw_only=True)
class SessionInfo:
    """A session on one worker, as it was when asked for."""

    handle: str
    worker_name: str
    """The worker's name in this session, such as `/job:ps/replica:0/task:0`."""
    peers: Mapping[str, str]
    """The address of each task, by its name."""
    devices: tuple[Device, ...]
    remote_devices: tuple[Device, ...]
    isolated: bool
    borrows_devices: bool
    """Whether `devices` are the worker's own, rather than the session's renamed view of them."""
    master_task: str | None
    master_incarnation: int | None
    """Unsigned, like a device's."""
    logging: bool


@dataclass(frozen=True, kw_only=True)
class LogEntry:
    """One timed piece of a step's work."""

    device: str
    node: str
    start_micros: int
    """Since 1970."""
    duration_micros: int
