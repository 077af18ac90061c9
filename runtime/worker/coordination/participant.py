"""Keeps a worker's agent, and its service if it leads, in step with the worker's journal."""

import asyncio
import copy
import functools
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from google.protobuf.message import Message

from eventstore.status import Code, StatusError
from runtime.coordination import methods
from runtime.coordination.client.agent import Agent
from runtime.coordination.client.connections import ClientCache
from runtime.coordination.client.membership import ErrorCallback, new_incarnation
from runtime.coordination.config import Setup, read_server_def
from runtime.coordination.server.dialects import serve_coordination
from runtime.coordination.state import MACHINE
from runtime.wire.pb import worker_coordination_pb2 as pb
from runtime.wire.server.rpc import RpcServer
from runtime.wire.server.service import Endpoints, hosting

log = logging.getLogger(__name__)

# How long an agent that is torn down tries to tell a service that may be gone.
FAREWELL_SECONDS = 5.0


class Participant:
    """`on_error` hears the errors of an agent that has no callback of its own, as after replay."""

    def __init__(self, server: RpcServer[Any], on_error: ErrorCallback | None) -> None:
        self.agent: Agent | None = None
        self._server = server
        self._on_error = on_error
        self._callbacks: dict[int, ErrorCallback | None] = {}  # Of creates in progress.
        self._agent_started: pb.CoordinationAgentStarted | None = None
        self._wanted: pb.CoordinationServiceStarted | None = None
        self._changed = asyncio.Event()
        self._idle = asyncio.Event()  # Set while there is no service, and its stream is free.
        self._withdraw_service()

    @contextmanager
    def offering(self, on_error: ErrorCallback | None) -> Iterator[int]:
        """An incarnation for the agent that a create may start, which will have this callback."""
        incarnation = new_incarnation()
        self._callbacks[incarnation] = on_error
        try:
            yield incarnation
        finally:
            del self._callbacks[incarnation]

    async def say_farewell(self) -> None:
        """Shut the agent's task down, so that the others do not take its silence for a crash."""
        if (agent := self.agent) is None or self._agent_started is None:
            return
        setup = _setup(self._agent_started)
        with suppress(StatusError, TimeoutError):
            async with asyncio.timeout(setup.config.shutdown_timeout_ms / 1000 + FAREWELL_SECONDS):
                if setup.is_member:
                    await asyncio.to_thread(agent.connect)  # It may only just have been restored.
                    await asyncio.to_thread(agent.shutdown)

    async def service_stopped(self) -> None:
        if self._wanted is None:
            await self._idle.wait()

    # Following the journal

    def recovered(self, state: pb.Participation) -> None:
        """After a failed commit, what already matches the journal runs on undisturbed."""
        state = copy.deepcopy(state)
        self._set_agent(state.agent if state.HasField("agent") else None, resumed=True)
        self._set_service(state.service if state.HasField("service") else None)

    def committed(self, event: Message) -> None:
        match event:
            case pb.CoordinationAgentStarted():
                self._set_agent(event)
            case pb.CoordinationAgentStopped():
                self._set_agent(None)
            case pb.CoordinationServiceStarted():
                self._set_service(event)
            case pb.CoordinationServiceStopped():
                self._set_service(None)

    async def run(self, where: Endpoints) -> NoReturn:
        """An error of the service's journal ends the worker, as one of its own would."""
        try:
            while True:
                self._changed.clear()
                if self._wanted is None:
                    self._idle.set()
                    await self._changed.wait()
                else:
                    self._idle.clear()
                    await self._lead(_setup(self._wanted), where)
                    self._idle.set()
        finally:
            self._set_agent(None)

    def _set_service(self, started: pb.CoordinationServiceStarted | None) -> None:
        if started != self._wanted:
            self._wanted = started
            self._changed.set()

    async def _lead(self, setup: Setup, where: Endpoints) -> None:
        """Serve on the worker's port, from a stream of its own, until something else is wanted."""
        worker = self._server.host
        host = await worker.sibling(MACHINE, f"coordinator/{worker.stream.removeprefix('worker/')}")
        make_service = functools.partial(
            serve_coordination, config=setup.config, cluster=setup.cluster
        )
        async with hosting(self._server.shared_with(host), make_service) as run:
            log.info("leading coordination, on stream %r", host.stream)
            try:
                await run(where, self._changed.wait())
            finally:
                self._withdraw_service()

    def _withdraw_service(self) -> None:
        # Agents may well call before their leader has its session, so they must try again.
        error = StatusError(Code.UNAVAILABLE, "this worker does not lead a coordination service")
        for prefix in (methods.TF, methods.XLA, methods.OURS):
            self._server.withdraw(prefix, error)

    def _set_agent(
        self, started: pb.CoordinationAgentStarted | None, *, resumed: bool = False
    ) -> None:
        if started == self._agent_started:
            return
        if self.agent is not None:
            self.agent.close()
        self.agent, self._agent_started = None, started
        if started is None:
            return
        setup, agent = _setup(started), Agent()
        on_error = self._callbacks.get(started.incarnation) or self._on_error
        with ClientCache(setup.cluster) as clients:
            # The journal, and not the environment, says whether this is the same run as before.
            agent.initialize_from_server_def(
                started.server_def, clients, on_error=on_error, attempt=""
            )
        agent._stand_for(started.incarnation, resumed=resumed)
        self.agent = agent
        if setup.is_member:
            threading.Thread(target=_connect, args=[agent], name="connect", daemon=True).start()


def _setup(started: pb.CoordinationAgentStarted | pb.CoordinationServiceStarted) -> Setup:
    setup = read_server_def(started.server_def)
    assert setup is not None  # Or it would have started nothing.
    return setup


def _connect(agent: Agent) -> None:
    try:
        agent.connect()
    except StatusError as error:
        agent._member.fail(error)
