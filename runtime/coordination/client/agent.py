"""The agent: one task's typed, blocking access to the coordination service."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from typing import Self

from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.cluster.names import Task
from runtime.coordination import methods
from runtime.coordination.attempt_ids import attempt_id
from runtime.coordination.client.connections import Client, ClientCache
from runtime.coordination.client.membership import ErrorCallback, Membership
from runtime.coordination.config import Config, config_proto, milliseconds, read_server_def
from runtime.coordination.decide.barriers import LOST_COUNT
from runtime.coordination.errors import BARRIER_ERROR
from runtime.coordination.results import Roster, roster_from
from runtime.coordination.state import REMEMBERED_BARRIERS
from runtime.errors import ConfigError, invalid, quoted
from runtime.wire.client.dialing import Channel
from runtime.wire.limits import MAX_MESSAGE_BYTES
from runtime.wire.pb import coordination_pb2 as pb
from runtime.wire.pb.store_pb2 import StoreRequest, StoreResponse


class Agent:
    """Initialise it once, and then `connect`. It may be shared between threads.

    Every call rides through the coordinator's outages, and takes effect once. A call that fails
    raises `StatusError`. As a context manager, the agent shuts down at the end of the block, or
    reports the exception that ended it to the other tasks.
    """

    def __init__(self) -> None:
        self._membership: Membership | None = None
        self._lock = threading.Lock()
        self._owned = ExitStack()
        self._next_rounds: OrderedDict[str, int] = OrderedDict()
        self._first_round = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        try:
            if self.is_connected and self.error is None:
                if exception is None or (isinstance(exception, SystemExit) and not exception.code):
                    self.shutdown()
                elif isinstance(exception, Exception | SystemExit):
                    with suppress(StatusError):
                        self.report_error(StatusError(Code.ABORTED, repr(exception)))
        finally:
            self.close()

    # Setting up

    def initialize(
        self,
        job: str,
        task: int,
        config: Config,
        channel: str | Channel | Client,
        *,
        on_error: ErrorCallback | None = None,
        attempt: str | None = None,
    ) -> None:
        """Be task `task` of `job`. `channel` leads to the coordinator, or is its address.

        `on_error` is given the job's first error, once, usually on the agent's own thread.
        `attempt` names this run of the job, as `perdure run --attempt` does.
        """
        with self._lock:
            self._refuse_second_initialization()
            own, settings = Task(job, task), config_proto(config)
            name = attempt_id(attempt, os.environ)
            if not isinstance(channel, Client):
                channel = self._owned.enter_context(Client(channel))
            self._membership = Membership(_own_id(own, settings), settings, channel, name, on_error)

    def initialize_from_server_def(
        self,
        server_def: Message | bytes,
        clients: ClientCache,
        *,
        on_error: ErrorCallback | None = None,
        attempt: str | None = None,
    ) -> None:
        """Take the task, the config and the leader from a `tf.train.ServerDef`, or its bytes."""
        with self._lock:
            self._refuse_second_initialization()
            if (setup := read_server_def(server_def)) is None:
                raise ConfigError(
                    "this server def does not configure coordination. Give its coordination "
                    "config a service type and a leader."
                )
            own, name = _own_id(setup.task, setup.config), attempt_id(attempt, os.environ)
            client = self._owned.enter_context(clients.owned(setup.leader))
            self._membership = Membership(own, setup.config, client, name, on_error)

    @property
    def is_initialized(self) -> bool:
        return self._membership is not None

    @property
    def is_connected(self) -> bool:
        return self._membership is not None and self._membership.is_connected

    @property
    def error(self) -> StatusError | None:
        """The first error of the job, if there has been one since the last `reset`."""
        return None if self._membership is None else self._membership.error

    @property
    def task(self) -> Task:
        return Task(self._member.task.job, self._member.task.index)

    # The task's life

    def connect(self) -> None:
        """Register, and send heartbeats from now on. Connecting twice is no error."""
        self._member.connect()

    def wait_for_all_tasks(self, devices: Iterable[bytes] = ()) -> list[bytes]:
        """Wait until every task has called this, and return all their devices in task order."""
        own = pb.Devices(devices=devices)
        request = pb.WaitForAllTasksRequest(source=self._member.task, devices=own)
        return list(self._member.wait(methods.WAIT_FOR_ALL, request).devices.devices)

    def report_error(self, error: StatusError) -> None:
        """Fail this task, and with it the job unless the task is recoverable."""
        text = error.message.encode(errors="replace").decode()
        request = pb.ReportErrorRequest(source=self._member.task, code=error.code, message=text)
        self._member.call(methods.REPORT_ERROR, request)

    def reset(self) -> None:
        """Disconnect and forget this task's error, so that it can `connect` again."""
        self._member.call(methods.RESET, pb.TaskRequest(source=self._member.task))
        self._member.leave()
        self._member.error = None

    def shutdown(self) -> None:
        """Leave the job in good order. With a shutdown time-out, wait for all tasks to do so."""
        self._member.wait(methods.SHUT_DOWN, pb.TaskRequest(source=self._member.task))
        self._member.leave()

    def close(self) -> None:
        """Stop at once. A task that has not shut down will be missed, and that fails the job."""
        if self._membership is not None:
            self._membership.close()
        self._owned.close()

    # Keys

    def insert(self, key: str, value: bytes | str, *, overwrite: bool = False) -> None:
        entry = pb.Entry(key=key, value=_bytes(value))
        self._member.call(methods.INSERT, pb.InsertRequest(entry=entry, overwrite=overwrite))

    def get(self, key: str, *, timeout: float | None = None) -> bytes:
        """Wait until the key exists."""
        what = f"the key {quoted(key)}"
        return self._member.wait(methods.GET, pb.KeyRequest(key=key), timeout, what).entry.value

    def try_get(self, key: str) -> bytes | None:
        try:
            return self._member.call(methods.TRY_GET, pb.KeyRequest(key=key)).entry.value
        except StatusError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            return None

    def increment(self, key: str, by: int = 1) -> int:
        """Add to a counter, which starts at 0, and return its new value."""
        reply = self._member.call(methods.INCREMENT, pb.IncrementRequest(key=key, by=by))
        return int(reply.entry.value)

    def directory(self, key: str) -> dict[str, bytes]:
        """Every key below `key/`, at any depth, in order."""
        listing = self._member.call(methods.DIRECTORY, pb.KeyRequest(key=key))
        return {entry.key: entry.value for entry in listing.entries}

    def delete(self, key: str) -> None:
        """Delete a key and all below it, if there are any."""
        self._member.call(methods.DELETE, pb.KeyRequest(key=key))

    def compare_and_set(self, key: str, expected: bytes | str | None, value: bytes | str) -> bool:
        """Set the key if it has the expected value or, given None, if it is missing."""
        values = [value] if expected is None else [value, expected]
        return bool(self._change(StoreRequest.COMPARE_AND_SET, [key], values).number)

    def append(self, key: str, value: bytes | str) -> None:
        """Add to the end of a value, which starts empty."""
        self._change(StoreRequest.APPEND, [key], [value])

    def set_many(self, entries: Mapping[str, bytes | str]) -> None:
        """Set or overwrite all of these keys in one step."""
        self._change(StoreRequest.SET, entries, entries.values())

    def get_many(self, keys: Iterable[str], *, timeout: float | None = None) -> list[bytes]:
        """Wait until all of the keys exist, and give their values at one moment."""
        request = StoreRequest(op=StoreRequest.WAIT, keys=_names(keys), number=MAX_MESSAGE_BYTES)
        return list(self._wait_for(request, timeout).values)

    def wait(self, keys: Iterable[str], *, timeout: float | None = None) -> None:
        """Wait until each key has a value, or something in its queue."""
        self._wait_for(StoreRequest(op=StoreRequest.WAIT, keys=_names(keys)), timeout)

    def has(self, keys: Iterable[str]) -> bool:
        """Whether `wait` would return at once."""
        return bool(self._read(StoreRequest.CHECK, _names(keys)).number)

    def keys(self) -> list[str]:
        """Every key that has a value, in order."""
        return list(self._read(StoreRequest.LIST, []).keys)

    # Queues

    def push(self, queue: str, value: bytes | str) -> None:
        self._change(StoreRequest.PUSH, [queue], [value])

    def pop(self, queue: str, *, timeout: float | None = None) -> bytes:
        """Wait for the oldest value. Each goes to one caller."""
        began = time.monotonic()
        while (value := self.try_pop(queue)) is None:
            left = None if timeout is None else max(0, round(began + timeout - time.monotonic(), 2))
            self._wait_for(StoreRequest(op=StoreRequest.WAIT_FOR_ITEM, keys=[queue]), left)
        return value

    def try_pop(self, queue: str) -> bytes | None:
        return next(iter(self._change(StoreRequest.POP, [queue], []).values), None)

    def queue_length(self, queue: str) -> int:
        return self._read(StoreRequest.LENGTH, [queue]).number

    # Barriers and other tasks

    def barrier(self, name: str, *, timeout: float, tasks: Iterable[Task] | None = None) -> None:
        """Wait for `tasks`, or for all. A name can be used again, always with the same tasks.

        The first task to arrive sets the deadline for all.
        """
        request = pb.BarrierRequest(
            barrier=name,
            counter=self._next_round(name),
            source=self._member.task,
            members=_ids(tasks),
            timeout_ms=milliseconds(timeout),
        )
        try:
            self._round_ended(name, self._member.wait(methods.BARRIER, request).counter)
        except StatusError as error:
            if (ended := error.payloads.get(BARRIER_ERROR)) is not None:
                self._round_ended(name, pb.BarrierError.FromString(ended).counter)
            raise

    def cancel_barrier(self, name: str) -> None:
        """End the open round, whose tasks get CANCELLED."""
        own, counter = self._member.task, self._next_round(name)
        request = pb.CancelBarrierRequest(barrier=name, counter=counter, source=own)
        self._member.call(methods.CANCEL_BARRIER, request)

    def alive_tasks(self, tasks: Iterable[Task] | None = None) -> dict[Task, int]:
        """Wait until all of `tasks` that are alive have asked, and give each the same answer.

        It maps each of those to its incarnation.
        """
        request = pb.AliveRequest(source=self._member.task, members=_ids(tasks))
        reply = self._member.wait(methods.ALIVE, request)
        alive = (Task(task.job, task.index) for task in reply.alive)
        return dict(zip(alive, reply.incarnations, strict=True))

    def roster(self, tasks: Iterable[Task] | None = None) -> Roster:
        """The state of `tasks`, or of all, as it is now."""
        request = pb.GetTaskStateRequest(members=_ids(tasks))
        return roster_from(self._member.call(methods.TASK_STATES, request))

    def watch(self, version: int, *, job: str = "", timeout: float | None = None) -> Roster:
        """Wait until the roster is past `version`, and return it, for one job or for all."""
        request = pb.WatchRequest(job=job, version=version)
        return roster_from(self._member.wait(methods.WATCH, request, timeout, "a task to change"))

    @property
    def _member(self) -> Membership:
        if self._membership is None:
            raise StatusError(Code.FAILED_PRECONDITION, "the agent has not been initialised")
        return self._membership

    def _change(
        self, op: StoreRequest.Op, keys: Iterable[str], values: Iterable[bytes | str]
    ) -> StoreResponse:
        request = StoreRequest(op=op, keys=keys, values=map(_bytes, values))
        return self._member.call(methods.CHANGE_STORE, request)

    def _read(self, op: StoreRequest.Op, keys: list[str]) -> StoreResponse:
        return self._member.call(methods.READ_STORE, StoreRequest(op=op, keys=keys))

    def _wait_for(self, request: StoreRequest, timeout: float | None) -> StoreResponse:
        return self._member.wait(methods.READ_STORE, request, timeout, quoted(list(request.keys)))

    def _refuse_second_initialization(self) -> None:
        if self._membership is not None:
            raise StatusError(Code.FAILED_PRECONDITION, "the agent is already initialised")

    def _stand_for(self, incarnation: int, *, resumed: bool) -> None:
        """Take a journaled incarnation. If it has lived before, its count of rounds is lost."""
        self._member.incarnation = incarnation
        self._first_round = LOST_COUNT if resumed else 0

    def _next_round(self, name: str) -> int:
        return self._next_rounds.get(name, self._first_round)

    def _round_ended(self, name: str, counter: int) -> None:
        with self._lock:
            self._next_rounds[name] = counter + 1
            self._next_rounds.move_to_end(name)
            if len(self._next_rounds) > REMEMBERED_BARRIERS:
                self._next_rounds.popitem(last=False)
                self._first_round = LOST_COUNT


def _bytes(value: bytes | str) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _names(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str):
        raise invalid(f"{quoted(keys)} is one key. Pass a list of keys.")
    return list(keys)


def _own_id(task: Task, config: pb.Config) -> pb.TaskId:
    recoverable = task.job in config.recoverable_jobs
    return pb.TaskId(job=task.job, index=task.index, recoverable=recoverable)


def _ids(tasks: Iterable[Task] | None) -> list[pb.TaskId]:
    if tasks is None:
        return []
    if ids := [pb.TaskId(job=task.job, index=task.index) for task in tasks]:
        return ids
    raise invalid("the list of tasks is empty. Pass None for all tasks.")
