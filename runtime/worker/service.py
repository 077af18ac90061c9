"""SessionMgr: serves a worker's calls, and keeps one `WorkerSession` for each durable session."""

import asyncio
import functools
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from google.protobuf.message import Message

from eventstore.machine import Decide
from eventstore.status import Code, StatusError
from runtime.cluster.config import Placement
from runtime.coordination.client.agent import Agent
from runtime.coordination.client.membership import ErrorCallback
from runtime.errors import quoted
from runtime.graphs import methods as graph_methods
from runtime.graphs.eager import methods as eager_methods
from runtime.graphs.eager.service import EagerService
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.relay.protocol import ADVANCE
from runtime.graphs.relay.worker_end import RelayedCalls
from runtime.graphs.service import GraphOptions, GraphService
from runtime.sessions import methods
from runtime.wire.addresses import parse_address
from runtime.wire.calls import Method, Req, Resp
from runtime.wire.pb import eager_pb2 as eager
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import sessions_pb2 as ours
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.coordination_pb2 import Empty
from runtime.wire.pb.core_pb2 import DeviceAttributes
from runtime.wire.pb.graphs_journal_pb2 import GraphDeregistered
from runtime.wire.pb.status_pb2 import Status
from runtime.wire.pb.worker_coordination_pb2 import TeardownRequest
from runtime.wire.server.liveness import Watchdog
from runtime.wire.server.rpc import Call, RpcServer
from runtime.wire.server.service import Endpoints, Service
from runtime.worker import contexts, decide
from runtime.worker.coordination.decide import tear_down
from runtime.worker.coordination.participant import Participant
from runtime.worker.session import WorkerSession
from runtime.worker.state import WorkerState, updated
from runtime.worker.status import describe

log = logging.getLogger(__name__)

# Only a hint to a master's placer, and the figure that stock CPU devices report.
DEVICE_MEMORY_BYTES = 256 << 20
_CONTEXT_SWEEPS_SECONDS = 5.0  # Ten sweeps for idle contexts take this long.


class _Live(NamedTuple):
    """What lasts for one epoch of the host."""

    state: WorkerState
    graphs: GraphService
    eager: EagerService
    relayed: RelayedCalls


class SessionMgr(Service[WorkerState]):
    def __init__(
        self,
        server: RpcServer[WorkerState],
        placement: Placement,
        options: GraphOptions,
        *,
        session_timeout: float | None = None,
        on_coordination_error: ErrorCallback | None = None,
    ) -> None:
        self._server = server
        self._host = server.host
        self._placement = placement
        self._options = options
        self._coordination = Participant(server, on_coordination_error)
        self._live: _Live | None = None
        self._sessions: dict[str, WorkerSession] = {}  # The default one under the empty handle.
        self._configured = asyncio.Event()
        self._watchdog: Watchdog[WorkerState, str] | None = None
        if session_timeout is not None:
            expire = functools.partial(decide.expire_session, session_timeout)
            self._watchdog = Watchdog(self._host, session_timeout, self._idle_sessions, expire)
        self._keep_alive = Watchdog(
            self._host,
            _CONTEXT_SWEEPS_SECONDS,
            self._idle_contexts,
            contexts.expire_context,
            timeout_of=lambda handle: contexts.keep_alive_of(self._serving().state, handle),
        )

        self._query(methods.GET_STATUS, decide.get_status)
        self._serve(methods.LOOK_UP_SESSION, self._look_up_session)
        self._query(methods.LIST_SESSIONS, decide.list_sessions)
        self._serve(methods.CREATE_SESSION, self.create_session)
        self._serve(methods.TEAR_DOWN_COORDINATION, self._tear_down_coordination)
        self._serve(methods.UPDATE_SESSION, self._update_session)
        self._command(methods.DELETE_SESSION, decide.delete_session)
        self._command(methods.RESET_DEFAULTS, decide.reset_defaults)
        self._serve(methods.LOGGING, self._logging)
        self._graph_call(graph_methods.REGISTER_GRAPH, GraphService.register_graph)
        self._graph_call(graph_methods.DEREGISTER_GRAPH, GraphService.deregister_graph)
        self._graph_call(graph_methods.RUN_GRAPH, GraphService.run_graph)
        self._graph_call(graph_methods.RECV_TENSOR, GraphService.recv_tensor)
        self._graph_call(graph_methods.MARK_RECV_FINISHED, GraphService.mark_recv_finished)
        self._graph_call(graph_methods.CLEANUP_GRAPH, GraphService.cleanup_graph)
        self._graph_call(graph_methods.CLEANUP_ALL, GraphService.cleanup_all)
        self._serve(eager_methods.CREATE_CONTEXT, self._create_context)
        self._serve(eager_methods.UPDATE_CONTEXT, self._update_context)
        self._command(eager_methods.CLOSE_CONTEXT, contexts.close_context)
        self._serve(eager_methods.KEEP_ALIVE, self._keep_context_alive)
        self._serve(eager_methods.WAIT_QUEUE_DONE, self._wait_queue_done)
        self._serve(eager_methods.ENQUEUE, lambda sent, _: self._serving().eager.enqueue(sent))
        server.in_turn(eager_methods.STREAMING_ENQUEUE.path, like=eager_methods.ENQUEUE)
        self._serve(
            eager_methods.RUN_COMPONENT, lambda sent, _: self._serving().eager.run_component(sent)
        )
        self._serve(ADVANCE, lambda sent, _: self._serving().relayed.advance(sent))

    async def session(self, handle: str) -> WorkerSession:
        """The live session for a handle, or ABORTED with what became of it."""
        self._heard(handle)
        # It may end while the journal's answer waits for a commit. The next look says how.
        while (session := self._sessions.get(handle)) is None:
            await self._host.read(lambda state: decide.find_session(state, handle))
        return session

    async def create_session(
        self,
        request: stock.CreateWorkerSessionRequest,
        call: Call[WorkerState] | None = None,
        *,
        on_coordination_error: ErrorCallback | None = None,
    ) -> stock.CreateWorkerSessionResponse:
        """If the session starts a coordination agent, the callback hears that agent's error."""
        await self._configured.wait()
        with self._coordination.offering(on_coordination_error) as incarnation:
            rule = functools.partial(decide.create_session, incarnation=incarnation)
            call = call or Call(self._host, None)
            self._heard(request.session_handle)
            reply = await call.execute(rule, request, stock.CreateWorkerSessionResponse)
        reply.idle_timeout_seconds = 0 if self._watchdog is None else self._watchdog.timeout
        return reply

    @property
    def coordination_agent(self) -> Agent | None:
        """Its calls block, so make them off the event loop."""
        return self._coordination.agent

    async def teardown_coordination_agent(self) -> None:
        await self._tear_down_coordination(TeardownRequest(agent=True), Call(self._host, None))

    async def teardown_coordination_service(self) -> None:
        await self._tear_down_coordination(TeardownRequest(service=True), Call(self._host, None))

    async def run(self, where: Endpoints) -> None:
        task, cluster = self._placement.task, self._placement.cluster
        ports = {address.port for address in (where.advertised, where.stock) if address}
        if task in cluster and parse_address(cluster[task]).port not in ports:
            log.warning(
                "the cluster puts %s at %s, but this worker serves on %s. Unless that port is "
                "forwarded, peers will not find it: set --listen.",
                *(task, cluster[task], where.bound),
            )
        try:
            await self._coordination.run(where)
        finally:
            with suppress(StatusError):  # The next start reports what could not be saved.
                await self._serving().graphs.committer.save()

    def describe(self, state: WorkerState) -> Status:
        return describe(state)

    # Following the journal

    def recovered(self, state: WorkerState) -> None:
        async def graphs_of(handle: str) -> GraphMgr:
            return (await self.session(handle)).graphs

        shared = GraphService(
            self._host, state.graphs, self._options, graphs_of, lambda: state.devices[0].incarnation
        )
        eager_service = EagerService(shared, graphs_of)
        self._live = _Live(state, shared, eager_service, RelayedCalls(shared, eager_service))
        for definition in (state.default_session(), *state.sessions.values()):
            self._sessions[definition.handle] = WorkerSession(definition, state, shared)
        shared.take_up_steps(lambda handle: self._sessions[handle].graphs)
        log.info(
            "recovered %d sessions, %d graphs and %d variables",
            *(len(state.sessions), len(state.graphs.graphs), len(state.graphs.variables)),
        )
        self._coordination.recovered(state.coordination)
        self._host.tasks.retry(self._configure)

    def applied(self, event: Message) -> None:
        if self._live is None:
            return
        committer = self._live.graphs.committer
        committer.applied(event)
        match event:
            case pb.SessionDeleted():
                committer.end_session(event.handle)
            case pb.SessionsCollected():
                for handle in event.handles:
                    committer.end_session(handle)

    def committed(self, event: Message) -> None:
        self._coordination.committed(event)
        match event:
            case pb.SessionCreated(session=definition):
                state, shared, *_ = self._serving()
                self._sessions[definition.handle] = WorkerSession(definition, state, shared)
            case pb.SessionUpdated():
                session = self._sessions[event.handle]
                session.definition = updated(session.definition, event)
                session.graphs.puller.follow_moves()
            case GraphDeregistered():
                self._sessions[event.session].graphs.discard(event.graph)
            case pb.SessionDeleted():
                self._close([event.handle], "was deleted")
                if event.idle_seconds:
                    log.info("session %r expired, idle for %g s", event.handle, event.idle_seconds)
            case pb.SessionsCollected():
                self._close(event.handles, "was collected when its master restarted")
                log.info(
                    "master %r restarted: collected %d sessions",
                    *(event.master_task, len(event.handles)),
                )
            case pb.WorkerConfigured() | pb.DefaultsReset():
                self._sessions[""].definition = WorkerState(event.defaults).default_session()
                for session in self._sessions.values():
                    session.graphs.puller.follow_moves()
            case pb.LoggingSwitched():
                for session in self._sessions.values():
                    session.log.enabled = event.enabled

    def dropped(self) -> None:
        self._configured.clear()
        reason = StatusError(Code.UNAVAILABLE, "the worker is stopping, or replaying its journal")
        while self._sessions:
            self._sessions.popitem()[1].close(reason)
        if self._live is not None:
            self._live.graphs.rendezvous.close(reason)
        self._live = None

    def _close(self, handles: Iterable[str], fate: str) -> None:
        for handle in handles:
            message = f"session {quoted(handle)} {fate} while this step ran."
            self._sessions.pop(handle).close(StatusError(Code.ABORTED, message))

    def _heard(self, handle: str) -> None:
        self._keep_alive.heard(handle)
        if self._watchdog is not None:
            self._watchdog.heard(handle)

    def _idle_sessions(self, state: WorkerState) -> list[str]:
        """A context that names its own time-out keeps itself alive at that pace."""
        handles = (h for h in self._sessions if h and h not in state.expiring_contexts)
        return [handle for handle in handles if not self._sessions[handle].graphs.is_busy]

    def _idle_contexts(self, state: WorkerState) -> list[str]:
        handles = (handle for handle in state.expiring_contexts if handle in self._sessions)
        return [handle for handle in handles if not self._sessions[handle].graphs.is_busy]

    def _serving(self) -> _Live:
        if self._live is None:
            raise StatusError(Code.UNAVAILABLE, "the worker is replaying its journal")
        return self._live

    async def _configure(self) -> None:
        name = str(self._placement.task)
        device = DeviceAttributes(
            name=f"{name}/device:CPU:0",
            device_type="CPU",
            memory_limit=DEVICE_MEMORY_BYTES,
            incarnation=1 + secrets.randbelow(2**64 - 1),  # TensorFlow takes 0 for "no device".
        )
        defaults = pb.Defaults(worker_name=name, peers=self._placement.cluster.peer_table())
        boot = pb.WorkerConfigured(defaults=defaults, devices=[device])
        await self._host.execute(decide.configure, boot)
        await self._serving().graphs.report_lost_updates()
        self._configured.set()

    # Calls

    async def _look_up_session(
        self, request: ours.LookUpSessionRequest, call: Call[WorkerState]
    ) -> ours.SessionView:
        self._heard(request.handle)
        return await self._host.read(lambda state: decide.look_up_session(state, request))

    async def _update_session(
        self, request: ours.UpdateSessionRequest, call: Call[WorkerState]
    ) -> ours.UpdateSessionResponse:
        self._heard(request.handle)
        return await call.execute(decide.update_session, request, ours.UpdateSessionResponse)

    async def _create_context(
        self, request: eager.CreateContextRequest, call: Call[WorkerState]
    ) -> eager.CreateContextResponse:
        self._heard(eager_methods.session_of(request.context_id))
        with self._coordination.offering(None) as incarnation:
            rule = functools.partial(contexts.create_context, incarnation=incarnation)
            return await call.execute(rule, request, eager.CreateContextResponse)

    async def _update_context(
        self, request: eager.UpdateContextRequest, call: Call[WorkerState]
    ) -> eager.UpdateContextResponse:
        self._heard(eager_methods.session_of(request.context_id))
        return await call.execute(contexts.update_context, request, eager.UpdateContextResponse)

    async def _keep_context_alive(
        self, request: eager.ContextRequest, call: Call[WorkerState]
    ) -> eager.KeepAliveResponse:
        self._heard(handle := eager_methods.session_of(request.context_id))
        session = await self._host.read(lambda state: decide.find_session(state, handle))
        return eager.KeepAliveResponse(context_view_id=session.context.view)

    async def _wait_queue_done(
        self, request: eager.ContextRequest, call: Call[WorkerState]
    ) -> bytes:
        """Whatever was answered is done."""
        await self._keep_context_alive(request, call)
        return b""

    async def _tear_down_coordination(
        self, request: TeardownRequest, call: Call[WorkerState]
    ) -> Empty:
        # A late repeat of this call must not shut down an agent that has started since.
        if request.agent and not (call.request_id and self._host.has_answered(call.request_id)):
            await self._coordination.say_farewell()
        reply = await call.execute(
            lambda state, request, now: tear_down(state.coordination, request), request, Empty
        )
        await self._coordination.service_stopped()
        return reply

    async def _logging(
        self, request: stock.LoggingRequest, call: Call[WorkerState]
    ) -> stock.LoggingResponse:
        await call.execute(decide.switch_logging, request, stock.LoggingResponse)
        step_ids = set(request.fetch_step_id)
        steps: dict[int, stock.LabeledStepStats] = {}
        for session in self._sessions.values():
            for step_id, stats in session.log.retrieve(step_ids).items():
                step = steps.setdefault(step_id, stock.LabeledStepStats(step_id=step_id))
                step.step_stats.dev_stats.extend(stats)
            if request.clear:
                session.log.clear()
        return stock.LoggingResponse(step=steps.values())

    def _command(self, method: Method[Req, Resp], rule: Decide[WorkerState, Req, Resp]) -> None:
        self._serve(method, lambda request, call: call.execute(rule, request, method.response))

    def _query(self, method: Method[Req, Resp], view: Callable[[WorkerState, Req], Resp]) -> None:
        self._serve(method, lambda request, _: self._host.read(lambda state: view(state, request)))

    def _graph_call(
        self,
        method: Method[Req, Resp],
        handle: Callable[[GraphService, Req, Call[WorkerState]], Awaitable[Resp | bytes]],
    ) -> None:
        self._serve(method, lambda request, call: handle(self._serving().graphs, request, call))

    def _serve(
        self,
        method: Method[Req, Resp],
        handle: Callable[[Req, Call[WorkerState]], Awaitable[Resp | bytes]],
    ) -> None:
        """No call is decided before the worker has its name and its devices."""

        async def once_configured(request: Req, call: Call[WorkerState]) -> Resp | bytes:
            if not self._configured.is_set():
                self._serving()
                await self._configured.wait()
            return await handle(request, call)

        self._server.unary(method, once_configured)
