"""Serves the calls about graphs, and holds what all sessions of a worker share."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from eventstore import failpoints
from eventstore.hosting.host import Host
from eventstore.status import Code, StatusError
from runtime.graphs import decide, offload
from runtime.graphs.commit.committer import StepCommitter, within_worker
from runtime.graphs.commit.periodic import PeriodicCommitter
from runtime.graphs.execution.manager import GraphMgr
from runtime.graphs.keys import WORKER_POSSIBLY_RESTARTED, parse_key
from runtime.graphs.partial.calls import PartialCalls
from runtime.graphs.state import GraphState
from runtime.graphs.transfer.pulls import encode_pulled
from runtime.graphs.transfer.rendezvous import STEP_TIMEOUT_SECONDS, Rendezvous
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb import worker_pb2 as stock
from runtime.wire.server.rpc import Call

log = logging.getLogger(__name__)

_SWEEPS_PER_TIMEOUT = 10

_SessionRequest = stock.RegisterGraphRequest | stock.DeregisterGraphRequest | stock.RunGraphRequest


@dataclass(frozen=True, kw_only=True)
class GraphOptions:
    save_variables_every: float | None = None
    step_timeout: float = STEP_TIMEOUT_SECONDS
    max_variable_bytes: int | None = None
    checkpoint_dir: Path | None = None  # With no link left in it.


class GraphService:
    """Lives from one replay of the journal until the host drops that state."""

    def __init__(
        self,
        host: Host[Any],
        state: GraphState,
        options: GraphOptions,
        graphs_of: Callable[[str], Awaitable[GraphMgr]],
        incarnation: Callable[[], int],
    ) -> None:
        every, limit = options.save_variables_every, options.max_variable_bytes
        self.committer = (
            StepCommitter(host, state, limit)
            if every is None
            else PeriodicCommitter(host, state, limit, every)
        )
        self.rendezvous = Rendezvous()
        self.options, self._graphs_of, self._incarnation = options, graphs_of, incarnation
        self._partial = PartialCalls(self.committer)
        host.tasks.repeat(self._expire, every=options.step_timeout / _SWEEPS_PER_TIMEOUT)

    def take_up_steps(self, graphs_of: Callable[[str], GraphMgr]) -> None:
        """After a replay: peers may still pull what was sent, and partial runs must expire."""
        for record in self.committer.state.steps:
            if record.sent:
                graphs_of(record.session).offer_again(record)
        for step_id, calls in self.committer.state.partial_runs.items():
            graphs_of(calls[0].session).adopt(step_id)

    async def report_lost_updates(self) -> None:
        """Call once, before any step runs."""
        if (unsaved := await self.committer.execute(decide.report_lost_updates, None)) is not None:
            log.warning(
                "variables went back to their values of %s, %.1f s ago. They were being saved "
                "every %g s, and all updates since then are lost.",
                f"{datetime.fromtimestamp(unsaved.since / 1e6, UTC):%Y-%m-%d %H:%M:%S} UTC",
                (self.committer.host.clock.now() - unsaved.since) / 1e6,
                unsaved.every_seconds,
            )

    # Calls

    async def register_graph(
        self, request: stock.RegisterGraphRequest, call: Call[Any]
    ) -> stock.RegisterGraphResponse:
        graphs = await self._find(request)
        compiled, event = await graphs.compile(request.graph_def)
        rule = within_worker(decide.register_graph)
        response = await call.execute(rule, event, stock.RegisterGraphResponse)
        graphs.keep(response.graph_handle, compiled)
        return response

    async def deregister_graph(
        self, request: stock.DeregisterGraphRequest, call: Call[Any]
    ) -> stock.DeregisterGraphResponse:
        graphs = await self._find(request)
        event = pb.GraphDeregistered(session=graphs.session, graph=request.graph_handle)
        rule = within_worker(decide.deregister_graph)
        return await call.execute(rule, event, stock.DeregisterGraphResponse)

    async def run_graph(
        self, request: stock.RunGraphRequest, call: Call[Any]
    ) -> stock.RunGraphResponse:
        try:
            for step_id in request.finished_step_ids:
                await self.clean_up(step_id)
            graphs = await self._find(request)
            try:
                if request.is_partial:
                    return await self._partial.call(graphs, request, call.request_id)
                return await graphs.run(request, call.request_id)
            finally:
                await self.committer.settled()  # An error too may rest on what others have written.
        except StatusError as error:
            # A stock master resends a call only if the call itself fails.
            if not request.store_errors_in_response_body or error.code is Code.UNAVAILABLE:
                raise
            return stock.RunGraphResponse(
                status_code=error.code, status_error_message=error.message
            )

    async def recv_tensor(self, request: stock.RecvTensorRequest, call: Call[Any]) -> bytes:
        key = parse_key(request.rendezvous_key)
        if key.incarnation != self._incarnation():
            raise StatusError(
                Code.ABORTED,
                f"the key names incarnation {key.incarnation:016x} of {key.source}, which is not "
                "this worker's. Its journal may have been replaced: create a new session.",
                {WORKER_POSSIBLY_RESTARTED: b""},
            )
        value = await self.rendezvous.pull(request.step_id, str(key), request.request_id)
        await self.committer.settled()
        return await offload.wherever_fits(encode_pulled, value)

    async def mark_recv_finished(
        self, request: stock.MarkRecvFinishedRequest, call: Call[Any]
    ) -> stock.MarkRecvFinishedResponse:
        self.rendezvous.release(request.request_id)
        return stock.MarkRecvFinishedResponse()

    async def cleanup_graph(
        self, request: stock.CleanupGraphRequest, call: Call[Any]
    ) -> stock.CleanupGraphResponse:
        await self.clean_up(request.step_id)
        return stock.CleanupGraphResponse()

    async def cleanup_all(
        self, request: stock.CleanupAllRequest, call: Call[Any]
    ) -> stock.CleanupAllResponse:
        await self.committer.remove(decide.clear_variables, request, call.request_id)
        return stock.CleanupAllResponse()

    def _find(self, request: _SessionRequest) -> Awaitable[GraphMgr]:
        return self._graphs_of(
            request.session_handle if request.create_worker_session_called else ""
        )

    async def clean_up(self, step_id: int) -> None:
        failpoints.reach("before-clean-up")
        await self._drop(step_id, StatusError(Code.ABORTED, "the step was cleaned up."))
        self.committer.clean_up(step_id)

    async def _drop(self, step_id: int, error: StatusError) -> None:
        self.rendezvous.drop(step_id, error)
        await self._partial.end(step_id, error)

    async def _expire(self) -> None:
        """An expired step's record stays, since its caller may yet resend it."""
        seconds = self.options.step_timeout
        message = f"the step expired after {seconds:g} s with no call. See --step-timeout."
        for step_id in self.rendezvous.idle_for(seconds):
            await self._drop(step_id, StatusError(Code.ABORTED, message))
