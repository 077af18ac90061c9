"""TensorFlow's and JAX's protocols, as adapters on one `Coordinator`.

Their requests give the same fields the same names, so most calls share a handler. They differ in
how they name a task, in what they say about the sender, and in a few calls of their own.
"""

import random
from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import StatusError
from runtime.cluster.spec import ClusterSpec
from runtime.coordination import methods
from runtime.coordination.config import (
    DEFAULT_JOB,
    XLA_SHUTDOWN_TIMEOUT_SECONDS,
    beat_seconds,
    milliseconds,
)
from runtime.coordination.decide import barriers, keys, store, tasks
from runtime.coordination.decide.barriers import Arrival
from runtime.coordination.decide.checks import Caller, current
from runtime.coordination.errors import (
    SERVICE_ERROR,
    STILL_WAITING,
    failure_error,
    task_id,
    task_name,
)
from runtime.coordination.server.service import Coordinator
from runtime.coordination.server.store import read_store
from runtime.coordination.state import Attempt, State
from runtime.wire.calls import Method
from runtime.wire.pb import coordination_pb2 as pb
from runtime.wire.pb import coordination_xla_pb2 as xla
from runtime.wire.pb import store_pb2
from runtime.wire.server.rpc import Call, RpcServer

Handler = Callable[[Any, Caller, Call[State]], Awaitable[Message | bytes]]
# From the running attempt, the sender, the request and the time.
Rule = Callable[[Attempt, Caller, Any, int], Decision[Any]]


def serve_coordination(
    server: RpcServer[State], config: pb.Config, cluster: ClusterSpec
) -> Coordinator:
    addresses = {f"{task.job}/{task.index}": address for task, address in cluster.items()}
    coordinator = Coordinator(server.host, config, addresses)
    _TensorFlow(server, coordinator)
    _Xla(server, coordinator)
    _Store(server, coordinator)
    server.query(methods.PING, lambda state, request: pb.Empty())
    server.unary(methods.REGISTER_CLIENT, server.register_client)
    return coordinator


class _Dialect:
    prefix: str
    messages: Any  # The module that defines its requests.

    def __init__(self, server: RpcServer[State], coordinator: Coordinator) -> None:
        self._server = server
        self._service = coordinator

    def _incarnations(self, request: Any) -> tuple[int | None, int | None]:
        """Of the service and of the task, as far as the request states them."""
        return request.caller.service_incarnation or None, request.caller.task_incarnation or None

    def _translated(self, error: StatusError) -> StatusError:
        return error

    def _serve(self, method: Method[Any, Any], handler: Handler) -> None:
        """Under this dialect's path, and with its own request of the same name."""

        async def handle(request: Any, call: Call[State]) -> Message | bytes:
            said = request.caller
            caller = Caller(
                said.attempt,
                *self._incarnations(request),
                said.call or random.getrandbits(64),
                said.hold_ms / 1000 or None,
            )
            try:
                return await handler(request, caller, call)
            except StatusError as error:
                raise self._translated(error) from None

        path = self.prefix + methods.name_of(method.path)
        request_type = getattr(self.messages, method.request.__name__)
        self._server.unary(Method(path, request_type, Message), handle)

    def _serve_read(self, method: Method[Any, Any], view: Callable[[Attempt, Any], Any]) -> None:
        self._serve(method, lambda r, who, _: self._service.read(who, lambda a: view(a, r)))

    def _serve_change(self, method: Method[Any, Any], rule: Rule) -> None:
        def change(request: Any, caller: Caller, call: Call[State]) -> Awaitable[Message]:
            return self._service.change(
                call, caller, lambda a, now: rule(a, caller, request, now), method.response
            )

        self._serve(method, change)


class _Store(_Dialect):
    """Our agent's calls that no stock protocol has."""

    prefix = methods.OURS
    messages = store_pb2

    def __init__(self, server: RpcServer[State], coordinator: Coordinator) -> None:
        super().__init__(server, coordinator)
        self._serve_change(
            methods.CHANGE_STORE, lambda a, who, r, now: store.change(a.keys, "", _normalized(r))
        )
        self._serve(methods.READ_STORE, self._read)

    async def _read(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        return await read_store(
            self._service, caller, _normalized(request), "", lambda s: current(s, caller).keys
        )


def _normalized(request: store_pb2.StoreRequest) -> store_pb2.StoreRequest:
    request.keys[:] = [keys.stored_as(key) for key in request.keys]
    return request


class _StockDialect(_Dialect):
    def __init__(self, server: RpcServer[State], coordinator: Coordinator) -> None:
        super().__init__(server, coordinator)
        serve, change, name = self._serve, self._serve_change, self._name
        serve(methods.SHUT_DOWN, lambda r, who, _: coordinator.shut_down(who, name(r.source)))
        serve(methods.POLL, lambda r, who, _: coordinator.poll(who, name(r.source)))
        serve(methods.GET, lambda r, who, _: coordinator.get(who, r.key))
        serve(methods.BARRIER, self._barrier)
        self._serve_read(methods.TRY_GET, lambda a, r: keys.try_get(a, r.key))
        self._serve_read(methods.DIRECTORY, lambda a, r: keys.directory(a, r.key))
        change(
            methods.INSERT,
            lambda a, who, r, now: keys.insert(a, r.entry.key, r.entry.value, r.overwrite),
        )
        change(methods.INCREMENT, lambda a, who, r, now: keys.increment(a, r.key, r.by))
        change(methods.DELETE, lambda a, who, r, now: keys.delete(a, r.key))
        change(
            methods.CANCEL_BARRIER,
            lambda a, who, r, now: barriers.cancel(a, who, r.barrier, r.counter, name(r.source)),
        )

    def _name(self, task: Any) -> str:
        raise NotImplementedError

    async def _barrier(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        task, members = self._name(request.source), [self._name(m) for m in request.members]
        arrival = Arrival(request.barrier, request.counter, task, members, request.timeout_ms)
        return await self._service.barrier(caller, arrival)


class _TensorFlow(_StockDialect):
    prefix = methods.TF
    messages = pb

    def __init__(self, server: RpcServer[State], coordinator: Coordinator) -> None:
        super().__init__(server, coordinator)
        serve, change, name = self._serve, self._serve_change, task_name
        serve(methods.REGISTER, self._register)
        serve(methods.HEARTBEAT, self._heartbeat)
        serve(methods.ALIVE, self._alive)
        serve(methods.WATCH, lambda r, who, _: coordinator.watch(who, r.job, r.version))
        serve(
            methods.WAIT_FOR_ALL,
            lambda r, who, _: coordinator.wait_for_all(who, name(r.source), r.devices.devices),
        )
        self._serve_read(
            methods.TASK_STATES, lambda a, r: tasks.states(a, [*map(name, r.members)] or a.tasks)
        )
        change(methods.RESET, lambda a, who, r, now: tasks.reset(a, who, name(r.source), now))
        change(
            methods.REPORT_ERROR,
            lambda a, who, r, now: tasks.report_error(a, who, name(r.source), r.code, r.message),
        )

    def _name(self, task: pb.TaskId) -> str:
        return task_name(task)

    async def _register(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        task, caller = request.registering, caller._replace(incarnation=request.incarnation)
        config = self._service.config
        return await self._service.register(caller, task_name(task), task.recoverable, config)

    async def _heartbeat(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        task, caller = task_name(request.beating), caller._replace(incarnation=request.incarnation)
        reply = await self._service.heartbeat(caller, task)
        if caller.hold_seconds is not None:  # Our agent's heartbeat is its poll as well.
            # It may have asked before a restart that shortened the time-out.
            hold = min(caller.hold_seconds, beat_seconds(reply.heartbeat_timeout_ms))
            try:
                await self._service.poll(caller._replace(hold_seconds=hold), task, alone=False)
            except StatusError as error:
                if STILL_WAITING not in error.payloads:
                    raise
        # Stock agents do not poll, and a push needs an address and may be lost.
        elif failure := await self._service.read(caller, lambda attempt: attempt.failure):
            raise failure_error(failure)
        return reply

    async def _alive(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        members = [task_name(member) for member in request.members]
        agreed = await self._service.alive(caller, task_name(request.source), members)
        return pb.AliveResponse(alive=map(task_id, agreed.alive), incarnations=agreed.incarnations)


class _Xla(_StockDialect):
    """JAX's processes are the tasks of the first job. They start together and stop together."""

    prefix = methods.XLA
    messages = xla

    def __init__(self, server: RpcServer[State], coordinator: Coordinator) -> None:
        super().__init__(server, coordinator)
        self._config = pb.Config(shutdown_timeout_ms=milliseconds(XLA_SHUTDOWN_TIMEOUT_SECONDS))
        self._config.MergeFrom(coordinator.config)
        self._config.register_together = True
        self._job = self._config.jobs[0].name if self._config.jobs else DEFAULT_JOB
        self._serve(Method(methods.REGISTER.path, xla.RegisterRequest, Message), self._register)
        self._serve(Method(methods.HEARTBEAT.path, xla.HeartbeatRequest, Message), self._heartbeat)
        self._serve(Method("WatchTasks", xla.WatchRequest, Message), self._watch)
        self._serve(methods.ALIVE, self._alive)

    def _name(self, task: int) -> str:
        return f"{self._job}/{task}"

    def _incarnations(self, request: Any) -> tuple[int | None, int | None]:
        if isinstance(request, xla.RegisterRequest):
            return None, request.incarnation
        return request.incarnations.service, request.incarnations.task or None

    def _translated(self, error: StatusError) -> StatusError:
        if not error.payloads.get(SERVICE_ERROR):
            return error
        payload = _in_xla(pb.ServiceError.FromString(error.payloads[SERVICE_ERROR]))
        payloads = error.payloads | {SERVICE_ERROR: payload.SerializeToString()}
        return StatusError(error.code, error.message, payloads)

    async def _register(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        task = self._name(request.registering)
        return await self._service.register(caller, task, False, self._config)

    async def _heartbeat(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        caller = caller._replace(incarnation=request.incarnation)
        return await self._service.heartbeat(caller, self._name(request.beating))

    async def _alive(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        members = [self._name(member) for member in request.members]
        agreed = await self._service.alive(caller, self._name(request.source), members)
        alive = [task_id(name).index for name in agreed.alive]
        return xla.AliveResponse(alive=alive, incarnations=agreed.incarnations)

    async def _watch(self, request: Any, caller: Caller, call: Call[State]) -> Message:
        states = await self._service.watch(caller, self._job, request.version)
        reply = xla.TaskStates(version=states.version)
        for info in states.tasks:
            reply.tasks.add(
                task=info.task.index,
                state=info.state,
                error_code=info.error_code,
                error_message=info.error_message,
                error_payload=_in_xla(info.error_payload) if info.error_code else None,
                incarnation=info.incarnation,
            )
        return reply


def _in_xla(error: pb.ServiceError) -> xla.ServiceError:
    return xla.ServiceError(reported=error.reported, source=error.source.index)
