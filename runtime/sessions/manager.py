"""SessionMgr: serves a worker's calls, and keeps one `WorkerSession` for each durable session."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable

from google.protobuf.message import Message

from eventstore.machine import Decide
from eventstore.status import Code, StatusError
from runtime.cluster.config import Placement
from runtime.sessions import decide, methods
from runtime.sessions.state import WorkerState, updated
from runtime.sessions.worker_session import WorkerSession
from runtime.wire.addresses import Address, parse_address
from runtime.wire.calls import Method, Req, Resp
from runtime.wire.pb import sessions_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.pb.core_pb2 import DeviceAttributes
from runtime.wire.server import Call, RpcServer
from runtime.wire.service import Service

log = logging.getLogger(__name__)

# Only a hint to a master's placer, and the figure that stock CPU devices report.
DEVICE_MEMORY_BYTES = 256 << 20
CONFIGURE_PAUSE_SECONDS = 0.1


class SessionMgr(Service[WorkerState]):
    def __init__(self, server: RpcServer[WorkerState], placement: Placement) -> None:
        self._server = server
        self._host = server.host
        self._placement = placement
        self._sessions: dict[str, WorkerSession] = {}  # The default one under the empty handle.
        self._configuring: asyncio.Task[None] | None = None
        self._configured = asyncio.Event()

        self._query(methods.GET_STATUS, decide.get_status)
        self._query(methods.LOOK_UP_SESSION, decide.look_up_session)
        self._query(methods.LIST_SESSIONS, decide.list_sessions)
        self._command(methods.CREATE_SESSION, decide.create_session)
        self._command(methods.UPDATE_SESSION, decide.update_session)
        self._command(methods.DELETE_SESSION, decide.delete_session)
        self._command(methods.RESET_DEFAULTS, decide.reset_defaults)
        self._serve(methods.LOGGING, self._logging)

    async def session(self, handle: str) -> WorkerSession:
        """The live session for a handle, or ABORTED with what became of it."""
        while True:
            await self._host.read(lambda state: decide.find_session(state, handle))
            # It may have ended while that answer waited for a commit. The next look says how.
            if (session := self._sessions.get(handle)) is not None:
                return session

    async def run(self, bound: Address, advertised: Address) -> None:
        task, cluster = self._placement.task, self._placement.cluster
        if task in cluster and parse_address(cluster[task]).port != advertised.port:
            log.warning(
                "the cluster puts %s at %s, but this worker serves on %s. Unless that port is "
                "forwarded, peers will not find it: set --listen.",
                *(task, cluster[task], bound),
            )
        await super().run(bound, advertised)

    # Following the journal

    def recovered(self, state: WorkerState) -> None:
        for definition in (state.default_session(), *state.sessions.values()):
            self._sessions[definition.handle] = WorkerSession(definition, logging=state.logging)
        log.info("recovered %d sessions", len(state.sessions))
        self._configuring = asyncio.create_task(self._configure())

    def committed(self, event: Message) -> None:
        match event:
            case pb.SessionCreated(session=definition):
                logging_is_on = self._sessions[""].log.enabled
                self._sessions[definition.handle] = WorkerSession(definition, logging=logging_is_on)
            case pb.SessionUpdated():
                session = self._sessions[event.handle]
                session.definition = updated(session.definition, event)
            case pb.SessionDeleted():
                self._close([event.handle])
            case pb.SessionsCollected():
                self._close(event.handles)
                log.info(
                    "master %r restarted: collected %d sessions",
                    *(event.master_task, len(event.handles)),
                )
            case pb.WorkerConfigured() | pb.DefaultsReset():
                self._sessions[""].definition = WorkerState(event.defaults).default_session()
            case pb.LoggingSwitched():
                for session in self._sessions.values():
                    session.log.enabled = event.enabled

    def dropped(self) -> None:
        if self._configuring is not None:
            self._configuring.cancel()
        self._close(list(self._sessions))

    def _close(self, handles: Iterable[str]) -> None:
        for handle in handles:
            self._sessions.pop(handle).close()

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
        while not self._configured.is_set():
            try:
                await self._host.execute(decide.configure, boot)
            except StatusError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
                await self._host.clock.sleep(CONFIGURE_PAUSE_SECONDS)
            else:
                self._configured.set()

    # Calls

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

    def _serve(
        self, method: Method[Req, Resp], handle: Callable[[Req, Call[WorkerState]], Awaitable[Resp]]
    ) -> None:
        """No call is decided before the worker has its name and its devices."""

        async def once_configured(request: Req, call: Call[WorkerState]) -> Resp:
            await self._configured.wait()
            return await handle(request, call)

        self._server.unary(method, once_configured)
